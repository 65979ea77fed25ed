//! Indexed data in which one column names files, and stands for their bytes.

mod column;
mod sample;

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use column::PathColumn;

use super::{
    BlockLayout, Fetched, Indexed, Names, Storage, StoredBlocks, WithBlockCache, hash_words,
    not_skippable,
};
use crate::error::{DataError, Quoted};
use crate::format::column::Column;
use crate::storage::remote::Unreadable;
use crate::storage::{Location, Root, whole_files};
use crate::{Error, Interrupt, Result};
use sample::{File, WithFile};

const PROBED_FILES: usize = 16;
/// So many rows are searched for a column that the first probes lack.
const SEARCHED_ROWS: usize = 4096;
/// About a photo, for data of which no probed file exists.
const GUESSED_BYTES: u64 = 128 << 10;

#[derive(Clone)]
pub struct WithFiles {
    rows: Arc<dyn Indexed>,
    column: Arc<PathColumn>,
    root: Arc<Root>,
    file_bytes: u64,
}

impl WithFiles {
    /// `file_bytes` is that of an earlier one over the same data, which spares the probes.
    pub fn new(
        rows: Arc<dyn Indexed>,
        column: PathColumn,
        root: Root,
        file_bytes: Option<u64>,
        interrupt: &Interrupt,
    ) -> Result<WithFiles> {
        let data = WithFiles { rows, column: column.into(), root: root.into(), file_bytes: 0 };
        let file_bytes = file_bytes.map_or_else(|| data.probe(interrupt), Ok)?;
        Ok(WithFiles { file_bytes, ..data })
    }

    /// About the size of a file.
    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    /// The mean of some sizes as a power of two, so that repairing one file seldom changes it.
    fn probe(&self, interrupt: &Interrupt) -> Result<u64> {
        let paths = self.some_paths(interrupt)?;
        let mut files = Vec::new();
        for path in paths.iter().step_by(paths.len().div_ceil(PROBED_FILES).max(1)) {
            files.extend(self.root.find(path)?);
        }
        let sizes = whole_files::sizes(files.iter(), interrupt)?;
        let sum = sizes.iter().fold(0u64, |sum, &size| sum.saturating_add(size));
        let mean = sum.checked_div(sizes.len() as u64).unwrap_or(GUESSED_BYTES);
        Ok(mean.min(1 << 32).next_power_of_two())
    }

    /// Paths from all over the data. Fails if the column is nowhere, which a default would hide.
    fn some_paths(&self, interrupt: &Interrupt) -> Result<Vec<Vec<u8>>> {
        let names = Names::new(vec![self.column.name.clone()]);
        let request = self.column.request(&names).expect("it has the column's name");
        let (count, mut is_present, mut absence) = (self.count(), false, None);
        let mut paths = Vec::new();
        for probes in [PROBED_FILES, SEARCHED_ROWS] {
            let stride = count.div_ceil(probes as u64).max(1);
            let ids = Vec::from_iter((0..count).step_by(stride as usize));
            // Corrupt rows are left for the loader to report.
            for row in self.rows.fetch(&ids, &request.names, interrupt)?.into_iter().flatten() {
                let Ok(cell) = self.column.cell(&*row, &request) else { continue };
                is_present |= cell.is_present || row.names().contains(&self.column.name);
                absence.get_or_insert_with(|| self.column.not_found(&*row));
                paths.extend(cell.path.into_iter().flatten());
            }
            if !paths.is_empty() {
                break;
            }
        }
        absence.filter(|_| !is_present).map_or(Ok(paths), |cause| Err(Error::invalid(cause)))
    }

    fn locate(&self, path: Option<Vec<u8>>) -> Result<Result<Option<Location>, String>> {
        let Some(path) = path else { return Ok(Ok(None)) };
        Ok(self.root.find(&path)?.map(Some).map_err(|refusal| {
            format!("the path {} {refusal} (root is {})", Quoted(&path), self.root.shown())
        }))
    }
}

impl Indexed for WithFiles {
    fn count(&self) -> u64 {
        self.rows.count()
    }

    fn sample_bytes(&self) -> u64 {
        self.rows.sample_bytes() + self.file_bytes
    }

    fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(&self.column.name, self.rows.fingerprint())
    }

    /// The order can depend on the size of a sample, so a saved state holds for one size only.
    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        Ok(hash_words(&[self.rows.content_hash(interrupt)?, self.file_bytes]))
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        self.rows.file_bounds()
    }

    fn corruption(&self) -> &[DataError] {
        self.rows.corruption()
    }

    fn likely_losses(&self) -> u64 {
        self.rows.likely_losses()
    }

    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        let fields = Vec::from_iter(fields.iter().map(|field| self.column.stored_names(field)));
        self.rows.check_fields(&Vec::from_iter(fields.iter().map(Vec::as_slice)))
    }

    /// A window over rows that are cheap to fetch would only keep a sorted table's classes apart.
    fn block_layout(&self) -> BlockLayout {
        match (self.rows.block_layout(), self.rows.storage()) {
            (BlockLayout::Even, Storage::Cached | Storage::Local { .. }) => BlockLayout::None,
            (BlockLayout::Stored(blocks), _) => {
                BlockLayout::Stored(StoredBlocks { is_whole: false, ..blocks })
            }
            (layout, _) => layout,
        }
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        let (rows, cache) = self.rows.with_block_cache(window)?;
        Some((Arc::new(WithFiles { rows, ..self.clone() }), cache))
    }

    fn storage(&self) -> Storage {
        match (self.rows.storage(), &*self.root) {
            (remote @ Storage::Remote { .. }, _) => remote,
            // The files of one fetch come concurrently, so neighbours share a thread at no cost.
            (_, Root::Remote(_)) => Storage::Remote { reach: 1 },
            (_, Root::Local(_)) => Storage::Local { reach: 0 },
        }
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        Ok(self.rows.bytes_of(ids, interrupt)? + self.file_bytes * ids.len() as u64)
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let Some(request) = self.column.request(names).map(Arc::new) else {
            return self.rows.fetch(ids, names, interrupt);
        };
        let mut rows = Vec::with_capacity(ids.len());
        for row in self.rows.fetch(ids, &request.names, interrupt)? {
            interrupt.check()?;
            rows.push(match row.and_then(|row| Ok((self.column.cell(&*row, &request)?, row))) {
                Ok((cell, row)) => {
                    let location =
                        cell.path.map_or_else(|cause| Ok(Err(cause)), |path| self.locate(path))?;
                    Ok((row, cell.numbers, cell.is_struct, location))
                }
                Err(error) => Err(error),
            });
        }
        let files =
            rows.iter().flatten().filter_map(|(.., location)| location.as_ref().ok()?.as_ref());
        let mut contents = whole_files::read(files, names.keep.max_bytes(), interrupt)
            .map_err(not_skippable)?
            .into_iter();
        let mut read = |location: Location| {
            let url = location.shown();
            match contents.next().expect("each was read") {
                Ok(bytes) => Ok(File { url, bytes }),
                Err(Unreadable::Missing(_)) => Err(format!("{url} is missing")),
                Err(Unreadable::TooLarge(size)) => {
                    Err(format!("{url}: {}", whole_files::too_large(size)))
                }
            }
        };
        let samples = rows.into_iter().map(|row| {
            let (row, numbers, is_struct, location) = row?;
            let file = location.and_then(|location| location.map(&mut read).transpose());
            let (column, request) = (self.column.clone(), request.clone());
            let own = file.as_ref().ok().and_then(Option::as_ref).filter(|_| is_struct);
            let as_struct = own.map(|file| Column::of_file(file.bytes.clone()));
            Ok(Box::new(WithFile { row, column, request, numbers, file, as_struct }) as _)
        });
        Ok(samples.collect())
    }
}
