//! Decides when an epoch, or a whole transform, has lost too many samples.

use std::collections::HashSet;
use std::sync::Arc;

use super::MaxErrors;
use crate::error::{DataError, Place};
use crate::source::Indexed;
use crate::wording::MAX_ERRORS;

/// A share means little until this many samples have been seen.
const ENOUGH_SEEN: u64 = 1000;

#[derive(Default)]
pub struct ErrorBudget {
    seen: u64,
    lost: u64,
    /// Where losses lay, and how many more lay in one of those places, as a page's rows do.
    places: HashSet<(Arc<str>, u64)>,
    repeats: u64,
    latest: Option<DataError>,
    is_export: bool,
}

fn exceeds(limit: Option<MaxErrors>, lost: u64, share: f64) -> bool {
    match limit {
        Some(MaxErrors::Count(most)) => lost > most,
        Some(MaxErrors::Fraction(most)) => share > most,
        None => lost > 100 && share > 0.1 || lost > 2 && share > 0.5,
    }
}

/// Judges the corruption that indexing found against all of the data, since it is known at once.
pub fn judge_known(limit: Option<MaxErrors>, data: &dyn Indexed) -> Result<(), DataError> {
    let Some(DataError { place, cause, .. }) = data.corruption().last().cloned() else {
        return Ok(());
    };
    let (lost, count, likely) =
        (data.corruption().len() as u64, data.count(), data.likely_losses());
    let is_mostly_gone = limit.is_none() && (count == 0 || lost > 2 && likely > count);
    if !is_mostly_gone && !exceeds(limit, lost, lost as f64 / (count + lost) as f64) {
        return Ok(());
    }
    Err(place.blame(format!(
        "corruption in {lost} places has cost about {likely} samples and left {count}, which is more than \
         {MAX_ERRORS} allows; the latest: {cause}"
    )))
}

impl ErrorBudget {
    /// For an epoch that is resumed after `seen` samples, whose losses were judged before.
    pub fn after(seen: u64) -> ErrorBudget {
        ErrorBudget { seen, ..ErrorBudget::default() }
    }

    /// For a transform. Its earlier runs count too, so that a second try cannot pass what the first refused.
    pub fn of_export(good: u64, lost: u64) -> ErrorBudget {
        let latest = (lost > 0).then(|| Place::default().blame("one that an earlier run skipped"));
        ErrorBudget { seen: good + lost, lost, latest, is_export: true, ..ErrorBudget::default() }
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
        let places = losses.iter().filter_map(|loss| loss.place.url.clone().zip(loss.place.offset));
        self.repeats += places.filter(|place| !self.places.insert(place.clone())).count() as u64;
        let ErrorBudget { seen, lost, repeats, .. } = *self;
        // One corrupt page at the start says little about the rest.
        let share = match ends_epoch {
            true => lost as f64 / seen.max(1) as f64,
            false => (lost - repeats) as f64 / (seen - repeats).max(ENOUGH_SEEN) as f64,
        };
        let exceeded = exceeds(limit, lost, share);
        let scope = if self.is_export { "" } else { " in this epoch" };
        let excess = match exceeded || limit.is_none() {
            true => &format!("is more than {MAX_ERRORS} allows"),
            false => "leaves a loop with epochs=None no batch to give",
        };
        match self.latest.take_if(|_| exceeded || needs_good && lost == seen && ends_epoch) {
            Some(DataError { place, cause, .. }) => Err(place.blame(format!(
                "{lost} of the {seen} samples read{scope} are bad, which {excess}; the \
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
