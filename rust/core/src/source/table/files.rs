//! The files of a table, each opened when its rows are first wanted.

use std::ops::Range;
use std::sync::Arc;

use super::file::{Span, TableFile};
use super::keys::last_parts;
use super::opened::{Opened, Summary};
use super::reader::Reader;
use super::rows::Rows;
use crate::error::{DataError, Place, Quoted};
use crate::format::column::Classes;
use crate::runtime::cache::Cache;
use crate::source::arrow::IpcFile;
use crate::source::index::IndexFolder;
use crate::source::index::manifest;
use crate::source::parquet::{PageCache, ParquetFile};
use crate::source::samples::list;
use crate::source::{Names, not_skippable};
use crate::storage::{LocalFile, Location, OpenFiles, Seekable};
use crate::{Error, Interrupt, Result};

const FOOTER_BYTES: u64 = 256 << 20;
/// A name that the first file lacks is looked for in so many others before it is refused.
const FILES_SEARCHED: usize = 32;

pub struct Files {
    /// Empty for data in memory.
    pub places: Vec<(Arc<str>, Location)>,
    pub index_folder: Option<IndexFolder>,
    /// See [`super::key_parts`].
    key_parts: usize,
    summaries: Vec<Summary>,
    /// The id of each file's first row.
    pub firsts: Vec<u64>,
    pub row_bytes: u64,
    pub is_remote: bool,
    pub corruption: Vec<DataError>,
    pub classes: Classes,
    resident: Option<Arc<Opened>>,
    footers: Cache<Opened>,
    pub pages: Arc<PageCache>,
    descriptors: OpenFiles,
}

impl Files {
    /// It has no rows until it is given their summaries.
    pub fn new(places: Vec<(Arc<str>, Location)>, key_parts: usize) -> Files {
        Files {
            key_parts,
            is_remote: places.iter().any(|(_, location)| location.is_remote()),
            descriptors: OpenFiles::new(places.len()),
            places,
            index_folder: None,
            summaries: Vec::new(),
            firsts: Vec::new(),
            row_bytes: 1,
            corruption: Vec::new(),
            classes: Classes::new(),
            resident: None,
            footers: Cache::new(FOOTER_BYTES),
            pages: Arc::default(),
        }
    }

    pub fn in_memory(file: Arc<dyn TableFile>) -> Files {
        let opened = Opened::new(file, "arrow", None, Vec::new());
        let (summary, classes) =
            (opened.summary(Summary::empty().stamp), opened.origin.schema.classes.clone());
        let mut files =
            Files { resident: Some(opened.into()), classes, ..Files::new(Vec::new(), 0) };
        files.count_rows(vec![summary]);
        files
    }

    fn count_rows(&mut self, summaries: Vec<Summary>) {
        let (mut count, mut bytes) = (0, 0u64);
        for summary in &summaries {
            self.firsts.push(count);
            (count, bytes) = (count + summary.count(), bytes.saturating_add(summary.decoded_bytes));
        }
        (self.row_bytes, self.summaries) = ((bytes / count.max(1)).max(1), summaries);
    }

    /// Fails if the files number their classes differently.
    pub fn set_summaries(&mut self, summaries: Vec<Summary>, interrupt: &Interrupt) -> Result<()> {
        self.count_rows(summaries);
        // Fields are checked against it later, where a wait could not be interrupted.
        let first = (0..self.places.len()).find(|&file| self.count_of(file) > 0);
        first.map(|file| self.open(file, interrupt)).transpose()?;
        let mut named = (0..self.places.len()).filter(|&file| self.summaries[file].classes != 0);
        let Some(first) = named.next() else { return Ok(()) };
        self.classes = self.open(first, interrupt)?.0.origin.schema.classes.clone();
        for other in
            named.filter(|&file| self.summaries[file].classes != self.summaries[first].classes)
        {
            for (column, names) in &self.open(other, interrupt)?.0.origin.schema.classes {
                let differs = |own: &Vec<String>| own.iter().zip(names).any(|(a, b)| a != b);
                match self.classes.iter_mut().find(|(own, _)| own == column) {
                    Some((_, own)) if differs(own) => {
                        let (column, first) = (Quoted(column.as_bytes()), &self.places[first].0);
                        let cause = format!(
                            "its column {column} numbers the classes differently from {first}; \
                             load the two apart, or in a Mix"
                        );
                        let place =
                            Place { url: Some(self.places[other].0.clone()), ..Place::default() };
                        return Err(Error::invalid(place.blame(cause).to_string()));
                    }
                    Some((_, own)) if own.len() < names.len() => own.clone_from(names),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub fn is_in_memory(&self) -> bool {
        self.resident.is_some()
    }

    pub fn spans(&self) -> impl Iterator<Item = &[Span]> + Clone {
        self.summaries.iter().map(|summary| &summary.spans[..])
    }

    pub fn identity(&self) -> Vec<u64> {
        self.summaries.iter().flat_map(|own| [own.stamp.size, own.count(), own.hash]).collect()
    }

    fn reader(&self, number: usize, interrupt: &Interrupt) -> Result<Reader> {
        let (url, location) = &self.places[number];
        let file: Arc<dyn Seekable> = match location {
            Location::Local(path) => self.descriptors.get(number, || LocalFile::open(path, url))?,
            remote => remote.open(url, interrupt)?.ok_or_else(|| {
                Error::cannot_read(url, "its server gives no byte ranges, which a table needs")
            })?,
        };
        Ok(Reader::new(file))
    }

    fn footer(&self, number: usize, reader: &Reader, interrupt: &Interrupt) -> Result<Arc<Opened>> {
        self.footers.get(number as u64, || {
            let (reader, url) = (&mut reader.clone(), Some(self.places[number].0.clone()));
            let name = [&last_parts(&self.places[number].0, self.key_parts)[..], b":"].concat();
            let opened = match ParquetFile::open(reader, &self.pages, number as u64)? {
                Some(file) => Opened::new(Arc::new(file), "parquet", url, name),
                None => {
                    Opened::new(Arc::new(IpcFile::open(reader, interrupt)?), "arrow", url, name)
                }
            };
            let cost = opened.file.memory();
            Ok((opened, cost))
        })
    }

    /// Reads its footer. An [`Error::Data`] means that it is corrupt.
    pub fn summarize(&self, number: usize, interrupt: &Interrupt) -> Result<Summary> {
        let reader = self.reader(number, interrupt)?;
        Ok(self.footer(number, &reader, interrupt)?.summary(reader.file().stamp()))
    }

    /// Fails if it is not the file that its summary describes.
    fn open(&self, number: usize, interrupt: &Interrupt) -> Result<(Arc<Opened>, Reader)> {
        if let Some(opened) = &self.resident {
            return Ok((opened.clone(), Reader::default()));
        }
        let (reader, summary) = (self.reader(number, interrupt)?, &self.summaries[number]);
        let opened = self.footer(number, &reader, interrupt);
        let is_same = |opened: &Opened| {
            let rows = opened.file.rows();
            (reader.size(), opened.file.hash(), rows)
                == (summary.stamp.size, summary.hash, self.count_of(number))
        };
        match opened {
            Ok(opened) if is_same(&opened) => Ok((opened, reader)),
            Ok(_) | Err(Error::Data(_)) => {
                manifest::forget_cached(&self.places[number].1);
                let cause = "the file has changed since its footer was indexed; open the data \
                             again, after write_index() if it has a manifest";
                Err(reader.corrupt(0, cause).into())
            }
            Err(error) => Err(error),
        }
    }

    fn count_of(&self, number: usize) -> u64 {
        match self.firsts.get(number + 1) {
            Some(next) => next - self.firsts[number],
            None => self.summaries[number].count(),
        }
    }

    /// Fails unless some file has a column of one of these names that can be read.
    pub fn check_field(&self, names: &[Vec<u8>]) -> Result<()> {
        let files = Vec::from_iter((0..self.summaries.len()).filter(|&n| self.count_of(n) > 0));
        let spread = files.iter().step_by(files.len() / FILES_SEARCHED + 1).chain(files.last());
        let mut first = None;
        for &number in spread {
            let (opened, _) = self.open(number, &Interrupt::never())?;
            for name in names {
                if opened.find(name)?.is_some() {
                    return Ok(());
                }
            }
            first.get_or_insert(opened);
        }
        let Some(opened) = first else { return Ok(()) };
        let (name, columns) = (names.join(&b';'), list(&opened.origin.schema.names()));
        let cause = format!("field {} is missing, and its columns are {columns}", Quoted(&name));
        Err(opened.place().blame(cause).into())
    }

    /// `ids` are of one file.
    pub fn read(
        &self,
        ids: Range<u64>,
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Vec<Arc<Rows>>> {
        let number = self.firsts.partition_point(|&first| first <= ids.start) - 1;
        let ((opened, mut reader), first) = (self.open(number, interrupt)?, self.firsts[number]);
        let (projection, paths) = opened.project(names)?;
        let parts =
            opened.file.read(ids.start - first..ids.end - first, &paths, &mut reader, interrupt);
        if !self.is_in_memory() {
            reader.file().verify(self.summaries[number].stamp, 0)?;
        }
        let (projection, packs) =
            (Arc::new(projection), !self.is_in_memory() && !names.wants_stored());
        let parts = parts.map_err(not_skippable)?.into_iter();
        parts.map(|part| Ok(Arc::new(Rows::new(projection.clone(), part, packs)?))).collect()
    }
}
