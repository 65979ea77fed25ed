//! What stays the same for the life of a loader, shared by all its threads.

use std::sync::Arc;

use super::feed::{shuffle_of, steps_of};
use super::pool::Pool;
use super::stats::Work;
use super::{Allocator, Options, Outputs, Ranks, Shuffling};
use crate::dataset::Data;
use crate::plan::Shuffle;
use crate::process::cores;
use crate::{Error, Result};

pub struct Setup {
    pub(super) sources: Vec<Data>,
    /// For each source; they mean nothing for a streamed one.
    pub(super) shuffles: Vec<Shuffle>,
    pub(super) sample_bytes: Vec<u64>,
    pub(super) outputs: Outputs,
    pub(super) options: Options,
    pub(super) ranks: Ranks,
    pub(super) threads: usize,
    /// The most steps in flight.
    pub(super) depth: usize,
    /// One for each output.
    pub(super) pools: Vec<Arc<Pool>>,
    pub(super) work: Work,
}

impl Setup {
    pub fn new(
        data: Data,
        outputs: Outputs,
        options: Options,
        ranks: Ranks,
        allocator: Option<Allocator>,
    ) -> Result<Setup> {
        options.validate()?;
        let (shuffle, sample_bytes) = match &data {
            Data::Indexed(data) => (shuffle_of(&**data, &options), data.sample_bytes()),
            Data::Streamed(_) if options.shuffle == Shuffling::Global => {
                return Err(Error::invalid(
                    "shuffle=\"global\" needs uncompressed files that can seek",
                ));
            }
            Data::Streamed(_) => (Shuffle::None, 0),
        };
        let threads = options.threads.unwrap_or_else(cores);
        // Batches smaller than the thread count would leave threads idle.
        let depth = options.prefetch.max(threads.div_ceil(options.batch_size));
        // The consumer holds one batch while it asks for the next.
        let pools = outputs.fields().map(|_| Pool::new(depth + 2, allocator.clone())).collect();
        let setup = Setup {
            sources: vec![data],
            shuffles: vec![shuffle],
            sample_bytes: vec![sample_bytes],
            outputs,
            options,
            ranks,
            threads,
            depth,
            pools,
            work: Work::default(),
        };
        setup.epoch_steps()?;
        Ok(setup)
    }

    pub(super) fn has_length(&self) -> bool {
        matches!(self.sources[0], Data::Indexed(_))
    }

    /// The steps of a whole epoch, if they can be known.
    pub(super) fn epoch_steps(&self) -> Result<Option<u64>> {
        match &self.sources[0] {
            Data::Indexed(data) => Ok(Some(steps_of(data.count(), self)?.count)),
            Data::Streamed(_) => Ok(None),
        }
    }
}
