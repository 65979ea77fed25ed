//! Fetched bytes on disk, in pages that each carry a hash.
//!
//! Nothing is locked for reading or synced. A page that is absent, half written or corrupt fails its
//! hash and is fetched again, and processes that write the same page write the same bytes.

mod space;

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::runtime::Task;
use crate::Result;
use crate::storage::own_files::open_regular;
pub use space::DiskCache;
use space::SUFFIX;

pub const PAGE: u64 = 16 << 10;
const PAGES_IN_FILE: u64 = 256;
/// A page's hash and its length come before it.
const LABEL: usize = 12;
const SLOT: u64 = LABEL as u64 + PAGE;

impl DiskCache {
    pub fn entry(self: &Arc<Self>, key: u128) -> Entry {
        Entry { cache: self.clone(), key }
    }
}

/// One version of one object. Every `start` lies on a page.
#[derive(Clone)]
pub struct Entry {
    cache: Arc<DiskCache>,
    key: u128,
}

impl Entry {
    /// Fills what it can of `buffer`, and gives a range that holds all that it could not.
    pub fn fill(&self, start: u64, buffer: &mut [u8]) -> Range<u64> {
        let (end, mut missing) = (start + buffer.len() as u64, None::<Range<u64>>);
        let mut places = buffer.chunks_mut(PAGE as usize).zip((start..).step_by(PAGE as usize));
        self.read(start / PAGE..end.div_ceil(PAGE), |page| {
            let Some((place, at)) = places.next() else { return };
            match page.filter(|page| page.len() == place.len()) {
                Some(page) => place.copy_from_slice(page),
                None => missing.get_or_insert(at..at).end = at + place.len() as u64,
            }
        });
        missing.unwrap_or_default()
    }

    /// Up to `most` bytes without a gap, and whether they end the object, as a short page shows.
    pub fn run_from(&self, start: u64, most: usize) -> (Vec<u8>, bool) {
        let (mut bytes, mut stop) = (Vec::new(), None);
        self.read(start / PAGE..(start + most as u64) / PAGE, |page| {
            if stop.is_none() {
                bytes.extend_from_slice(page.unwrap_or_default());
                stop =
                    page.map_or(Some(false), |page| (page.len() < PAGE as usize).then_some(true));
            }
        });
        (bytes, stop == Some(true))
    }

    /// A full disk only means that the bytes are fetched again.
    pub async fn keep(&self, start: u64, bytes: Bytes, marks_end: bool) -> Result<()> {
        let entry = self.clone();
        Task::blocking(move || {
            let end = (marks_end && bytes.len().is_multiple_of(PAGE as usize)).then_some(&[][..]);
            let pages: Vec<_> =
                (start / PAGE..).zip(bytes.chunks(PAGE as usize).chain(end)).collect();
            for run in pages.chunk_by(|a, b| a.0 / PAGES_IN_FILE == b.0 / PAGES_IN_FILE) {
                _ = entry.write(run);
            }
            Ok(())
        })?
        .await
    }

    fn read(&self, mut pages: Range<u64>, mut visit: impl FnMut(Option<&[u8]>)) {
        while !pages.is_empty() {
            let run = pages.start..pages.end.min((pages.start + 1).next_multiple_of(PAGES_IN_FILE));
            let stored = self.stored(&run).unwrap_or_default();
            let mut slots = stored.chunks(SLOT as usize);
            pages.start = run.end;
            run.for_each(|number| visit(slots.next().and_then(|slot| self.checked(number, slot))));
        }
    }

    fn stored(&self, run: &Range<u64>) -> Option<Vec<u8>> {
        let (mut file, length) =
            (open_regular(&self.path(run.start))?, (run.end - run.start) * SLOT);
        // The time of the last use decides what is deleted first.
        _ = file.set_modified(SystemTime::now());
        file.seek(SeekFrom::Start(run.start % PAGES_IN_FILE * SLOT)).ok()?;
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn checked<'a>(&self, number: u64, slot: &'a [u8]) -> Option<&'a [u8]> {
        let (label, rest) = slot.split_first_chunk::<LABEL>()?;
        let page = rest.get(..u32::from_le_bytes(*label.last_chunk()?) as usize)?;
        (*label == self.label(number, page)).then_some(page)
    }

    fn label(&self, number: u64, page: &[u8]) -> [u8; LABEL] {
        let hash = xxh3_64_with_seed(page, self.key as u64 ^ number);
        bytemuck::cast([hash as u32, (hash >> 32) as u32, page.len() as u32])
    }

    /// `run` is numbered pages of one file.
    fn write(&self, run: &[(u64, &[u8])]) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(run.len() * SLOT as usize);
        for &(number, page) in run {
            bytes.extend(self.label(number, page));
            bytes.extend_from_slice(page);
        }
        let (path, offset) = (self.path(run[0].0), run[0].0 % PAGES_IN_FILE * SLOT);
        let mut file = self.cache.claim(&path, offset + bytes.len() as u64)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&bytes)
    }

    fn path(&self, page: u64) -> PathBuf {
        self.cache.folder.join(format!("{:032x}-{}.{SUFFIX}", self.key, page / PAGES_IN_FILE))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const GOLDEN: &str = "00000000000000000000000000000007-1.slcache1";

    #[test]
    fn pages_are_stored_as_before() {
        let golden =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/golden/cache-1").join(GOLDEN);
        let (golden, folder) = (std::fs::read(golden).unwrap(), tempfile::tempdir().unwrap());
        let entry = Arc::new(DiskCache::open(folder.path(), None).unwrap()).entry(7);
        entry.write(&[(PAGES_IN_FILE, b"the last page")]).unwrap();
        assert_eq!(std::fs::read(folder.path().join(GOLDEN)).unwrap(), golden);
        assert_eq!(entry.run_from(PAGES_IN_FILE * PAGE, 1 << 20), (b"the last page".into(), true));
    }
}
