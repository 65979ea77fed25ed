//! Cuts the lanes of a pass into the same number of batches for every rank.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{length, share};
use crate::{Error, Result};

/// What becomes of the samples that do not fill a last batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Last {
    Short,
    Drop,
    Pad,
    /// As `Short`, but ranks need not have the same number of batches.
    Uneven,
}

#[derive(Clone, Copy, Debug)]
pub struct Steps {
    pub count: u64,
    samples: u64,
    lanes: u64,
    batch: u64,
    last: Last,
}

impl Steps {
    pub fn new(samples: u64, lanes: u64, batch: u64, last: Last) -> Result<Steps> {
        let count = match last {
            Last::Drop => samples / lanes / batch,
            _ => samples.div_ceil(lanes).div_ceil(batch),
        };
        if last == Last::Short && samples / lanes < count {
            return Err(Error::invalid(format!(
                "{samples} samples cannot give {lanes} ranks the same number of batches of up to \
                 {batch} with none empty; pass last=\"pad\" or last=\"drop\""
            )));
        }
        Ok(Steps { count, samples, lanes, batch, last })
    }

    pub fn count_of(&self, lane: u64) -> u64 {
        match self.last {
            Last::Uneven => length(&share(self.samples, self.lanes, lane)).div_ceil(self.batch),
            _ => self.count,
        }
    }

    /// The indices within `lane` that make `step`.
    pub fn range(&self, lane: u64, step: u64) -> Range<u64> {
        self.start(lane, step)..self.start(lane, step + 1)
    }

    /// The samples that all lanes together have taken before `step`.
    pub fn taken(&self, step: u64) -> u64 {
        let long = self.samples % self.lanes;
        long * self.start(0, step) + (self.lanes - long) * self.start(self.lanes - 1, step)
    }

    fn start(&self, lane: u64, step: u64) -> u64 {
        // A lane that is one sample shorter saves one for its last batch.
        let saved = if self.last == Last::Short { self.count - step } else { 0 };
        (step * self.batch).min(length(&share(self.samples, self.lanes, lane)) - saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_batch_is_empty_and_every_stop_is_an_even_cut() {
        for (samples, lanes, batch) in (0..60 * 6 * 6).map(|n| (n / 36, 1 + n / 6 % 6, 1 + n % 6)) {
            let Ok(steps) = Steps::new(samples, lanes, batch, Last::Short) else {
                assert!(samples < lanes || batch == 1 && samples % lanes != 0);
                continue;
            };
            for (step, lane) in (0..steps.count * lanes).map(|n| (n / lanes, n % lanes)) {
                let range = steps.range(lane, step);
                assert!((1..=batch).contains(&length(&range)));
                assert_eq!(range.start, length(&share(steps.taken(step), lanes, lane)));
            }
            assert_eq!(steps.taken(steps.count), samples);
        }
    }
}
