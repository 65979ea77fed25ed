//! Takes samples from several open shards in turn.

use std::collections::VecDeque;

use super::shard_counts::ShardCounts;
use crate::Result;
use crate::source::{Sample, SampleStream, ShardStreams, or_error};

pub struct Interleaved {
    /// The first has the next turn. They are dropped before `streams`, which waits for their readers.
    open: VecDeque<OpenShard>,
    unopened: std::vec::IntoIter<usize>,
    streams: ShardStreams,
    width: usize,
}

struct OpenShard {
    number: usize,
    samples: SampleStream,
    count: u64,
    has_errors: bool,
}

impl Interleaved {
    /// `streams` opens `shards`, of which `width` are open at once.
    pub fn new(shards: Vec<usize>, streams: ShardStreams, width: usize) -> Self {
        Interleaved { open: VecDeque::new(), unopened: shards.into_iter(), streams, width }
    }

    /// A shard that ends gives its turn to the next unopened one. An error takes no turn.
    pub fn next(&mut self, counts: &mut ShardCounts) -> Result<Option<Box<dyn Sample>>> {
        loop {
            if self.open.len() < self.width
                && self.open.front().is_none_or(|shard| shard.count > 0)
                && let Some(number) = self.unopened.next()
                && let Some(opened) = self.streams.next()
            {
                let samples = or_error(opened);
                self.open.push_front(OpenShard { number, samples, count: 0, has_errors: false });
            }
            let Some(shard) = self.open.front_mut() else { return Ok(None) };
            match shard.samples.next() {
                Some(Ok(sample)) => {
                    shard.count += 1;
                    self.open.rotate_left(1);
                    return Ok(Some(sample));
                }
                Some(Err(error)) => {
                    shard.has_errors = true;
                    return Err(error);
                }
                None => {
                    counts.set(shard.number, shard.count, shard.has_errors);
                    self.open.pop_front();
                }
            }
        }
    }
}
