//! Files of rows and columns as indexed data. The wanted columns of a block of rows are decoded
//! together, and kept while the shuffle window wants their other rows.

mod blocks;
mod file;
mod files;
mod keys;
mod numbers;
mod open;
mod opened;
mod reader;
mod rows;
mod stream;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

pub use file::{Part, Span, TableFile, overlapping};
use files::Files;
pub use keys::{key_parts, last_parts};
pub use open::{format_of, is_table, open, write_manifest};
pub use reader::Reader;
use rows::Rows;
pub use stream::stream;

use super::{
    BlockCache, BlockLayout, Fetched, Indexed, Names, NumberColumn, Storage, StoredBlocks, Version,
    WithBlockCache, hash_words,
};
use crate::error::DataError;
use crate::format::column::Classes;
use crate::runtime::cache::Cache;
use crate::runtime::process::cores;
use crate::{Interrupt, Result};

/// What is kept for whoever asks for samples one by one, outside a loader.
const IDLE_BYTES: u64 = 256 << 20;
/// Smaller rows are often asked for one by one, such as those that name files.
const SMALL_ROW_BYTES: u64 = 1 << 10;

pub struct Table {
    files: Arc<Files>,
    blocks: StoredBlocks,
    /// By block and names. A block costs its rows, so that a window fits whatever they hold.
    decoded: Cache<Vec<Arc<Rows>>>,
    blocks_decoded: AtomicU64,
    reads_in_order: bool,
    /// Those of a loader's window.
    window_rows: u64,
}

impl Table {
    /// Of data that is in memory already.
    pub fn in_memory(file: Arc<dyn TableFile>) -> Table {
        Table::new(Files::in_memory(file).into(), None)
    }

    fn new(files: Arc<Files>, window: Option<u64>) -> Table {
        let blocks = blocks::blocks(files.spans(), files.row_bytes, window);
        let decoded =
            Cache::new(if files.is_in_memory() { u64::MAX } else { IDLE_BYTES / files.row_bytes });
        Table {
            files,
            blocks,
            decoded,
            blocks_decoded: 0.into(),
            reads_in_order: false,
            window_rows: 0,
        }
    }

    fn decode(
        &self,
        block: usize,
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<(Vec<Arc<Rows>>, u64)> {
        let ids = self.blocks.bounds[block]..self.blocks.bounds[block + 1];
        self.blocks_decoded.fetch_add(1, Relaxed);
        Ok((self.files.read(ids.clone(), names, interrupt)?, ids.end - ids.start))
    }

    /// The blocks that have `ids`, each once, and where in them each of those is.
    fn locate(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Located> {
        let (bounds, mut blocks, mut places) =
            (&self.blocks.bounds, Vec::new(), FxHashMap::default());
        let rows = ids.iter().map(|&id| {
            let block = bounds.partition_point(|&bound| bound <= id) - 1;
            let place = *places.entry(block).or_insert_with(|| {
                blocks.push(block);
                blocks.len() - 1
            });
            (place, id - bounds[block])
        });
        let rows = rows.collect();
        Ok(Located { blocks: self.get_all(&blocks, names, interrupt)?, rows })
    }

    /// No thread waits for a block that another is decoding while it has one to decode itself.
    fn get_all(
        &self,
        blocks: &[usize],
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Vec<Arc<Vec<Arc<Rows>>>>> {
        let key = |block: usize| names.hash().wrapping_add(block as u64);
        let decode = |block| move || self.decode(block, names, interrupt);
        let mut found = self.decoded.peek_all(blocks.iter().map(|&block| key(block)));
        for (own, &block) in found.iter_mut().zip(blocks).filter(|(own, _)| own.is_none()) {
            *own = self.decoded.try_get(key(block), decode(block)).transpose()?;
        }
        let wait = |(own, &block): (Option<_>, &usize)| {
            if own.is_none() && self.reads_in_order {
                let later = (block + 1..self.blocks.bounds.len() - 1).take(cores());
                // A failure comes again when that block is due.
                later
                    .take_while(|_| self.decoded.is_loading(key(block)))
                    .for_each(|later| _ = self.decoded.try_get(key(later), decode(later)));
            }
            own.map_or_else(|| self.decoded.get(key(block), decode(block)), Ok)
        };
        found.into_iter().zip(blocks).map(wait).collect()
    }
}

impl BlockCache for Table {
    fn blocks_decoded(&self) -> u64 {
        self.blocks_decoded.load(Relaxed)
    }

    fn keep_blocks(&self) {
        self.decoded.set_budget(self.window_rows);
    }

    fn clear(&self) {
        self.decoded.clear();
        self.files.pages.clear();
    }
}

impl Indexed for Table {
    fn count(&self) -> u64 {
        self.blocks.bounds[self.blocks.bounds.len() - 1]
    }

    fn sample_bytes(&self) -> u64 {
        self.files.row_bytes
    }

    fn fingerprint(&self) -> u64 {
        hash_words(&self.files.identity())
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        let places = &self.files.places;
        let folder = self.files.index_folder.clone();
        super::versions::of_files(places.len(), |n| places[n].1.clone(), folder, interrupt)
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        Some([&self.files.firsts[..], &[self.count()]].concat())
    }

    fn corruption(&self) -> &[DataError] {
        &self.files.corruption
    }

    fn likely_losses(&self) -> u64 {
        let (corrupt, all) = (self.corruption().len() as u64, self.files.spans().count() as u64);
        corrupt * (self.count() / (all - corrupt).max(1)).max(1)
    }

    fn classes(&self) -> &Classes {
        &self.files.classes
    }

    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        fields.iter().try_for_each(|field| self.files.check_field(field))
    }

    fn block_layout(&self) -> BlockLayout {
        match self.files.is_in_memory() {
            true => BlockLayout::Even,
            false => BlockLayout::Stored(self.blocks.clone()),
        }
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        if self.files.is_in_memory() {
            return None;
        }
        let mut table = Table::new(self.files.clone(), window);
        let bounds = table.blocks.bounds.windows(2);
        let block = bounds.map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let rows = window.unwrap_or(0) / self.files.row_bytes;
        self.files.pages.fit_to(window);
        table.reads_in_order = window.is_none() && !self.files.is_remote;
        table.window_rows = (rows + rows / 32).max(block) + 2 * block;
        // The read stage takes remote blocks whole, and holds their samples itself.
        table.decoded.set_budget(match window {
            None => (2 * cores() as u64 + 2) * block,
            Some(_) if self.files.is_remote && self.files.row_bytes >= SMALL_ROW_BYTES => 0,
            Some(_) => table.window_rows,
        });
        let table = Arc::new(table);
        Some((table.clone(), table))
    }

    fn storage(&self) -> Storage {
        match self.files.is_remote {
            true => Storage::Remote { reach: 1 },
            false if self.files.is_in_memory() => Storage::Cached,
            false => Storage::Local { reach: 1 },
        }
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        Ok(self.locate(ids, names, interrupt)?.rows().map(|(part, row)| part.sample(row)).collect())
    }

    fn copy_numbers(
        &self,
        ids: &[u64],
        names: &Names,
        columns: &mut [NumberColumn],
        interrupt: &Interrupt,
    ) -> Result<bool> {
        if self.files.is_in_memory() {
            return Ok(false);
        }
        let located = self.locate(ids, names, interrupt)?;
        let mut slots =
            located.blocks.iter().flat_map(|parts| parts.iter().map(|part| part.slots()));
        let Some(first) =
            slots.next().flatten().filter(|&first| slots.all(|own| own == Some(first)))
        else {
            return Ok(false);
        };
        let records: Vec<_> = located.rows().map(|(part, row)| part.record(row)).collect();
        Ok(numbers::copy(&records, first, columns))
    }
}

struct Located {
    blocks: Vec<Arc<Vec<Arc<Rows>>>>,
    /// For each id, the place of its block among those, and its own in that block.
    rows: Vec<(usize, u64)>,
}

impl Located {
    /// For each id, the part that has it, and its row in the file.
    fn rows(&self) -> impl Iterator<Item = (&Arc<Rows>, u64)> {
        self.rows.iter().map(|&(place, row)| {
            let (parts, row) = (&self.blocks[place], self.blocks[place][0].first + row);
            (&parts[parts.partition_point(|part| part.first <= row) - 1], row)
        })
    }
}
