//! Some of an indexed data set's samples, in a given order.

use std::sync::Arc;

use super::{
    BlockLayout, Fetched, Indexed, Names, NumberColumn, Storage, StoredBlocks, WINDOW_BYTES,
    WithBlockCache,
};
use crate::Interrupt;
use crate::format::column::Classes;
use crate::{Error, Result};

/// It has no corruption: what that cost the whole was never on offer.
pub struct Subset {
    whole: Arc<dyn Indexed>,
    /// `None` is all of them.
    ids: Option<Arc<[u64]>>,
}

impl Subset {
    pub fn all(whole: Arc<dyn Indexed>) -> Subset {
        Subset { whole, ids: None }
    }

    fn in_whole(&self, ids: &[u64]) -> Vec<u64> {
        ids.iter().map(|&id| self.ids.as_ref().map_or(id, |own| own[id as usize])).collect()
    }

    pub fn new(whole: Arc<dyn Indexed>, ids: Arc<[u64]>) -> Result<Subset> {
        match ids.iter().find(|&&id| id >= whole.count()) {
            Some(id) => {
                Err(Error::invalid(format!("there is no sample {id} among {}", whole.count())))
            }
            None => Ok(Subset { whole, ids: Some(ids) }),
        }
    }
}

impl Indexed for Subset {
    fn count(&self) -> u64 {
        self.ids.as_ref().map_or(self.whole.count(), |ids| ids.len() as u64)
    }

    fn sample_bytes(&self) -> u64 {
        self.whole.sample_bytes()
    }

    fn fingerprint(&self) -> u64 {
        let whole = self.whole.fingerprint();
        self.ids.as_ref().map_or(whole, |ids| {
            xxhash_rust::xxh3::xxh3_64_with_seed(bytemuck::cast_slice(ids), whole)
        })
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.whole.content_hash(interrupt)
    }

    fn restored(&self) -> &[u64] {
        if self.ids.is_none() { self.whole.restored() } else { &[] }
    }

    fn classes(&self) -> &Classes {
        self.whole.classes()
    }

    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        self.whole.check_fields(fields)
    }

    fn block_layout(&self) -> BlockLayout {
        match (self.whole.block_layout(), &self.ids) {
            (
                BlockLayout::Stored(StoredBlocks { bounds, mean_bytes, chains, is_whole }),
                Some(ids),
            ) => {
                let starts = |bounds: &[u64]| {
                    let block = |id: &u64| bounds.partition_point(|bound| bound <= id);
                    let runs = ids.chunk_by(|a, b| block(a) == block(b));
                    runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len() as u64)))
                        .collect::<Vec<_>>()
                };
                let bounds = [starts(&bounds), vec![ids.len() as u64]].concat().into();
                let chains = chains.map(|chains| starts(&chains).into());
                BlockLayout::Stored(StoredBlocks { bounds, mean_bytes, chains, is_whole })
            }
            (whole, _) => whole,
        }
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        // Reading it in order is a shuffle to the whole.
        let is_sorted = self.ids.as_ref().is_none_or(|ids| ids.is_sorted());
        let window = window.or((!is_sorted).then_some(WINDOW_BYTES));
        let (whole, cache) = self.whole.with_block_cache(window)?;
        Some((Arc::new(Subset { whole, ids: self.ids.clone() }), cache))
    }

    fn storage(&self) -> Storage {
        self.whole.storage()
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        self.whole.bytes_of(&self.in_whole(ids), interrupt)
    }

    fn copy_numbers(
        &self,
        ids: &[u64],
        names: &Names,
        columns: &mut [NumberColumn],
        interrupt: &Interrupt,
    ) -> Result<bool> {
        self.whole.copy_numbers(&self.in_whole(ids), names, columns, interrupt)
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        self.whole.fetch(&self.in_whole(ids), names, interrupt)
    }
}
