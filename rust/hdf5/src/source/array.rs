//! One dataset: where each of its chunks lies, and the decoded chunks that are kept.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use super::store::Store;
use crate::format::filters::{Decoded, FilterError, Scratch};
use crate::format::grid::{Grid, Storage};
use shardline_core::error::{DataError, Place};
use shardline_core::runtime::cache::Cache;
use shardline_core::runtime::memory::copied;
use shardline_core::{Error, Interrupt, Result};

/// What keeping a chunk costs besides its bytes.
const ENTRY_BYTES: u64 = 256;

/// A chunk, or why it cannot be had.
pub(super) type CacheEntry = Result<Arc<Decoded<Vec<u8>>>, DataError>;

/// Whoever fills it holds its lock meanwhile, so that a chunk is not decoded twice at once.
pub(super) type Slot = Mutex<Option<CacheEntry>>;

pub struct ChunkCache {
    slots: Cache<Slot>,
    pub bytes: u64,
    /// Chunks that were decoded for reads with this cache, kept or not.
    pub decoded: AtomicU64,
}

impl ChunkCache {
    pub fn new(bytes: u64) -> ChunkCache {
        ChunkCache { slots: Cache::new(bytes), bytes, decoded: 0.into() }
    }

    pub fn clear(&self) {
        self.slots.clear();
    }

    pub(super) fn slot(&self, chunk: &Located) -> Result<Arc<Slot>> {
        self.slots.get(chunk.key, || Ok((Slot::default(), chunk.size as u64 + ENTRY_BYTES)))
    }

    /// It does not wait for a chunk that is on its way.
    pub(super) fn ready(&self, chunk: &Located) -> Option<CacheEntry> {
        self.slots.peek(chunk.key)?.try_lock().ok()?.clone()
    }
}

pub struct Array {
    /// As messages call it.
    pub name: String,
    /// NumPy's name for its elements, if they are no structures.
    pub descr: Option<String>,
    pub grid: Grid,
    /// The offset from which its file counts addresses.
    pub(super) base: u64,
    /// By the table's name for them. Its own file has none.
    stores: HashMap<Option<Arc<str>>, Arc<Store>>,
    first_key: u64,
    /// Whether what looks like corruption may be a table that is out of date.
    is_doubtful: bool,
}

/// A chunk that a file holds.
pub(super) struct Located<'a> {
    pub number: u64,
    pub store: &'a Store,
    pub range: Range<u64>,
    pub mask: u32,
    /// Once it is decoded.
    pub size: usize,
    /// Tells it from all other chunks in this process.
    pub key: u64,
}

impl Array {
    pub(super) fn new(
        name: String,
        descr: Option<String>,
        (grid, base): (Grid, u64),
        stores: HashMap<Option<Arc<str>>, Arc<Store>>,
        is_doubtful: bool,
    ) -> Array {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let keys = match &grid.storage {
            Storage::Contiguous(_) => grid.shape[0].saturating_mul(grid.chunks_in_row()),
            _ => grid.stored().len() as u64,
        };
        Array {
            name,
            descr,
            grid,
            base,
            stores,
            first_key: KEYS.fetch_add(keys, Relaxed),
            is_doubtful,
        }
    }

    /// With the fill value where `shape` is larger than its own.
    pub fn extended(&self, shape: Vec<u64>) -> Result<Array> {
        let cause = format!(
            "{} is shorter than its dimensions, which are {shape:?}, and its fill value is not known; pass table=False",
            self.name
        );
        let grid = self.grid.extended(shape);
        let grid = grid.ok_or_else(|| Place::at(&self.store().url, 0).blame(cause))?;
        let (name, descr, stores) = (self.name.clone(), self.descr.clone(), self.stores.clone());
        Ok(Array { name, descr, grid, stores, ..*self })
    }

    pub(super) fn store(&self) -> &Store {
        &self.stores[&None]
    }

    pub(super) fn locate(&self, number: u64) -> Option<Located<'_>> {
        let (chunk, index, range, size) = match &self.grid.storage {
            Storage::Inline(_) => return None,
            Storage::Contiguous(whole) => {
                let (Range { start, end }, at) = (self.grid.slice(number), whole.range.start);
                (whole, number, at + start..at + end, (end - start) as usize)
            }
            Storage::Chunked(all) => {
                let index = all.binary_search_by_key(&number, |chunk| chunk.number).ok()?;
                (&all[index], index as u64, all[index].range.clone(), self.grid.chunk_bytes)
            }
        };
        let (store, key) = (&*self.stores[&chunk.href], self.first_key + index);
        Some(Located { number, store, range, mask: chunk.mask, size, key })
    }

    /// The outer error is one that has nothing to do with the chunk.
    pub(super) fn decode<'a>(
        &self,
        chunk: &Located,
        stored: &'a [u8],
        scratch: &'a mut Scratch,
        cache: &ChunkCache,
    ) -> Result<Result<Decoded<&'a [u8]>, DataError>> {
        cache.decoded.fetch_add(1, Relaxed);
        match self.grid.pipeline.decode(stored, chunk.mask, chunk.size, scratch) {
            Ok(decoded) => Ok(Ok(decoded)),
            Err(FilterError::OutOfMemory(error)) => Err(Error::from(error)),
            Err(fault) => {
                let (name, position) = (&self.name, self.grid.position(chunk.number));
                let doubt =
                    if self.is_doubtful { ", or check that its table is of this file" } else { "" };
                let cause =
                    format!("{name}, chunk at {position:?}: {fault}; get the file again{doubt}");
                Ok(Err(Place::at(&chunk.store.url, chunk.range.start).blame(cause)))
            }
        }
    }

    /// Like `decode`, into memory of its own.
    pub(super) fn decode_to_keep(
        &self,
        chunk: &Located,
        stored: &[u8],
        scratch: &mut Scratch,
        cache: &ChunkCache,
    ) -> Result<CacheEntry> {
        let (is_stored, is_shuffled) = match self.decode(chunk, stored, scratch, cache)? {
            Ok(decoded) => (decoded.bytes.as_ptr() == stored.as_ptr(), decoded.is_shuffled),
            Err(corruption) => return Ok(Err(corruption)),
        };
        let bytes =
            if is_stored { copied(&stored[..chunk.size])? } else { scratch.take(chunk.size) };
        Ok(Ok(Arc::new(Decoded { bytes, is_shuffled })))
    }

    /// A hash of some stored bytes from the middle of its values, where a border of zeros is least likely.
    pub(super) fn probe(&self, interrupt: &Interrupt) -> Result<u64> {
        const PROBED_BYTES: u64 = 16 << 10;
        if let Storage::Inline(bytes) = &self.grid.storage {
            return Ok(xxh3_64(bytes));
        }
        let chunks = self.grid.stored();
        let Some(chunk) = chunks.get(chunks.len() / 2) else { return Ok(0) };
        let Range { start, end } = chunk.range;
        let start = start + (end - start).saturating_sub(PROBED_BYTES) / 2;
        let bytes =
            self.stores[&chunk.href].read(start..end.min(start + PROBED_BYTES), interrupt)?;
        Ok(xxh3_64(&bytes))
    }

    /// Whether both put the same chunks at the same places of the same shape.
    pub fn agrees_with(&self, other: &Array) -> bool {
        let places = |array: &Array| {
            let chunks = array.grid.stored().iter();
            chunks.map(|chunk| (chunk.number, chunk.range.clone(), chunk.mask)).collect::<Vec<_>>()
        };
        let form = |Array { grid, .. }: &Array| {
            let mut filters =
                grid.pipeline.filters.iter().map(|one| one.name()).collect::<Vec<_>>();
            filters.sort_unstable();
            let fill = grid.has_gaps().then(|| grid.fill.clone());
            (grid.shape.clone(), grid.chunk_shape.clone(), grid.element_bytes, filters, fill)
        };
        // A table may hold values itself, or take them from another file.
        let is_elsewhere = self.stores.len() > 1 || matches!(self.grid.storage, Storage::Inline(_));
        is_elsewhere || (form(self), places(self)) == (form(other), places(other))
    }
}
