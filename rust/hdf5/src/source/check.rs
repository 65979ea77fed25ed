//! Decodes every stored chunk of a dataset, to find those that are corrupt.

use shardline_core::Result;
use shardline_core::error::DataError;
use shardline_core::runtime::scheduler::in_parallel;

use super::array::Located;
use super::{Array, Reading};
use crate::format::filters::Scratch;

/// Chunks that begin in one such stretch of a file are read together.
const READ_BYTES: u64 = 4 << 20;

impl Array {
    /// Those without filters have nothing that could be checked.
    pub fn corrupt_chunks(&self, how: &Reading) -> Result<Vec<DataError>> {
        let stored = self.grid.stored().iter().filter(|_| !self.grid.pipeline.filters.is_empty());
        let mut chunks = Vec::from_iter(stored.filter_map(|chunk| self.locate(chunk.number)));
        let place = |own: &Located| (own.store.url.clone(), own.range.start / READ_BYTES);
        chunks.sort_by_key(|own| (place(own), own.range.start));
        let reads = Vec::from_iter(chunks.chunk_by(|a, b| place(a) == place(b)));
        let found = in_parallel(reads.len(), how.threads, how.interrupt, |n, interrupt| {
            let (start, end) = (reads[n][0].range.start, reads[n].iter().map(|own| own.range.end));
            let bytes = reads[n][0].store.read(start..end.max().unwrap_or(start), interrupt)?;
            let (mut scratch, mut faults) = (Scratch::default(), Vec::new());
            for chunk @ Located { range, .. } in reads[n] {
                let own = &bytes[(range.start - start) as usize..(range.end - start) as usize];
                faults.extend(self.decode(chunk, own, &mut scratch, how.cache)?.err());
            }
            Ok(faults)
        })?;
        Ok(found.concat())
    }
}
