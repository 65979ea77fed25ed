//! Runs of neighbouring rows as samples.

mod sample;
mod tile;

use std::sync::Arc;

pub use sample::Window;
pub use tile::Column;

use super::{
    BlockCache, BlockLayout, Fetched, Indexed, Names, Storage, StoredBlocks, WithBlockCache,
    hash_words,
};
use crate::error::require;
use crate::format::column::Classes;
use crate::runtime::cache::Cache;
use crate::{Error, Interrupt, Result};
use tile::Tile;

/// Larger rows cost little to fetch one by one, beside their bytes.
const MAX_TILED_ROW_BYTES: u64 = 2 << 10;
const MIN_TILE_ROWS: u64 = 1 << 10;
/// A block's last windows need rows of the next, which is then decoded twice. So one of ours has so
/// many of the rows' blocks, and likewise a tile has so many windows' rows.
const JOINED: u64 = 8;
const IN_ORDER_BYTES: u64 = 32 << 20;
/// As much as a loader reads ahead by default.
const READ_AHEAD_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub size: u64,
    pub step: u64,
    pub dilation: u64,
}

impl Geometry {
    /// The rows from a window's first to its last.
    fn span(self) -> u64 {
        (self.size - 1) * self.dilation + 1
    }
}

pub struct Windows {
    rows: Arc<dyn Indexed>,
    geometry: Geometry,
    /// For each run of rows that has any: its first window, and its first row. Then their counts.
    runs: Arc<[(u64, u64)]>,
    /// A loader's. It has tiles by their first window.
    cache: Option<Caches>,
}

struct Caches {
    tiles: Cache<Tile>,
    /// By names, those of arrays in memory.
    whole: Cache<Option<Arc<Tile>>>,
    rows: Option<Arc<dyn BlockCache>>,
}

impl Windows {
    pub fn new(rows: Arc<dyn Indexed>, geometry: Geometry) -> Result<Windows> {
        let Geometry { size, step, dilation } = geometry;
        let fits = [size, step, dilation].iter().all(|own| (1..1 << 31).contains(own));
        require(fits, "size, step and dilation must be from 1 to 2**31 - 1")?;
        let bounds = rows.file_bounds().ok_or_else(|| {
            Error::invalid(
                "windows need rows in order: those of arrays, tables, HDF5 files or whole shards",
            )
        })?;
        let (mut runs, mut count) = (Vec::new(), 0);
        for ends in bounds.windows(2).filter(|ends| ends[1] - ends[0] >= geometry.span()) {
            runs.push((count, ends[0]));
            count += (ends[1] - ends[0] - geometry.span()) / step + 1;
        }
        runs.push((count, rows.count()));
        Ok(Windows { rows, geometry, runs: runs.into(), cache: None })
    }

    fn run_of(&self, id: u64) -> usize {
        self.runs.partition_point(|&(first, _)| first <= id) - 1
    }

    pub fn first_row(&self, id: u64) -> u64 {
        let (first, row) = self.runs[self.run_of(id)];
        row + (id - first) * self.geometry.step
    }

    /// The first window that begins at `row` or after it.
    fn window_from(&self, row: u64) -> u64 {
        let next = self.runs.partition_point(|&(_, first)| first < row).min(self.runs.len() - 1);
        let within =
            |(first, start): (u64, u64)| first + (row - start).div_ceil(self.geometry.step);
        self.runs[..next].last().map_or(0, |&run| within(run).min(self.runs[next].0))
    }

    fn is_remote(&self) -> bool {
        matches!(self.rows.storage(), Storage::Remote { .. })
    }

    /// Whether windows share small rows, which are then made arrays of once for all of them.
    fn is_tiled(&self) -> bool {
        let Geometry { size, step, .. } = self.geometry;
        self.rows.sample_bytes() <= MAX_TILED_ROW_BYTES && step <= size
    }

    fn tile_of(
        &self,
        id: u64,
        cache: &Caches,
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Arc<Tile>> {
        let (run, Geometry { step, .. }) = (self.run_of(id), self.geometry);
        let each = MIN_TILE_ROWS.max(JOINED * self.geometry.span()).div_ceil(step);
        let first = id - (id - self.runs[run].0) % each;
        cache.tiles.get(names.hash().wrapping_add(first), || {
            let last = (first + each).min(self.runs[run + 1].0) - 1;
            let rows = self.first_row(first)..self.first_row(last) + self.geometry.span();
            let tile = Tile::read(&self.rows, rows, names, interrupt)?;
            let bytes = tile.bytes();
            Ok((tile, bytes))
        })
    }
}

impl BlockCache for Windows {
    fn blocks_decoded(&self) -> u64 {
        self.cache.iter().flat_map(|own| &own.rows).map(|rows| rows.blocks_decoded()).sum()
    }

    fn clear(&self) {
        self.cache.iter().for_each(|own| own.tiles.clear());
        self.cache.iter().flat_map(|own| &own.rows).for_each(|rows| rows.clear());
    }
}

impl Indexed for Windows {
    fn count(&self) -> u64 {
        self.runs[self.runs.len() - 1].0
    }

    /// What one adds to its neighbour's rows. Small rows are held a second time, in tiles.
    fn sample_bytes(&self) -> u64 {
        self.rows.sample_bytes().saturating_mul(self.geometry.step << u32::from(self.is_tiled()))
    }

    fn fingerprint(&self) -> u64 {
        let Geometry { size, step, dilation } = self.geometry;
        hash_words(&[self.rows.fingerprint(), size, step, dilation])
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.rows.content_hash(interrupt)
    }

    fn classes(&self) -> &Classes {
        self.rows.classes()
    }

    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        self.rows.check_fields(fields)
    }

    fn block_layout(&self) -> BlockLayout {
        let BlockLayout::Stored(blocks) = self.rows.block_layout() else {
            return self.rows.block_layout();
        };
        let block_rows = (self.rows.count() / (blocks.bounds.len() as u64 - 1).max(1)).max(1);
        let joined = JOINED * self.geometry.span().div_ceil(block_rows);
        let starts =
            blocks.bounds.iter().step_by(joined as usize).map(|&row| self.window_from(row));
        let mut bounds = Vec::from_iter(starts.chain([self.count()]));
        bounds.dedup();
        let each = self.count() / (bounds.len() as u64 - 1).max(1);
        let mean_bytes = each.saturating_mul(self.sample_bytes());
        BlockLayout::Stored(StoredBlocks {
            bounds: bounds.into(),
            mean_bytes,
            chains: None,
            is_whole: false,
        })
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        let least = match self.block_layout() {
            BlockLayout::Stored(blocks) if window.is_some() => blocks.mean_bytes,
            _ => self.geometry.span().saturating_mul(self.rows.sample_bytes()),
        };
        let ahead = if self.is_remote() { READ_AHEAD_BYTES } else { 0 };
        let bytes = window.unwrap_or(0).max(least).saturating_mul(5) / 4 + ahead;
        let (rows, own) =
            self.rows.with_block_cache(Some(bytes >> u32::from(self.is_tiled()))).unzip();
        own.iter().for_each(|cache| cache.keep_blocks());
        let tiles = Cache::new(bytes.max(IN_ORDER_BYTES));
        let cache = Some(Caches { tiles, whole: Cache::new(u64::MAX), rows: own });
        let rows = rows.unwrap_or_else(|| self.rows.clone());
        let windows =
            Arc::new(Windows { rows, geometry: self.geometry, runs: self.runs.clone(), cache });
        Some((windows.clone(), windows))
    }

    /// A fetch from afar fills the rows' cache, so it must not run a whole shuffle window ahead.
    fn storage(&self) -> Storage {
        if self.is_remote() { Storage::Local { reach: 0 } } else { Storage::Cached }
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let in_memory = || Ok((Tile::in_memory(&self.rows, names).map(Arc::new), 0));
        let whole =
            self.cache.as_ref().map(|own| own.whole.get(names.hash(), in_memory)).transpose()?;
        let mut shared = whole.and_then(|own| (*own).clone());
        let tiles = self.cache.as_ref().filter(|_| shared.is_none() && self.is_tiled());
        let loads_rows = tiles.is_none() && self.is_remote();
        let window = |&id: &u64| {
            let tile = match tiles {
                Some(cache) => self.tile_of(id, cache, names, interrupt)?,
                None => shared
                    .get_or_insert_with(|| Tile::without_arrays(&self.rows, names).into())
                    .clone(),
            };
            let window = Window::new(tile, self.first_row(id), self.geometry);
            if loads_rows {
                window.fetch_rows(interrupt)?;
            }
            Ok(Ok(Box::new(window) as _))
        };
        ids.iter().map(window).collect()
    }
}
