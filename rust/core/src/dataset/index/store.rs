//! Finds a shard's index among the places where one may be, or makes and keeps one.

use std::collections::HashMap;
use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::file::{self, IndexFile};
use super::manifest::Manifest;
use super::{ShardIndex, Spans, Summary, foreign, scan};
use crate::error::{DataError, Place};
use crate::io::own_files::{
    INDEX_SUFFIX, MANIFEST_NAME, cache_folder, open_regular, write_atomically,
};
use crate::io::{Interrupt, LocalFile, Stamp};
use crate::reader::Format;
use crate::{Error, Result};

pub struct Store {
    /// The folder that the user named. Without one, index files are looked for beside the shards.
    folder: Option<PathBuf>,
    cache: Option<PathBuf>,
}

pub struct Found {
    pub summary: Summary,
    pub table: Table,
    /// A loss that is likely, but too uncertain to be an error.
    pub doubt: Option<DataError>,
}

/// The encoded index of a shard, where no file of it could be kept.
#[derive(Default)]
pub struct Table(OnceLock<Vec<u8>>);

impl Store {
    pub fn new(folder: Option<PathBuf>) -> Store {
        Store { folder, cache: cache_folder().map(|cache| cache.join("index")) }
    }

    /// The summaries that manifests give of `shards`.
    pub fn listed(&self, shards: &[&Path]) -> Vec<Option<Found>> {
        let mut manifests = HashMap::new();
        let listed = shards.iter().map(|&shard| {
            let folder = self.folder_of(shard);
            let manifest = manifests.entry(folder).or_insert_with(|| Manifest::read(folder));
            let stamp = (!manifest.is_empty()).then(|| shard.metadata().ok()).flatten()?;
            let summary = manifest.get(shard.file_name()?.to_str()?, Stamp::of(&stamp))?;
            Some(Found { summary, table: Table::default(), doubt: None })
        });
        listed.collect()
    }

    /// `None` if the shard is compressed.
    pub fn find(
        &self,
        shard: &Path,
        url: &Arc<str>,
        interrupt: &Interrupt,
    ) -> Result<Option<Found>> {
        let file = Arc::new(LocalFile::open(shard, url)?);
        let (own, cached) = (self.own_path(shard), self.cached_path(shard));
        let summaries =
            [Some(&own), cached.as_ref()].map(|path| Some(open(path?)?.summary(url)?.0));
        // An index that the user keeps outranks the cache in saying that the shard has shrunk.
        let foreign: Vec<_> = match &summaries[0] {
            Some(_) => Vec::new(),
            None => foreign::names(shard, self.folder_of(shard))
                .into_iter()
                .filter(|path| path.is_file())
                .collect(),
        };
        let shrunk = summaries[0].as_ref().is_some_and(|own| own.stamp.size > file.stamp.size);
        let outranked = shrunk || !foreign.is_empty();
        let unfiled = self.folder.is_some();
        for summary in
            summaries.into_iter().take(if outranked || unfiled { 1 } else { 2 }).flatten()
        {
            if summary.stamp == file.stamp && summary.probe == scan::probe(&file)? {
                return Ok(Some(Found { summary, table: Table::default(), doubt: None }));
            }
        }
        let mut earlier = Vec::new();
        for path in foreign {
            let Some((format, spans)) =
                std::fs::read_to_string(&path).ok().and_then(|text| foreign::parse(&text))
            else {
                continue;
            };
            if foreign::fits(&file, format, &spans) {
                return Ok(Some(
                    self.keep(shard, scan::describe(&file, format, spans, Vec::new())?),
                ));
            }
            earlier.push((path, spans, None));
        }
        let Some(mut index) = self
            .cached(shard, &file)?
            .map_or_else(|| scan::scan(&file, interrupt), |index| Ok(Some(index)))?
        else {
            return Ok(None);
        };
        let stale =
            |path: PathBuf| open(&path)?.whole(url).map(|old| (path, old.spans, Some(old.head)));
        earlier.extend(stale(own));
        if let Some(cut) = earlier.iter().find_map(|old| cut_short(&index, url, old)) {
            // The old index stays, so that the cut is not forgotten.
            index.summary.damage.push(cut);
            let table = Table(file::encode(&index).into());
            return Ok(Some(Found { summary: index.summary, table, doubt: None }));
        }
        let doubt = cached.and_then(stale).and_then(|old| cut_short(&index, url, &old));
        Ok(Some(Found { doubt, ..self.keep(shard, index) }))
    }

    /// The spans of one page. A lost or damaged index is made again.
    pub fn page(
        &self,
        shard: &Path,
        file: &Arc<LocalFile>,
        found: &Found,
        page: u64,
    ) -> Result<Spans> {
        let Found { summary, table, .. } = found;
        let mut spans = Spans::default();
        if table.0.get().is_none() {
            for path in [Some(self.own_path(shard)), self.cached_path(shard)].iter().flatten() {
                match open(path).and_then(|mut index| index.page(summary, page, &mut spans)) {
                    Some(()) => return Ok(spans),
                    None => spans = Spans::default(),
                }
            }
            file.verify(summary.stamp, 0)?;
            if let Some(index) = scan::scan(file, &Interrupt::never())? {
                let encoded = file::encode(&index);
                let read = IndexFile(Cursor::new(&encoded)).page(summary, page, &mut spans);
                if !(index.summary.damage.is_empty() && self.save(shard, &encoded)) {
                    _ = table.0.set(encoded);
                }
                if read.is_some() {
                    return Ok(spans);
                }
            }
        }
        let read = table
            .0
            .get()
            .and_then(|encoded| IndexFile(Cursor::new(encoded)).page(summary, page, &mut spans));
        read.map(|()| spans).ok_or_else(|| {
            let cause = "the shard does not match its index or manifest; call write_index() again";
            Place::at(&file.url, 0).blame(cause).into()
        })
    }

    /// Scans `shard`, and writes its index where the user asked for it.
    pub fn publish(
        &self,
        shard: &Path,
        url: &Arc<str>,
        interrupt: &Interrupt,
    ) -> Result<Option<Summary>> {
        let Some(index) = scan::scan(&Arc::new(LocalFile::open(shard, url)?), interrupt)? else {
            return Ok(None);
        };
        write(&self.own_path(shard), &file::encode(&index))?;
        Ok(Some(index.summary))
    }

    /// Adds `shards` to their folders' manifests.
    pub fn publish_manifests<'a>(
        &self,
        shards: impl Iterator<Item = (&'a Path, &'a Summary)>,
    ) -> Result<()> {
        let mut manifests = HashMap::new();
        for (shard, summary) in shards {
            let folder = self.folder_of(shard).to_owned();
            let manifest =
                manifests.entry(folder).or_insert_with_key(|folder| Manifest::read(folder));
            if let Some(name) = shard.file_name().and_then(|name| name.to_str()) {
                manifest.insert(name.into(), summary);
            }
        }
        manifests.iter().try_for_each(|(folder, manifest)| {
            write(&folder.join(MANIFEST_NAME), &manifest.encode())
        })
    }

    /// The cache's index, if it is current.
    fn cached(&self, shard: &Path, file: &LocalFile) -> Result<Option<ShardIndex>> {
        match self.cached_path(shard).and_then(|path| open(&path)?.whole(&file.url)) {
            Some(index)
                if index.summary.stamp == file.stamp
                    && index.summary.probe == scan::probe(file)? =>
            {
                Ok(Some(index))
            }
            _ => Ok(None),
        }
    }

    fn keep(&self, shard: &Path, index: ShardIndex) -> Found {
        let encoded = file::encode(&index);
        // Damage is judged anew each time, since a higher limit can make it none.
        let table = if index.summary.damage.is_empty() && self.save(shard, &encoded) {
            Table::default()
        } else {
            Table(encoded.into())
        };
        Found { summary: index.summary, table, doubt: None }
    }

    /// Data folders are written to only on request.
    fn save(&self, shard: &Path, encoded: &[u8]) -> bool {
        let paths = [self.folder.is_some().then(|| self.own_path(shard)), self.cached_path(shard)];
        paths.iter().flatten().any(|path| write_atomically(path, encoded).is_ok())
    }

    fn folder_of<'a>(&'a self, shard: &'a Path) -> &'a Path {
        self.folder.as_deref().or(shard.parent()).unwrap_or(shard)
    }

    pub fn own_path(&self, shard: &Path) -> PathBuf {
        let mut name = shard.file_name().unwrap_or_default().to_owned();
        name.push(format!(".{}", INDEX_SUFFIX));
        self.folder_of(shard).join(name)
    }

    fn cached_path(&self, shard: &Path) -> Option<PathBuf> {
        let hash = xxhash_rust::xxh3::xxh3_128(shard.as_os_str().as_encoded_bytes());
        Some(self.cache.as_ref()?.join(format!("{hash:032x}.{}", INDEX_SUFFIX)))
    }
}

fn open(path: &Path) -> Option<IndexFile<File>> {
    open_regular(path).map(IndexFile)
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, bytes)
        .map_err(|error| Error::read(&path.to_string_lossy().into(), &error))
}

/// A TFRecord file has no end marker, so only an older index can show a cut between records.
fn cut_short(
    new: &ShardIndex,
    url: &Arc<str>,
    (path, spans, head): &(PathBuf, Spans, Option<u64>),
) -> Option<DataError> {
    let Summary { format, count, stamp, damage, .. } = &new.summary;
    let same_start = *count == 0 || head.is_none_or(|head| head == new.head);
    let is_cut = *format == Format::TfRecord
        && damage.is_empty()
        && same_start
        && new.spans.is_proper_prefix_of(spans);
    is_cut.then(|| {
        Place::at(url, stamp.size).blame(format!(
            "the shard is cut short: it has {count} of the {} records that its index lists; \
             fetch it again, or if it was meant to change, delete {}",
            spans.count(),
            path.display()
        ))
    })
}
