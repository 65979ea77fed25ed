//! Indexed data sets, end to end.

use std::sync::Arc;

use super::{
    BlockCache, BlockLayout, Fetched, Indexed, Names, Storage, StoredBlocks, Version,
    WithBlockCache, hash_words,
};
use crate::{Interrupt, Result};

/// Like a subset, it has no corruption.
pub struct Concat {
    parts: Vec<Arc<dyn Indexed>>,
    /// The first id of each, and then the count.
    bounds: Vec<u64>,
}

struct Caches(Vec<Arc<dyn BlockCache>>);

impl Concat {
    pub fn new(parts: Vec<Arc<dyn Indexed>>) -> Concat {
        let mut bounds = vec![0];
        parts.iter().for_each(|part| bounds.push(bounds[bounds.len() - 1] + part.count()));
        Concat { parts, bounds }
    }

    /// Each part that has any of `ids`: their places among those, and its own ids for them.
    fn divide(&self, ids: &[u64]) -> impl Iterator<Item = (&dyn Indexed, Vec<usize>, Vec<u64>)> {
        let mut all = std::collections::BTreeMap::<usize, (Vec<_>, Vec<_>)>::new();
        for (place, &id) in ids.iter().enumerate() {
            let part = self.bounds.partition_point(|&bound| bound <= id) - 1;
            all.entry(part).or_default().extend([(place, id - self.bounds[part])]);
        }
        all.into_iter().map(|(part, (places, ids))| (&*self.parts[part], places, ids))
    }

    /// If any part is stored in blocks, the others are cut into blocks of that size.
    fn stored_blocks(&self, layouts: Vec<BlockLayout>, mean_bytes: u64) -> StoredBlocks {
        let is_whole =
            !layouts.iter().any(|own| matches!(own, BlockLayout::Stored(own) if !own.is_whole));
        let is_chained = |layout: &BlockLayout| matches!(layout, BlockLayout::Stored(own) if own.chains.is_some());
        let (mut bounds, mut chains, has_chains) =
            (vec![0], Vec::new(), layouts.iter().any(is_chained));
        for ((part, layout), &first) in self.parts.iter().zip(layouts).zip(&self.bounds) {
            let BlockLayout::Stored(own) = layout else {
                let length = (mean_bytes / part.sample_bytes().max(1)).max(1);
                let ends =
                    (1..=part.count().div_ceil(length)).map(|n| part.count().min(n * length));
                chains.extend((first..first + part.count()).step_by(length as usize));
                bounds.extend(ends.map(|end| first + end));
                continue;
            };
            let starts = own.chains.as_deref().unwrap_or(&own.bounds[..own.bounds.len() - 1]);
            chains.extend(starts.iter().map(|start| first + start));
            bounds.extend(own.bounds[1..].iter().map(|end| first + end));
        }
        StoredBlocks {
            bounds: bounds.into(),
            mean_bytes,
            chains: has_chains.then(|| chains.into()),
            is_whole,
        }
    }
}

impl Indexed for Concat {
    fn count(&self) -> u64 {
        self.bounds[self.parts.len()]
    }

    fn sample_bytes(&self) -> u64 {
        let bytes = self.parts.iter().map(|part| part.sample_bytes().saturating_mul(part.count()));
        bytes.fold(0, u64::saturating_add) / self.count().max(1)
    }

    fn fingerprint(&self) -> u64 {
        hash_words(&Vec::from_iter(self.parts.iter().map(|part| part.fingerprint())))
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        self.parts
            .iter()
            .map(|part| part.version(interrupt))
            .collect::<Result<_>>()
            .map(super::versions::joined)
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        let hashes = self.parts.iter().map(|part| part.content_hash(interrupt));
        Ok(hash_words(&hashes.collect::<Result<Vec<_>>>()?))
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        let mut all = vec![0];
        for (part, first) in self.parts.iter().zip(&self.bounds) {
            all.extend(part.file_bounds()?.iter().map(|bound| first + bound));
        }
        Some(all)
    }

    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        // A field that one part lacks may have a default for that very reason.
        let mut checks = self.parts.iter().map(|part| part.check_fields(fields));
        let first = checks.next().unwrap_or(Ok(()));
        first.or_else(|error| checks.find(Result::is_ok).unwrap_or(Err(error)))
    }

    fn block_layout(&self) -> BlockLayout {
        let layouts = Vec::from_iter(self.parts.iter().map(|part| part.block_layout()));
        let block_bytes = layouts.iter().filter_map(|layout| match layout {
            BlockLayout::Stored(blocks) => Some(blocks.mean_bytes),
            _ => None,
        });
        match block_bytes.max() {
            Some(bytes) => BlockLayout::Stored(self.stored_blocks(layouts, bytes)),
            None if layouts.iter().all(|own| matches!(own, BlockLayout::None)) => BlockLayout::None,
            None => BlockLayout::Even,
        }
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        let mut caches = Vec::new();
        let parts = self.parts.iter().map(|part| {
            let share = part.count() as f64 / self.count().max(1) as f64;
            let window = window.map(|bytes| (bytes as f64 * share) as u64);
            let (own, cache) = part.with_block_cache(window).unzip();
            caches.extend(cache);
            own.unwrap_or_else(|| part.clone())
        });
        let whole = Concat::new(parts.collect());
        (!caches.is_empty()).then(|| (Arc::new(whole) as _, Arc::new(Caches(caches)) as _))
    }

    /// That of the part which is slowest to read.
    fn storage(&self) -> Storage {
        let all = self.parts.iter().map(|part| part.storage());
        let slowest = all.max_by_key(|storage| match *storage {
            Storage::Cached => (0, 0),
            Storage::Local { reach } => (1, reach),
            Storage::Remote { reach } => (2, reach),
        });
        slowest.unwrap_or(Storage::Cached)
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        self.divide(ids).map(|(part, _, ids)| part.bytes_of(&ids, interrupt)).sum()
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let mut samples = Vec::with_capacity(ids.len());
        for (part, places, ids) in self.divide(ids) {
            samples.extend(places.into_iter().zip(part.fetch(&ids, names, interrupt)?));
        }
        samples.sort_by_key(|&(place, _)| place);
        Ok(samples.into_iter().map(|(_, sample)| sample).collect())
    }
}

impl BlockCache for Caches {
    fn blocks_decoded(&self) -> u64 {
        self.0.iter().map(|cache| cache.blocks_decoded()).sum()
    }

    fn keep_blocks(&self) {
        self.0.iter().for_each(|cache| cache.keep_blocks());
    }

    fn clear(&self) {
        self.0.iter().for_each(|cache| cache.clear());
    }
}
