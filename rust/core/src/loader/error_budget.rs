//! Decides when an epoch has lost too many samples.

use super::MaxErrors;
use crate::error::DataError;
use crate::source::Indexed;

/// A share means little until this many samples have been seen.
const ENOUGH_SEEN: u64 = 1000;

#[derive(Default)]
pub struct ErrorBudget {
    seen: u64,
    lost: u64,
    latest: Option<DataError>,
}

fn exceeds(limit: Option<MaxErrors>, lost: u64, share: f64) -> bool {
    match limit {
        Some(MaxErrors::Count(most)) => lost > most,
        Some(MaxErrors::Fraction(most)) => share > most,
        None => lost > 100 && share > 0.1 || lost > 2 && share > 0.5,
    }
}

/// Whether `lost` of `seen` samples are too many, at the end of a pass or on the way.
pub fn exceeds_max_errors(limit: Option<MaxErrors>, lost: u64, seen: u64, is_end: bool) -> bool {
    exceeds(limit, lost, lost as f64 / seen.max(if is_end { 1 } else { ENOUGH_SEEN }) as f64)
}

/// Judges the corruption that indexing found against all of the data, since it is known at once.
pub fn judge_known(limit: Option<MaxErrors>, data: &dyn Indexed) -> Result<(), DataError> {
    let Some(DataError { place, cause }) = data.corruption().last().cloned() else { return Ok(()) };
    let (lost, count, likely) =
        (data.corruption().len() as u64, data.count(), data.likely_losses());
    let is_mostly_gone = limit.is_none() && (count == 0 || lost > 2 && likely > count);
    if !is_mostly_gone && !exceeds(limit, lost, lost as f64 / (count + lost) as f64) {
        return Ok(());
    }
    Err(place.blame(format!(
        "corruption in {lost} places has cost about {likely} samples and left {count}, which is more than \
         max_errors allows; the latest: {cause}"
    )))
}

impl ErrorBudget {
    /// For an epoch that is resumed after `seen` samples, whose losses were judged before.
    pub fn after(seen: u64) -> ErrorBudget {
        ErrorBudget { seen, ..ErrorBudget::default() }
    }

    /// Counts one step, in which `good` samples were decoded. The first `known` losses were found by
    /// indexing, and their share is judged elsewhere. With `needs_good`, an epoch of nothing but
    /// losses is an error whatever the limit.
    pub fn charge(
        &mut self,
        limit: Option<MaxErrors>,
        needs_good: bool,
        good: u64,
        known: usize,
        losses: &[DataError],
        ends_epoch: bool,
    ) -> Result<(), DataError> {
        let losses =
            if matches!(limit, Some(MaxErrors::Count(_))) { losses } else { &losses[known..] };
        self.lost += losses.len() as u64;
        self.seen += good + losses.len() as u64;
        if let Some(latest) = losses.last() {
            self.latest = Some(latest.clone());
        }
        let ErrorBudget { seen, lost, .. } = *self;
        let exceeded = exceeds_max_errors(limit, lost, seen, ends_epoch);
        let excess = match exceeded || limit.is_none() {
            true => "is more than max_errors allows",
            false => "leaves a loop with epochs=None no batch to give",
        };
        match self.latest.take_if(|_| exceeded || needs_good && lost == seen && ends_epoch) {
            Some(DataError { place, cause }) => Err(place.blame(format!(
                "{lost} of the {seen} samples read in this epoch are bad, which {excess}; the \
                 latest: {cause}"
            ))),
            None if ends_epoch => {
                *self = ErrorBudget::default();
                Ok(())
            }
            None => Ok(()),
        }
    }
}
