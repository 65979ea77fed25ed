//! Decides when an epoch has lost too many samples.

use super::MaxErrors;
use crate::error::DataError;

/// A share means little until this many samples have been seen.
const ENOUGH_SEEN: u64 = 1000;

#[derive(Default)]
pub struct Budget {
    seen: u64,
    lost: u64,
    latest: Option<DataError>,
}

impl Budget {
    /// For an epoch that is resumed after `seen` samples, whose losses were judged before.
    pub fn after(seen: u64) -> Budget {
        Budget { seen, ..Budget::default() }
    }

    /// Counts one step, in which `good` samples were decoded.
    pub fn charge(
        &mut self,
        limit: Option<MaxErrors>,
        good: u64,
        losses: &[DataError],
        ends_epoch: bool,
    ) -> Result<(), DataError> {
        self.lost += losses.len() as u64;
        self.seen += good + losses.len() as u64;
        if let Some(latest) = losses.last() {
            self.latest = Some(latest.clone());
        }
        let Budget { seen, lost, .. } = *self;
        let share =
            lost as f64 / if ends_epoch { seen.max(1) } else { seen.max(ENOUGH_SEEN) } as f64;
        let exceeded = match limit {
            Some(MaxErrors::Count(most)) => lost > most,
            Some(MaxErrors::Fraction(most)) => share > most,
            None => {
                lost > 100 && share > 0.1 || lost > 2 && share > 0.5 || lost == seen && ends_epoch
            }
        };
        match self.latest.take_if(|_| exceeded) {
            Some(DataError { place, cause }) => Err(place.blame(format!(
                "{lost} of the {seen} samples read in this epoch are bad, which is more than \
                 max_errors allows; the latest: {cause}"
            ))),
            None if ends_epoch => {
                *self = Budget::default();
                Ok(())
            }
            None => Ok(()),
        }
    }
}
