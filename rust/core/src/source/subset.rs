//! Some of an indexed data set's samples, in a given order.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::{
    BlockLayout, Fetched, Indexed, Names, NumberColumn, Storage, StoredBlocks, Version,
    WINDOW_BYTES, WithBlockCache,
};
use crate::Interrupt;
use crate::format::column::Classes;
use crate::strided::Strided;
use crate::{Error, Result};

/// The numbers of samples, each in four bytes if all fit.
pub enum Ids {
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
}

impl Ids {
    pub fn new(ids: impl Iterator<Item = u64> + Clone) -> Ids {
        let (count, most) = ids.clone().fold((0, 0), |(count, most), id| (count + 1, id.max(most)));
        fn sized<T>(count: usize, items: impl Iterator<Item = T>) -> Vec<T> {
            let mut all = Vec::with_capacity(count);
            all.extend(items);
            all
        }
        match u32::try_from(most) {
            Ok(_) => Ids::Narrow(sized(count, ids.map(|id| id as u32))),
            Err(_) => Ids::Wide(sized(count, ids)),
        }
    }

    pub fn count(&self) -> u64 {
        match self {
            Ids::Narrow(ids) => ids.len() as u64,
            Ids::Wide(ids) => ids.len() as u64,
        }
    }

    #[inline]
    pub fn get(&self, place: u64) -> u64 {
        match self {
            Ids::Narrow(ids) => ids[place as usize].into(),
            Ids::Wide(ids) => ids[place as usize],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        (0..self.count()).map(|place| self.get(place))
    }

    /// The places of those that do not lie between the same two `bounds` as the one before.
    fn starts(&self, bounds: &[u64]) -> Vec<u64> {
        let mut last = None;
        let block = |id| Some(bounds.partition_point(|&bound| bound <= id));
        let begins = |own: Option<usize>| std::mem::replace(&mut last, own) != own;
        let places = (0..).zip(self.iter().map(block).map(begins));
        Vec::from_iter(places.filter_map(|(place, begins)| begins.then_some(place)))
    }

    /// That of eight bytes for each, however they are held, since saved states have it.
    fn hash(&self, seed: u64) -> u64 {
        const AT_ONCE: u64 = 4096;
        let mut hash = Xxh3::with_seed(seed);
        for start in (0..self.count()).step_by(AT_ONCE as usize) {
            let places = start..self.count().min(start + AT_ONCE);
            hash.update(bytemuck::cast_slice(&Vec::from_iter(places.map(|at| self.get(at)))));
        }
        hash.digest()
    }
}

/// It has no corruption: what that cost the whole was never on offer.
pub struct Subset {
    whole: Arc<dyn Indexed>,
    /// `None` is all of them.
    ids: Option<Arc<Ids>>,
}

impl Subset {
    pub fn all(whole: Arc<dyn Indexed>) -> Subset {
        Subset { whole, ids: None }
    }

    fn in_whole(&self, ids: &[u64]) -> Vec<u64> {
        ids.iter().map(|&id| self.ids.as_ref().map_or(id, |own| own.get(id))).collect()
    }

    pub fn new(whole: Arc<dyn Indexed>, ids: Arc<Ids>) -> Result<Subset> {
        let count = whole.count();
        if let Some(id) = ids.iter().find(|&id| id >= count) {
            return Err(Error::invalid(format!("there is no sample {id} among {count}")));
        }
        Ok(Subset { whole, ids: Some(ids) })
    }
}

impl Indexed for Subset {
    fn count(&self) -> u64 {
        self.ids.as_ref().map_or(self.whole.count(), |ids| ids.count())
    }

    fn sample_bytes(&self) -> u64 {
        self.whole.sample_bytes()
    }

    fn fingerprint(&self) -> u64 {
        let whole = self.whole.fingerprint();
        self.ids.as_ref().map_or(whole, |ids| ids.hash(whole))
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        self.whole.version(interrupt)
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.whole.content_hash(interrupt)
    }

    fn restored(&self) -> &[u64] {
        if self.ids.is_none() { self.whole.restored() } else { &[] }
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        let whole = self.whole.file_bounds()?;
        Some(
            self.ids
                .as_ref()
                .map_or(whole.clone(), |ids| [ids.starts(&whole), vec![ids.count()]].concat()),
        )
    }

    fn array(&self, name: &[u8]) -> Option<Strided> {
        let (whole, Some(ids)) = (self.whole.array(name)?, &self.ids) else {
            return self.whole.array(name);
        };
        let first = ids.iter().next()?;
        let step = ids.iter().nth(1).map_or(1, |second| second as i64 - first as i64);
        let is_even = ids.iter().zip(0..).all(|(id, n)| id as i64 - first as i64 == n * step);
        is_even.then(|| whole.slice(first, step, ids.count()))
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
                let bounds = [ids.starts(&bounds), vec![ids.count()]].concat().into();
                let chains = chains.map(|chains| ids.starts(&chains).into());
                BlockLayout::Stored(StoredBlocks { bounds, mean_bytes, chains, is_whole })
            }
            (whole, _) => whole,
        }
    }

    fn with_block_cache(&self, window: Option<u64>) -> Option<WithBlockCache> {
        // Reading it in order is a shuffle to the whole.
        let is_sorted = self.ids.as_ref().is_none_or(|ids| ids.iter().is_sorted());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_hash_as_their_eight_bytes_would() {
        for (count, first) in [(0, 0), (3, 0), (31, 0), (9000, 0), (9000, u64::from(u32::MAX) - 9)]
        {
            let plain = Vec::from_iter(first..first + count);
            let ids = Ids::new(plain.iter().copied());
            assert_eq!(Vec::from_iter(ids.iter()), plain);
            let bytes = bytemuck::cast_slice(&plain);
            assert_eq!(ids.hash(7), xxhash_rust::xxh3::xxh3_64_with_seed(bytes, 7));
        }
    }
}
