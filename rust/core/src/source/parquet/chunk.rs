//! Some rows of one leaf in one row group, page by page.
//!
//! The page index or else the headers show which pages have those rows. In a column of lists the
//! headers do not count rows, so without an index each page is found by decoding the one before.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::error::Quoted;
use crate::format::parquet::{
    Chunk, Decoded, Decoder, Dictionary, Group, Header, Joiner, Leaf, Levels, PageStart,
};
use crate::runtime::cache::Cache;
use crate::runtime::process::lock;
use crate::source::hash_words;
use crate::source::table::Reader;
use crate::{Error, Interrupt, Result};

/// A sixteenth of the shuffle window is kept of shared pages, within these bounds.
const SHARED_PAGE_BYTES: Range<u64> = 16 << 20..48 << 20;
/// What is fetched at once of pages that may lie before the wanted ones.
const SCAN_BYTES: u64 = 32 << 20;

/// Dictionaries, and pages with rows of several blocks.
pub struct PageCache(Cache<Decoded>);

impl Default for PageCache {
    fn default() -> PageCache {
        PageCache(Cache::new(SHARED_PAGE_BYTES.end))
    }
}

impl PageCache {
    pub fn fit_to(&self, window: Option<u64>) {
        let bytes = window.unwrap_or(u64::MAX) / 16;
        self.0.set_budget(bytes.clamp(SHARED_PAGE_BYTES.start, SHARED_PAGE_BYTES.end));
    }

    pub fn clear(&self) {
        self.0.clear()
    }
}

pub struct ChunkReader<'a> {
    pub group: &'a Group,
    pub leaf: &'a Leaf,
    pub chunk: &'a Chunk,
    /// Within the group.
    pub rows: Range<u64>,
    /// Without a page index: those that are known, and then the start of the rest.
    pub found_pages: &'a Mutex<Vec<PageStart>>,
    pub cache: &'a PageCache,
    pub file_key: u64,
}

/// The state of one [`ChunkReader::read`].
struct Walk<'a> {
    of: &'a ChunkReader<'a>,
    reader: Reader,
    decoder: Decoder<'a>,
    dictionary: Option<Dictionary>,
}

impl ChunkReader<'_> {
    fn count(&self) -> u64 {
        self.group.rows.end - self.group.rows.start
    }

    fn is_whole(&self) -> bool {
        self.rows == (0..self.count())
    }

    fn is_flat(&self) -> bool {
        self.leaf.descriptor.max_rep_level() == 0
    }

    /// Whether a page may have a row that goes on in the next.
    fn splits_rows(&self) -> bool {
        !self.is_flat() && self.chunk.pages.is_empty()
    }

    pub fn corrupt(&self, reader: &Reader, offset: u64, cause: &str) -> Error {
        let (group, name) = (self.group.number, Quoted(self.leaf.name.as_bytes()));
        let cause = format!("row group {group}, column {name}: a page is corrupt: {cause}");
        reader.corrupt(offset, cause).into()
    }

    pub(super) fn decoder(&self, reader: &Reader) -> Result<Decoder<'_>> {
        let decoder = Decoder::new(self.leaf, self.chunk);
        decoder.map_err(|cause| self.corrupt(reader, self.chunk.bytes.start, &cause))
    }

    /// The pages that no other rows need, as far as they are known.
    pub fn own_bytes(&self) -> Option<Range<u64>> {
        if self.is_whole() {
            return Some(self.chunk.bytes.clone());
        }
        let own = self.chunk.pages.windows(2).filter(|page| !self.is_shared(page[0], page[1]));
        own.map(|page| page[0].offset..page[1].offset).reduce(|first, last| first.start..last.end)
    }

    fn is_shared(&self, page: PageStart, next: PageStart) -> bool {
        let is_own = self.rows.start + u64::from(self.splits_rows()) <= page.row
            && page.row < next.row
            && next.row <= self.rows.end;
        !is_own && !self.is_whole()
    }

    pub fn read(&self, reader: Reader, interrupt: &Interrupt) -> Result<Levels> {
        let start = self.chunk.bytes.start;
        let decoder = self.decoder(&reader)?;
        let mut walk = Walk { of: self, reader, decoder, dictionary: None };
        let first = PageStart { offset: start, row: 0 };
        let joiner = if !self.chunk.pages.is_empty() {
            walk.pages(&mut self.chunk.pages.clone(), interrupt)?
        } else if self.is_whole() {
            walk.pages(&mut vec![first], interrupt)?
        } else {
            let mut found = lock(self.found_pages);
            if found.is_empty() {
                *found = self.find_pages(&mut walk.reader, interrupt)?;
                found.truncate(if self.is_flat() { usize::MAX } else { 1 });
            }
            if self.lacks_pages(&found) {
                walk.pages(&mut found, interrupt)?
            } else {
                let mut known = found.clone();
                drop(found);
                walk.pages(&mut known, interrupt)?
            }
        };
        joiner.finish().map_err(|cause| self.corrupt(&walk.reader, start, &cause))
    }

    /// Whether a page that begins at `page` may have some of the rows, given that they begin no later.
    fn reaches(&self, page: PageStart) -> bool {
        page.offset < self.chunk.bytes.end
            && page.row < self.rows.end + u64::from(self.splits_rows())
    }

    fn lacks_pages(&self, found: &[PageStart]) -> bool {
        self.reaches(found[found.len() - 1])
    }

    /// Up to where it is worth reading on from `page`.
    fn ahead(&self, page: PageStart, known: &[PageStart]) -> u64 {
        let last = known[known.len() - 1];
        if last.offset > page.offset && !self.lacks_pages(known) {
            let ends = known.windows(2).filter(|page| !self.is_shared(page[0], page[1]));
            return ends.map(|page| page[1].offset).next_back().unwrap_or(0);
        }
        let (rows, left) = (self.rows.end - page.row.min(self.rows.end), self.count() - page.row);
        let rest = u128::from(self.chunk.bytes.end - page.offset);
        let guess = (rest * u128::from(rows) / u128::from(left.max(1))) as u64;
        page.offset + if page.row < self.rows.start { guess.min(SCAN_BYTES) } else { guess }
    }
}

impl Walk<'_> {
    /// Gathers the rows from their pages. It adds to `known` the pages that it finds.
    fn pages(&mut self, known: &mut Vec<PageStart>, interrupt: &Interrupt) -> Result<Joiner> {
        let of = self.of;
        let share = (of.rows.end - of.rows.start) as f64 / of.count() as f64;
        let mut joiner = Joiner::new((of.chunk.values as f64 * share).round() as u64);
        let mut number = known.partition_point(|page| page.row <= of.rows.start) - 1;
        while of.reaches(known[number]) {
            interrupt.check()?;
            let (page, ahead) = (known[number], of.ahead(known[number], known));
            let mut decoded = None;
            if number + 1 == known.len() {
                let Header { length, values } =
                    of.header(&self.decoder, &mut self.reader, page.offset, ahead)?;
                let mut next = PageStart { offset: page.offset + length, row: page.row + values };
                if !of.is_flat() {
                    let own = self.decode(page.offset..next.offset, ahead, false)?;
                    next.row =
                        page.row + if let Decoded::Data(levels) = &own { levels.rows() } else { 0 };
                    decoded = Some(own);
                }
                if next.row > of.count() {
                    return Err(of.corrupt(&self.reader, page.offset, "it has too many rows"));
                }
                known.push(next);
            }
            let next = known[number + 1];
            number += 1;
            if next.row > of.rows.start {
                if let Decoded::Data(levels) = &*self.page(page, next, decoded, ahead)? {
                    let from =
                        of.rows.start.checked_sub(page.row).map_or(0, |row| levels.place_of(row));
                    joiner.add(levels, from..levels.place_of(of.rows.end - page.row))?;
                }
            } else if let Some(Decoded::Dictionary(dictionary)) = decoded {
                self.dictionary = Some(dictionary);
            }
            // The first page may be the dictionary, which is decoded when a page needs it.
            let first_end = known[1].offset;
            self.reader.release(first_end..next.offset);
        }
        match known[number].row >= of.rows.end {
            true => Ok(joiner),
            false => Err(of.corrupt(&self.reader, of.chunk.bytes.start, "rows are missing")),
        }
    }

    /// `decoded` is the page, if finding its end has taken that.
    fn page(
        &mut self,
        page: PageStart,
        next: PageStart,
        decoded: Option<Decoded>,
        ahead: u64,
    ) -> Result<Arc<Decoded>> {
        let (of, is_shared) = (self.of, self.of.is_shared(page, next));
        let load =
            || decoded.map_or_else(|| self.decode(page.offset..next.offset, ahead, is_shared), Ok);
        let decoded = if is_shared { cached(of, page.offset, load)? } else { Arc::new(load()?) };
        // A row group's pieces come in order, so no later one needs a page that ends in this one.
        if is_shared && of.chunk.pages.is_empty() && next.row < of.rows.end {
            let key = page_key(of, page.offset);
            of.cache.0.remove(key..=key);
        }
        let fits = match &*decoded {
            Decoded::Data(levels) => {
                let is_first = page.row == 0 || !of.splits_rows();
                levels.rows() == next.row - page.row && !(is_first && levels.continues_row())
            }
            Decoded::Dictionary(_) => false,
        };
        let misfit =
            || of.corrupt(&self.reader, page.offset, "it does not hold the rows that it should");
        if fits { Ok(decoded) } else { Err(misfit()) }
    }

    /// With `is_kept`, its values do not keep alive what was read with it.
    fn decode(&mut self, range: Range<u64>, ahead: u64, is_kept: bool) -> Result<Decoded> {
        let Walk { of, reader, decoder, dictionary } = self;
        let mut bytes = reader.get(range.clone(), ahead)?;
        if is_kept && !of.chunk.is_compressed() && reader.is_remote() {
            bytes = Bytes::copy_from_slice(&bytes);
        }
        let dictionary =
            || dictionary.take().map_or_else(|| read_dictionary(of, reader), |own| Ok(Some(own)));
        decoder.decode(bytes, dictionary)?.map_err(|cause| of.corrupt(reader, range.start, &cause))
    }
}

fn page_key(of: &ChunkReader, offset: u64) -> u64 {
    hash_words(&[of.file_key, offset, of.leaf.number as u64])
}

fn cached(
    of: &ChunkReader,
    offset: u64,
    load: impl FnOnce() -> Result<Decoded>,
) -> Result<Arc<Decoded>> {
    let key = page_key(of, offset);
    of.cache
        .0
        .get(key, || load().map(|page| (page.memory(), page)).map(|(cost, page)| (page, cost)))
}

fn read_dictionary(of: &ChunkReader, reader: &mut Reader) -> Result<Option<Dictionary>> {
    let start = of.chunk.bytes.start;
    let mut decoder = of.decoder(reader)?;
    let end = match of.chunk.pages.get(1) {
        Some(next) => Some(next.offset).filter(|_| next.row == 0),
        None => {
            let Header { length, values } = of.header(&decoder, reader, start, 0)?;
            Some(start + length).filter(|_| values == 0)
        }
    };
    let Some(end) = end else { return Ok(None) };
    let mut load = || {
        let decoded = decoder.decode(reader.get(start..end, 0)?, || Ok::<_, Error>(None))?;
        decoded.map_err(|cause| of.corrupt(reader, start, &cause))
    };
    let page = if of.is_whole() { Arc::new(load()?) } else { cached(of, start, load)? };
    Ok(if let Decoded::Dictionary(dictionary) = &*page { Some(dictionary.clone()) } else { None })
}
