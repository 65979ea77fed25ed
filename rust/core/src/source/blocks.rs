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
const REMOTE_BYTES_AT_ONCE: u64 = 256 << 20;

#[derive(Clone)]
pub struct Blocks {
    data: Arc<dyn Indexed>,
    /// The first id of each block, and then the count. Data without samples has one empty block.
    bounds: Arc<[u64]>,
    /// The mean size of a block, if it can only be read whole.
    pub whole_bytes: Option<u64>,
}

impl Blocks {
    pub fn new(data: Arc<dyn Indexed>) -> Blocks {
        let count = data.count();
        let layout = data.block_layout();
        let whole_bytes = match &layout {
            BlockLayout::Stored(own) if own.is_whole => Some(own.mean_bytes.max(1)),
            _ => None,
        };
        let bounds = match layout {
            BlockLayout::Stored(own) if count > 0 => own.bounds,
            _ => {
                let samples_in_each = BLOCK_BYTES.div_ceil(data.sample_bytes().max(1));
                (0..count.max(1)).step_by(samples_in_each as usize).chain([count]).collect()
            }
        };
        Blocks { data, bounds, whole_bytes }
    }

    pub(super) fn ids(&self, block: usize) -> Range<u64> {
        self.bounds[block]..self.bounds[block + 1]
    }

    fn fetch(&self, block: usize, options: &StreamOptions) -> Result<SampleStream> {
        let fetched =
            self.data.fetch(&Vec::from_iter(self.ids(block)), &options.names, &options.interrupt);
        let known = self.data.corruption().iter().filter(|_| block == 0).cloned();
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
        self.bounds.len() - 1
    }

    fn fingerprint(&self) -> u64 {
        self.data.fingerprint()
    }

    fn content_hash(&self, _: usize, interrupt: &Interrupt) -> Result<u64> {
        self.data.content_hash(interrupt)
    }

    fn shard_kind(&self, _: usize) -> ShardKind {
        ShardKind::Block
    }

    fn by_position(&self, block: usize, _: &Interrupt) -> Option<IndexedRange> {
        let is_valid = block > 0 || self.data.corruption().is_empty();
        is_valid.then(|| (self.data.clone(), self.ids(block)))
    }

    fn readers(&self, threads: usize) -> usize {
        match self.data.storage() {
            Storage::Remote { .. } => {
                let fitting = REMOTE_BYTES_AT_ONCE / self.whole_bytes.unwrap_or(BLOCK_BYTES);
                threads.max(REMOTE_BLOCKS_AT_ONCE.min(fitting as usize))
            }
            _ => threads,
        }
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let (data, options, blocks) = (self.clone(), options.clone(), shards.to_vec());
        Box::new(blocks.into_iter().map(move |block| data.fetch(block, &options)))
    }
}
