//! Indexed data as a stream, whose shards are blocks of neighbouring samples.

use std::ops::Range;
use std::sync::Arc;

use super::{Blocking, Indexed, Names, SampleStream, ShardStreams, Streamed};
use crate::reader::OnDamage;
use crate::{Error, Interrupt, Result};

const BLOCK_BYTES: u64 = 1 << 20;
/// Fetched together, so that their requests are made at once.
const REMOTE_BLOCKS_AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct Blocks(Arc<dyn Indexed>, Option<Arc<[u64]>>);

impl Blocks {
    pub fn new(data: Arc<dyn Indexed>) -> Blocks {
        match data.blocking() {
            Blocking::Stored(own) if data.count() > 0 => Blocks(data, Some(own.bounds)),
            _ => Blocks(data, None),
        }
    }

    fn samples_in_each(&self) -> u64 {
        BLOCK_BYTES.div_ceil(self.0.sample_bytes().max(1))
    }

    fn ids(&self, block: usize) -> Range<u64> {
        if let Some(bounds) = &self.1 {
            return bounds[block]..bounds[block + 1];
        }
        let start = block as u64 * self.samples_in_each();
        start..self.0.count().min(start + self.samples_in_each())
    }

    fn fetch(
        &self,
        blocks: &[usize],
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Vec<Result<SampleStream>>> {
        let ids: Vec<_> = blocks.iter().flat_map(|&block| self.ids(block)).collect();
        // Taken for damage, it would cost one block and leave the others without a stream.
        let mut fetched = self.0.fetch(&ids, names, interrupt).map_err(not_skippable)?.into_iter();
        let stream = |&block: &usize| {
            let known = self.0.damage().iter().filter(|_| block == 0).cloned();
            let samples = fetched.by_ref().take(self.ids(block).count());
            let all = known.map(|damage| Err(Box::new(damage))).chain(samples);
            let all: Vec<_> = all.map(|sample| sample.map_err(Error::Data)).collect();
            Ok(Box::new(all.into_iter()) as SampleStream)
        };
        Ok(blocks.iter().map(stream).collect())
    }
}

fn not_skippable(error: Error) -> Error {
    match error {
        Error::Data(error) => {
            let url = error.place.url.clone().unwrap_or_default();
            Error::Read { url, cause: error.cause, errno: None }
        }
        error => error,
    }
}

impl Streamed for Blocks {
    fn shards(&self) -> usize {
        match &self.1 {
            Some(bounds) => bounds.len() - 1,
            None => (self.0.count().div_ceil(self.samples_in_each()) as usize).max(1),
        }
    }

    fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.0.content_hash(interrupt)
    }

    fn open(
        &self,
        shards: &[usize],
        names: &Names,
        _: OnDamage,
        interrupt: &Interrupt,
    ) -> ShardStreams {
        let (data, names, interrupt) = (self.clone(), names.clone(), interrupt.clone());
        let at_once = self.0.remote_reach().map_or(1, |_| REMOTE_BLOCKS_AT_ONCE);
        let groups: Vec<_> = shards.chunks(at_once).map(<[_]>::to_vec).collect();
        Box::new(groups.into_iter().flat_map(move |blocks| {
            data.fetch(&blocks, &names, &interrupt).unwrap_or_else(|error| vec![Err(error)])
        }))
    }
}
