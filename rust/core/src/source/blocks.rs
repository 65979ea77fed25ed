//! Indexed data as a stream, whose shards are blocks of neighbouring samples.

use std::ops::Range;
use std::sync::Arc;

use super::{
    BlockLayout, Indexed, IndexedRange, SampleStream, ShardKind, ShardStreams, Storage,
    StreamOptions, Streamed,
};
use crate::{Error, Interrupt, Result};

const BLOCK_BYTES: u64 = 1 << 20;
const REMOTE_BLOCKS_AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct Blocks(Arc<dyn Indexed>, Option<Arc<[u64]>>);

impl Blocks {
    pub fn new(data: Arc<dyn Indexed>) -> Blocks {
        match data.block_layout() {
            BlockLayout::Stored(own) if data.count() > 0 => Blocks(data, Some(own.bounds)),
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

    fn fetch(&self, block: usize, options: &StreamOptions) -> Result<SampleStream> {
        let fetched =
            self.0.fetch(&Vec::from_iter(self.ids(block)), &options.names, &options.interrupt);
        let known = self.0.corruption().iter().filter(|_| block == 0).cloned();
        let all = known
            .map(|corruption| Err(Box::new(corruption)))
            .chain(fetched.map_err(not_skippable)?);
        Ok(Box::new(Vec::from_iter(all.map(|sample| sample.map_err(Error::Data))).into_iter()))
    }
}

/// Taken for one bad sample, it would cost a whole block.
pub fn not_skippable(error: Error) -> Error {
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

    fn shard_kind(&self, _: usize) -> ShardKind {
        ShardKind::Block
    }

    fn by_position(&self, block: usize, _: &Interrupt) -> Option<IndexedRange> {
        (block > 0 || self.0.corruption().is_empty()).then(|| (self.0.clone(), self.ids(block)))
    }

    fn readers(&self, threads: usize) -> usize {
        match self.0.storage() {
            Storage::Remote { .. } => threads.max(REMOTE_BLOCKS_AT_ONCE),
            _ => threads,
        }
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let (data, options, blocks) = (self.clone(), options.clone(), shards.to_vec());
        Box::new(blocks.into_iter().map(move |block| data.fetch(block, &options)))
    }
}
