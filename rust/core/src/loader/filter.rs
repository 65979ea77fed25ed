//! A stream of the samples that meet a loader's conditions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::Xxh3;

use super::Outputs;
use crate::image::Scratch;
use crate::source::{
    Blocks, Data, Sample, SampleStream, ShardKind, ShardStreams, StreamOptions, Streamed,
};
use crate::{Interrupt, Result};

/// `data` under the conditions of `outputs`. With any, it is streamed, since its length is unknown.
pub fn filtered(data: Data, outputs: &Arc<Outputs>, rejected: &Arc<AtomicU64>) -> Data {
    let data = match data {
        _ if outputs.tests.is_empty() => return data,
        Data::Indexed(data) => Arc::new(Blocks::new(data)),
        Data::Streamed(data) => data,
    };
    Data::Streamed(Arc::new(Filtered {
        data,
        outputs: outputs.clone(),
        rejected: rejected.clone(),
    }))
}

#[derive(Clone)]
struct Filtered {
    data: Arc<dyn Streamed>,
    outputs: Arc<Outputs>,
    rejected: Arc<AtomicU64>,
}

impl Filtered {
    /// A test is made only if those before it pass, so they can guard it.
    fn admits(&self, sample: &dyn Sample, scratch: &mut Scratch) -> Result<bool> {
        let values = self.outputs.values(sample)?;
        for test in &self.outputs.tests {
            if !test.passes(sample, &values, scratch)? {
                self.rejected.fetch_add(1, Relaxed);
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Streamed for Filtered {
    fn shards(&self) -> usize {
        self.data.shards()
    }

    fn is_filtered(&self) -> bool {
        true
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.data.content_hash(interrupt)
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Xxh3::with_seed(self.data.fingerprint());
        self.outputs.tests.iter().for_each(|test| hash.update(&test.description()));
        hash.digest()
    }

    fn shard_kind(&self, shard: usize) -> ShardKind {
        self.data.shard_kind(shard)
    }

    fn shard_version(&self, shard: usize, interrupt: &Interrupt) -> Option<u64> {
        self.data.shard_version(shard, interrupt)
    }

    fn readers(&self, threads: usize) -> usize {
        self.data.readers(threads)
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let (this, streams) = (self.clone(), self.data.open(shards, options));
        Box::new(streams.map(move |samples| {
            let (this, mut scratch) = (this.clone(), Scratch::default());
            let admitted = move |sample: Result<Box<dyn Sample>>| {
                let judge = |sample: Box<dyn Sample>| {
                    Ok(this.admits(&*sample, &mut scratch)?.then_some(sample))
                };
                sample.and_then(judge).transpose()
            };
            Ok(Box::new(samples?.filter_map(admitted)) as SampleStream)
        }))
    }
}
