//! The rows of datasets in one or more files, as samples whose blocks are whole chunks.

use std::sync::Arc;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::column::{Column, Values, Variable};
use super::{ChunkCache, Reading};
use shardline_core::error::{DataError, Place};
use shardline_core::runtime::memory::Copier;
use shardline_core::source::samples::list;
use shardline_core::source::{
    BlockCache, BlockLayout, Fetched, Indexed, Names, Sample, Storage, Stored, StoredBlocks, Value,
    WithBlockCache, content_hash, hash_words,
};
use shardline_core::{Error, Interrupt, Result};

const MIN_BLOCK_BYTES: u64 = 1 << 20;
/// A block grows no further than this to end with the chunks of one more dataset.
const MAX_COMMON_BYTES: u64 = 32 << 20;
/// Unless the caller's cache is larger.
const MAX_BLOCK_BYTES: u64 = 2 << 30;
const PROBED_COLUMNS: usize = 4;

pub struct Rows {
    files: Vec<Arc<FileRows>>,
    blocks: StoredBlocks,
    fingerprint: u64,
    cache: ChunkCache,
    is_in_order: bool,
}

struct FileRows {
    /// The same for all files.
    names: Arc<[Vec<u8>]>,
    first: u64,
    /// One for each name.
    columns: Vec<Column>,
    block_rows: u64,
}

impl FileRows {
    fn new(
        names: Arc<[Vec<u8>]>,
        first: u64,
        arrays: Vec<Variable>,
        max_bytes: u64,
        interrupt: &Interrupt,
    ) -> Result<FileRows> {
        let columns =
            arrays.into_iter().map(|own| Column::new(own, interrupt)).collect::<Result<_>>()?;
        let mut file = FileRows { names, first, columns, block_rows: 1 };
        let mut by_weight: Vec<_> = file.columns.iter().collect();
        by_weight.sort_by_key(|column| std::cmp::Reverse(column.row_bytes()));
        let (mut rows, row_bytes) = (by_weight[0].chunk_rows(), file.row_bytes().max(1));
        for column @ Column { array, .. } in by_weight {
            let refuse = |cause: String| Err(Place::at(&array.store().url, 0).blame(cause).into());
            let (name, own, lead) = (&array.name, array.grid.shape[0], &file.columns[0].array.name);
            if own != file.count() {
                return refuse(format!("{name} has {own} rows, but {lead} has {}", file.count()));
            }
            let bytes = column.slab_bytes();
            if bytes > max_bytes {
                return refuse(format!(
                    "each row of {name} needs {bytes} bytes of chunks decompressed; give its chunks \
                     fewer rows with `shardline hdf5 optimize --chunks`, or raise chunk_cache_size="
                ));
            }
            let common = rows.saturating_mul(column.chunk_rows() / gcd(rows, column.chunk_rows()));
            if common.saturating_mul(row_bytes) <= MAX_COMMON_BYTES {
                rows = common;
            }
        }
        file.block_rows = MIN_BLOCK_BYTES.div_ceil(row_bytes).next_multiple_of(rows);
        Ok(file)
    }

    /// The shapes of its datasets, and the sizes of their chunks.
    fn layout(&self) -> Vec<u8> {
        let words = self.columns.iter().flat_map(|Column { array, .. }| {
            let sizes = array.grid.stored().iter().map(|chunk| chunk.range.end - chunk.range.start);
            array.grid.shape.iter().chain(&array.grid.chunk_shape).copied().chain(sizes)
        });
        words.flat_map(u64::to_le_bytes).collect()
    }

    fn count(&self) -> u64 {
        self.columns[0].array.grid.shape[0]
    }

    fn row_bytes(&self) -> u64 {
        self.columns.iter().fold(0, |sum, column| sum.saturating_add(column.row_bytes()))
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A path is the same with or without its first slash.
fn relative(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"/").unwrap_or(name)
}

impl Rows {
    /// Each of `files` has a dataset for each of `names`, of which there is at least one.
    pub fn new(
        names: Vec<Vec<u8>>,
        files: Vec<Vec<Variable>>,
        cache_bytes: u64,
        interrupt: &Interrupt,
    ) -> Result<Rows> {
        /// A sparse dataset can claim any length.
        const MAX_BLOCKS: u64 = 1 << 28;
        let names: Arc<[_]> = names.iter().map(|name| relative(name).into()).collect();
        let (mut all, mut bounds, mut hash) = (Vec::new(), vec![0], Xxh3::new());
        let (mut count, mut bytes) = (0u64, 0u64);
        for arrays in files {
            let file = FileRows::new(
                names.clone(),
                count,
                arrays,
                MAX_BLOCK_BYTES.max(cache_bytes),
                interrupt,
            )?;
            let blocks = file.count().div_ceil(file.block_rows);
            let end = count.checked_add(file.count());
            let end = end.filter(|_| blocks + bounds.len() as u64 <= MAX_BLOCKS);
            let end = end.ok_or_else(|| Error::invalid("the datasets have too many rows"))?;
            bounds.extend((1..=blocks).map(|n| count + file.count().min(n * file.block_rows)));
            (count, bytes) =
                (end, bytes.saturating_add(file.count().saturating_mul(file.row_bytes())));
            hash.update(&file.layout());
            all.push(Arc::new(file));
        }
        let mean_bytes = bytes / (bounds.len() as u64 - 1).max(1);
        Ok(Rows {
            files: all,
            blocks: StoredBlocks {
                bounds: bounds.into(),
                mean_bytes,
                chains: None,
                is_whole: true,
            },
            fingerprint: hash.digest(),
            cache: ChunkCache::new(cache_bytes),
            is_in_order: false,
        })
    }

    fn fetch_from(
        &self,
        file: &Arc<FileRows>,
        rows: &[u64],
        wanted: &[Option<usize>],
        how: &Reading,
    ) -> Result<Vec<Fetched>> {
        let mut errors = vec![None; rows.len()];
        let values = wanted.iter().map(|&number| {
            let Some(number) = number else { return Ok(None) };
            let column = &file.columns[number];
            if self.is_in_order && !column.array.store().is_remote() {
                column.array.decode_ahead(rows[0], how)?;
            }
            column.read(rows, &mut errors, how).map(|bytes| Some((number, bytes)))
        });
        let values = values.collect::<Result<_>>()?;
        let group = Arc::new(Group { file: file.clone(), values });
        let samples = rows.iter().zip(errors).enumerate().map(|(at, (&row, error))| match error {
            None => Ok(Box::new(Row { group: group.clone(), at, row }) as _),
            Some(DataError { place, cause, .. }) => {
                Err(Box::new(place.with_key(&key(file.first + row)).blame(cause)))
            }
        });
        Ok(samples.collect())
    }
}

impl BlockCache for Rows {
    fn blocks_decoded(&self) -> u64 {
        self.cache.decoded.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn clear(&self) {
        self.cache.clear();
    }
}

impl Indexed for Rows {
    fn count(&self) -> u64 {
        self.files.last().map_or(0, |file| file.first + file.count())
    }

    fn sample_bytes(&self) -> u64 {
        self.files.first().map_or(0, |file| file.row_bytes())
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        let files = &self.files;
        let layouts: Vec<_> = files.iter().map(|file| xxh3_64(&file.layout())).collect();
        let name = |file: usize| &files[file].columns[0].array.store().url;
        let probe = |file: usize, interrupt: &Interrupt| {
            let columns = files[file].columns.iter().take(PROBED_COLUMNS);
            let hashes = columns.map(|column| column.array.probe(interrupt));
            Ok(hash_words(&hashes.collect::<Result<Vec<_>>>()?))
        };
        content_hash::of_files(&layouts, content_hash::MAX_PROBES, name, probe, interrupt)
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        Some(self.files.iter().map(|file| file.first).chain([self.count()]).collect())
    }

    fn block_layout(&self) -> BlockLayout {
        BlockLayout::Stored(self.blocks.clone())
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        let (files, bytes) = (&self.files, window.unwrap_or(0));
        let slabs = |file: &Arc<FileRows>| file.columns.iter().map(Column::slab_bytes).sum::<u64>();
        let block = files.iter().map(slabs).max().unwrap_or(0).max(MIN_BLOCK_BYTES);
        // Chunks that span several blocks are wanted by many windows.
        let spanning = files.iter().flat_map(|file| {
            let spans = |column: &&Column| !file.block_rows.is_multiple_of(column.chunk_rows());
            file.columns.iter().filter(spans).map(|column| column.array.grid.bytes())
        });
        let spanning = spanning.fold(0, u64::saturating_add).min(bytes);
        let needed =
            [bytes, bytes / 8, spanning, 4 * block].into_iter().fold(0, u64::saturating_add);
        let cache = ChunkCache::new(needed.max(self.cache.bytes));
        let (files, blocks, is_in_order) = (files.clone(), self.blocks.clone(), window.is_none());
        let rows = Arc::new(Rows { files, blocks, cache, is_in_order, ..*self });
        Some((rows.clone(), rows))
    }

    fn storage(&self) -> Storage {
        let file = self.files.iter().find(|file| file.columns[0].array.store().is_remote());
        file.map_or(Storage::Cached, |file| Storage::Remote { reach: file.block_rows })
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let files = &self.files;
        let column = |name| files.first()?.names.iter().position(|own| own == relative(name));
        let mut wanted: Vec<_> = names.exact().into_iter().map(column).collect();
        let all = 0..files.first().filter(|_| names.wants_all()).map_or(0, |file| file.names.len());
        wanted.extend(Vec::from_iter(all.map(Some).filter(|number| !wanted.contains(number))));
        let file_of = |id| files.partition_point(|file| file.first <= id) - 1;
        let mut places: Vec<_> = ids.iter().zip(0..).map(|(&id, at)| (file_of(id), at)).collect();
        places.sort_unstable();
        let how = Reading { cache: &self.cache, threads: 1, keeps_all: true, interrupt };
        let mut samples: Vec<Option<Fetched>> = ids.iter().map(|_| None).collect();
        for own in places.chunk_by(|a, b| a.0 == b.0) {
            let file = &files[own[0].0];
            let rows: Vec<_> = own.iter().map(|&(_, at)| ids[at] - file.first).collect();
            for (&(_, at), sample) in own.iter().zip(self.fetch_from(file, &rows, &wanted, &how)?) {
                samples[at] = Some(sample);
            }
        }
        Ok(samples.into_iter().flatten().collect())
    }
}

fn key(id: u64) -> Vec<u8> {
    id.to_string().into()
}

/// Rows of one file that were read together.
struct Group {
    file: Arc<FileRows>,
    /// For each name that was asked for, its column and its rows.
    values: Vec<Option<(usize, Values)>>,
}

struct Row {
    group: Arc<Group>,
    /// Its number in the group, and in the file.
    at: usize,
    row: u64,
}

impl Row {
    fn value<'a>(&'a self, (column, values): &'a (usize, Values)) -> Value<'a> {
        self.group.file.columns[*column].value(values, self.at)
    }
}

impl Sample for Row {
    fn place(&self) -> Place {
        let url = Some(self.group.file.columns[0].array.store().url.clone());
        Place { url, offset: None, key: Some(self.key()) }
    }

    fn key(&self) -> Vec<u8> {
        key(self.group.file.first + self.row)
    }

    fn stored_bytes(&self) -> u64 {
        self.group.file.row_bytes()
    }

    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        for (value, own) in values.iter_mut().zip(&self.group.values) {
            *value = own.as_ref().map(|own| self.value(own));
        }
        Ok(())
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let named =
            |own: &(usize, Values)| (self.group.file.names[own.0].clone(), self.value(own).into());
        Ok(Stored::Values(self.group.values.iter().flatten().map(named).collect()))
    }

    fn describe_names(&self) -> String {
        let names: Vec<_> = self.group.file.names.iter().map(Vec::as_slice).collect();
        format!("its datasets are {}", list(&names))
    }

    fn compact(&mut self, _: &Copier) {
        let alone = self.group.values.iter().map(|value| match value {
            Some((number, rows)) => rows.only(self.at).map(|own| Some((*number, own))),
            None => Ok(None),
        });
        if let Ok(values) = alone.collect() {
            let file = self.group.file.clone();
            (self.group, self.at) = (Arc::new(Group { file, values }), 0);
        }
    }
}
