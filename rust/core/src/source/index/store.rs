//! Finds a shard's index among the places where one may be, or makes and keeps one.

use std::fs::File;
use std::io::Cursor;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::file::{self, IndexFile};
use super::{IndexFolder, ShardIndex, Spans, Summary, foreign, scan};
use crate::error::{DataError, Place};
use crate::source::{self, Format, OnCorruption};
use crate::storage::own_files::{
    INDEX_SUFFIX, cache_folder, create_private_folder, open_regular, write_atomically,
};
use crate::storage::{Input, Location, Seekable, SideFile, Stamp, lost};
use crate::{Error, Interrupt, Result};

pub struct Store {
    /// The folder that the user named. Without one, index files are looked for beside the shards.
    folder: Option<Location>,
    cache: Option<PathBuf>,
}

pub struct Found {
    pub summary: Summary,
    /// The encoded index, where no file of it could be kept.
    table: OnceLock<Vec<u8>>,
    /// Whether the word of a manifest or index file was taken, and the shard has not been looked at.
    pub is_unchecked: bool,
}

impl Found {
    /// Whether it was made by a scan, and found no place on disk.
    pub fn is_unsaved(&self) -> bool {
        self.table.get().is_some() && self.summary.corruption.is_empty()
    }
}

impl From<Summary> for Found {
    fn from(summary: Summary) -> Found {
        Found { summary, table: OnceLock::new(), is_unchecked: false }
    }
}

/// Why a shard has no index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// It is compressed, or cannot seek.
    Stream,
    /// Its server gives no ranges.
    NoRanges,
    /// It is remote, and nobody has indexed it.
    NeedsScan,
}

/// An index that no longer fits: where it is, its spans, and the hash of its head if it has one.
type Earlier = (Arc<str>, Spans, Option<u64>);

impl Store {
    pub fn new(folder: Option<Location>) -> Store {
        Store { folder, cache: cache_folder().map(|cache| cache.join("index")) }
    }

    /// Unless `scans_remote`, the answer for a remote shard does not depend on this machine's
    /// cache, so all ranks get the same.
    pub fn find(
        &self,
        shard: &Location,
        url: &Arc<str>,
        scans_remote: bool,
        interrupt: &Interrupt,
    ) -> Result<Result<Found, Obstacle>> {
        let Some(file) = shard.open(url, interrupt)? else { return Ok(Err(Obstacle::NoRanges)) };
        let (stamp, own_location) = (file.stamp(), self.own(shard));
        if stamp.size == 0
            && let Some(loss) = lost::of_empty_file(shard, &self.folder_of(shard), url, interrupt)?
        {
            let index = scan::describe(&*file, Format::TfRecord, Spans::default(), vec![loss])?;
            return Ok(Ok(self.keep(shard, index)));
        }
        let mut probe = None;
        // A copy in a store has a time of its own.
        let mut fits = |summary: &Summary, is_copy: bool| -> Result<bool> {
            if summary.stamp != stamp && !(is_copy && summary.stamp.size == stamp.size) {
                return Ok(false);
            }
            probe = Some(probe.map_or_else(|| scan::probe(&*file), Ok)?);
            Ok(probe == Some(summary.probe))
        };

        let (mut own, mut earlier) = (read(&own_location, interrupt)?, Vec::<Earlier>::new());
        let own_summary = own.as_mut().and_then(|own| own.summary(url));
        if let (Some(own), Some((summary, _))) = (&mut own, &own_summary) {
            let is_current = fits(summary, shard.is_remote() || own_location.is_remote())?;
            if is_current && !own_location.is_remote() {
                return Ok(Ok(Summary { stamp, ..summary.clone() }.into()));
            }
            match own.whole(url) {
                Some(mut index) if is_current => {
                    index.summary.stamp = stamp;
                    return Ok(Ok(self.keep(shard, index)));
                }
                Some(old) if old.summary.stamp.size > stamp.size => {
                    earlier.push((own_location.shown(), old.spans, Some(old.head)));
                }
                _ => {}
            }
        }
        let mut has_foreign = false;
        for name in foreign::names(&shard.name()).into_iter().filter(|_| own_summary.is_none()) {
            let location = self.folder_of(shard).join(name);
            let Some((format, spans)) = foreign::read(&location, interrupt)? else { continue };
            if let Some(known) = self.cached(shard, stamp).and_then(|mut cached| cached.whole(url))
                && known.spans == spans
                && fits(&known.summary, false)?
            {
                return Ok(Ok(known.summary.into()));
            }
            if foreign::fits(&file, format, &spans)? {
                return Ok(
                    Ok(self.keep(shard, scan::describe(&*file, format, spans, Vec::new())?)),
                );
            }
            earlier.push((location.shown(), spans, None));
            has_foreign = true;
        }
        if shard.is_remote() && !(scans_remote || own.is_some() || has_foreign) {
            // A refusal means absence only if the shard itself is not refused, and it comes again.
            let is_compressed =
                match source::open_shard(Input::from_file(file), None, OnCorruption::Stop) {
                    Err(Error::Data(_)) => false,
                    opened => opened?.compressed,
                };
            return match read(&own_location, interrupt)? {
                Some(_) => self.find(shard, url, true, interrupt),
                None if is_compressed => Ok(Err(Obstacle::Stream)),
                None => Ok(Err(Obstacle::NeedsScan)),
            };
        }

        let mut cached = self.cached(shard, stamp);
        let current = match cached.as_mut().and_then(|cached| cached.summary(url)) {
            Some((summary, _)) if fits(&summary, false)? => Some(summary),
            _ => None,
        };
        // An index that the user keeps outranks the cache in saying that the shard has shrunk.
        let is_settled = earlier.is_empty() && !matches!(self.folder, Some(Location::Local(_)));
        if let Some(summary) = current.clone().filter(|_| is_settled) {
            return Ok(Ok(summary.into()));
        }
        let mut cached = cached.and_then(|mut cached| cached.whole(url));
        let mut index = match cached.take_if(|_| current.is_some()) {
            Some(index) => index,
            None => match scan::scan(&file, interrupt)? {
                Some(index) => index,
                None => return Ok(Err(Obstacle::Stream)),
            },
        };
        if let Some((old, path)) = cached.zip(self.cached_path(shard, stamp)) {
            earlier.push((path.to_string_lossy().into(), old.spans, Some(old.head)));
        }
        if let Some(cut) = earlier.iter().find_map(|old| cut_short(&index, url, old)) {
            // The old index stays, so that the cut is not forgotten.
            index.summary.corruption.push(cut);
            let table = file::encode(&index).into();
            return Ok(Ok(Found { table, ..index.summary.into() }));
        }
        Ok(Ok(self.keep(shard, index)))
    }

    /// Our index of a remote shard, if it has the size that a listing gave. It asks nothing of the shard.
    pub fn find_unchecked(
        &self,
        shard: &Location,
        url: &Arc<str>,
        interrupt: &Interrupt,
    ) -> Result<Option<Found>> {
        let Some(size) = shard.listed_size() else { return Ok(None) };
        let own_location = self.own(shard);
        let Some(mut own) = read(&own_location, interrupt)? else { return Ok(None) };
        // A shard without samples would never be checked.
        let fits = |(summary, _): &(Summary, u64)| {
            summary.stamp.size == size && summary.count > 0 && summary.corruption.is_empty()
        };
        let found = own.summary(url).filter(fits).and_then(|(summary, _)| match own_location {
            Location::Local(_) => Some(summary.into()),
            Location::Remote(_) => Some(self.keep(shard, own.whole(url)?)),
        });
        Ok(found.map(|found| Found { is_unchecked: true, ..found }))
    }

    /// Whether a listing has shown that we have no index file of `shard`.
    pub fn is_listed_without_index(&self, shard: &Location) -> bool {
        matches!(self.own(shard), Location::Remote(own) if own.is_listed_as_absent())
    }

    /// The spans of one page. A lost or corrupt index is made again.
    pub fn page(
        &self,
        shard: &Location,
        file: &Arc<dyn Seekable>,
        Found { summary, table, .. }: &Found,
        page: u64,
        interrupt: &Interrupt,
    ) -> Result<Spans> {
        let page_of = |index: &mut dyn SideFile| {
            let mut spans = Spans::default();
            IndexFile(index).page(summary, page, &mut spans).map(|()| spans)
        };
        let mismatch = || {
            let cause = "the shard does not match its index or manifest; call write_index() again";
            Place::at(file.url(), 0).blame(cause).into()
        };
        if let Some(encoded) = table.get() {
            return page_of(&mut Cursor::new(encoded)).ok_or_else(mismatch);
        }
        let own = self.own(shard);
        let near = match &own {
            Location::Local(path) => [Some(path.clone()), self.cached_path(shard, file.stamp())],
            Location::Remote(_) => [None, self.cached_path(shard, file.stamp())],
        };
        if let Some(spans) =
            near.iter().flatten().find_map(|path| page_of(&mut open_regular(path)?))
        {
            return Ok(spans);
        }
        file.verify(summary.stamp, 0)?;
        let far = if own.is_remote() { read(&own, interrupt)? } else { None };
        let far = far.and_then(|mut far| far.whole(file.url()));
        let mut index = match far.filter(|far| far.summary.identity() == summary.identity()) {
            Some(index) => index,
            None => scan::scan(file, interrupt)?.ok_or_else(mismatch)?,
        };
        index.summary.stamp = file.stamp();
        let encoded = file::encode(&index);
        let spans = page_of(&mut Cursor::new(&encoded));
        if !self.save(shard, &index, &encoded) {
            _ = table.set(encoded);
        }
        spans.ok_or_else(mismatch)
    }

    /// Scans `file`, which has the bytes of `shard`, and writes its index where the user asked for it.
    pub fn publish(
        &self,
        shard: &Location,
        file: Arc<dyn Seekable>,
        interrupt: &Interrupt,
    ) -> Result<Option<Summary>> {
        let Some(index) = scan::scan(&file, interrupt)? else { return Ok(None) };
        self.own(shard).write(&file::encode(&index), interrupt)?;
        Ok(Some(index.summary))
    }

    /// Like `publish`, but fails rather than replace an index that shows the shard to be cut.
    pub fn renew(
        &self,
        shard: &Location,
        file: Arc<dyn Seekable>,
        interrupt: &Interrupt,
    ) -> Result<Option<Summary>> {
        let (own, url) = (self.own(shard), file.url());
        let Some(index) = scan::scan(&file, interrupt)? else { return Ok(None) };
        if index.summary.format == Format::TfRecord
            && let Some(old) = read(&own, interrupt)?.and_then(|mut old| old.whole(url))
            && let Some(cut) = cut_short(&index, url, &(own.shown(), old.spans, Some(old.head)))
        {
            return Err(cut.into());
        }
        own.write(&file::encode(&index), interrupt).map(|()| Some(index.summary))
    }

    fn keep(&self, shard: &Location, index: ShardIndex) -> Found {
        let encoded = file::encode(&index);
        let table =
            if self.save(shard, &index, &encoded) { OnceLock::new() } else { encoded.into() };
        Found { table, ..index.summary.into() }
    }

    /// Data folders are written to only on request. Corruption is judged anew each time, since a higher
    /// limit can make it none.
    fn save(&self, shard: &Location, index: &ShardIndex, encoded: &[u8]) -> bool {
        let own = match (&self.folder, self.own(shard)) {
            (Some(_), Location::Local(path)) => Some(path),
            _ => None,
        };
        let mut paths = own.into_iter().chain(self.cached_path(shard, index.summary.stamp));
        index.summary.corruption.is_empty()
            && paths.any(|path| {
                self.cache
                    .iter()
                    .filter(|cache| path.starts_with(cache))
                    .for_each(|cache| _ = create_private_folder(cache));
                write_atomically(&path, encoded).is_ok()
            })
    }

    /// Deletes our indexes of a shard that has been replaced or deleted.
    pub fn forget(&self, shard: &Location, interrupt: &Interrupt) -> Result<()> {
        self.forget_cached(shard);
        let own = self.own(shard);
        if read(&own, interrupt)?.is_some() { own.delete(interrupt) } else { Ok(()) }
    }

    /// Likewise those of other tools.
    pub fn forget_foreign(&self, shard: &Location, interrupt: &Interrupt) -> Result<()> {
        let shard = &match shard {
            Location::Remote(object) => {
                let name = object.name();
                let stem = name.rsplit_once('.').map_or(&name[..], |(stem, _)| stem);
                Location::Remote(object.with_side_files(stem, interrupt)?)
            }
            shard => shard.clone(),
        };
        for name in foreign::names(&shard.name()) {
            let location = self.folder_of(shard).join(&name);
            let format = foreign::read(&location, interrupt)?.map(|(format, _)| format);
            if format.is_some_and(|format| foreign::is_of(&name, format, &shard.name())) {
                location.delete(interrupt)?;
            }
        }
        Ok(())
    }

    pub fn forget_cached(&self, shard: &Location) {
        // A stamp counts only for a URL with a query, whose new version has another entry anyway.
        if let Some(path) = self.cached_path(shard, Stamp { size: 0, modified: 0 }) {
            _ = std::fs::remove_file(path);
        }
    }

    pub fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub fn folder_of(&self, shard: &Location) -> Location {
        self.folder.clone().unwrap_or_else(|| shard.parent())
    }

    pub fn index_folder(&self, shard: &Location) -> IndexFolder {
        IndexFolder { location: self.folder_of(shard), is_named: self.has_folder() }
    }

    /// The index file that the user keeps.
    pub fn own(&self, shard: &Location) -> Location {
        let mut name = shard.name();
        name.push(format!(".{INDEX_SUFFIX}"));
        self.folder_of(shard).join(name)
    }

    fn cached(&self, shard: &Location, stamp: Stamp) -> Option<IndexFile<File>> {
        open_regular(&self.cached_path(shard, stamp)?).map(IndexFile)
    }

    fn cached_path(&self, shard: &Location, stamp: Stamp) -> Option<PathBuf> {
        let mut name = shard.identity();
        // A query may be a signature that changes each day, or all that tells two shards apart.
        if matches!(shard, Location::Remote(object) if object.whole_url().contains('?')) {
            name.push(format!("?{}-{}", stamp.size, stamp.modified));
        }
        let hash = xxhash_rust::xxh3::xxh3_128(name.as_encoded_bytes());
        Some(self.cache.as_ref()?.join(format!("{hash:032x}.{INDEX_SUFFIX}")))
    }
}

fn read(
    location: &Location,
    interrupt: &Interrupt,
) -> Result<Option<IndexFile<Box<dyn SideFile>>>> {
    Ok(location.side_file(&[&file::MAGIC.to_le_bytes()], interrupt)?.map(IndexFile))
}

/// For a TFRecord file that was streamed to its end: fails if its index proves a cut.
pub fn check_end(input: &Input) -> Result<()> {
    let Some(file) = input.file() else { return Ok(()) };
    let (shard, url, stamp) = (Location::of(&**file), file.url(), file.stamp());
    let (store, interrupt) = (Store::new(None), &input.interrupt());
    let own = match read(&store.own(&shard).with_one_retry(), interrupt) {
        // A stream needs no index, and some servers answer an unknown name with an error.
        Err(Error::Read { .. }) => None,
        own => own?.and_then(|mut own| own.summary(url)),
    };
    let earlier = own.or_else(|| store.cached(&shard, stamp)?.summary(url));
    if earlier.is_none_or(|(earlier, _)| earlier.stamp.size <= stamp.size) {
        return Ok(());
    }
    let found = store.find(&shard, url, true, interrupt)?.ok();
    match found.and_then(|mut found| found.summary.corruption.pop()) {
        Some(cut) if cut.place.offset == Some(stamp.size) => Err(cut.into()),
        _ => Ok(()),
    }
}

/// A TFRecord file has no end marker, so only an older index can show a cut between records.
fn cut_short(new: &ShardIndex, url: &Arc<str>, (path, spans, head): &Earlier) -> Option<DataError> {
    let Summary { format, count, stamp, corruption, .. } = &new.summary;
    let same_start = *count == 0 || head.is_none_or(|head| head == new.head);
    let is_cut = *format == Format::TfRecord
        && corruption.is_empty()
        && same_start
        && new.spans.is_proper_prefix_of(spans);
    is_cut.then(|| {
        Place::at(url, stamp.size).blame(format!(
            "the shard is truncated: it has {count} of the {} records that its index lists; \
             fetch it again, or if it was meant to change, delete {path}",
            spans.count(),
        ))
    })
}
