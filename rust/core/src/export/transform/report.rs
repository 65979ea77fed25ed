//! What a run has done, and whether it has lost too much.

use std::sync::Arc;

use super::options::TransformOptions;
use super::rewrite::Outcome;
use crate::error::{DataError, Notice, Place};
use crate::export::notes::Origin;
use crate::export::writer::Finished;
use crate::loader::ErrorBudget;
use crate::progress_bar::ProgressBar;
use crate::runtime::scheduler::in_parallel;
use crate::storage::Location;
use crate::{Error, Interrupt, Result};

pub type Warn<'a> = &'a mut dyn FnMut(Notice) -> Result<()>;

#[derive(Default)]
pub struct Report {
    pub samples: u64,
    /// Those that a condition or the caller's function left out.
    pub filtered: u64,
    /// Those whose key was taken.
    pub renamed: u64,
    pub skipped: Vec<DataError>,
    pub written: Finished,
    pub kept: Vec<Arc<str>>,
    /// For a part of a job: tells of a name that none of its samples has had.
    pub typo: Option<String>,
    /// The good and the bad samples of other runs or parts.
    pub(super) earlier: (u64, u64),
}

impl Report {
    /// Takes in shards that an earlier run has finished.
    pub(super) fn keep(
        &mut self,
        shards: &[(Location, Origin)],
        indexes: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        for (location, origin) in shards {
            self.earlier.0 += origin.samples + origin.filtered;
            self.earlier.1 += origin.skipped;
            self.kept.push(location.shown());
        }
        let adopt = |n: usize, interrupt: &Interrupt| {
            Finished::adopt(&shards[n].0, shards[n].1.xxh128, interrupt)
        };
        let adopted = in_parallel(if indexes { shards.len() } else { 0 }, 32, interrupt, adopt)?;
        adopted.into_iter().for_each(|own| self.written.extend(own));
        Ok(())
    }
}

/// Keeps the report, and applies `on_error` and `max_errors`.
pub struct Tally<'a, 'w> {
    options: &'a TransformOptions,
    pub report: Report,
    pub bar: Option<ProgressBar>,
    warn: Warn<'w>,
    budget: ErrorBudget,
    /// The good samples of which that knows.
    charged: u64,
    /// The first so many losses were found by planning, and count only against the whole.
    known: usize,
    /// Whether the open shard has had a good sample, and its latest loss.
    has_good: bool,
    latest_loss: Option<DataError>,
}

impl<'a, 'w> Tally<'a, 'w> {
    pub fn new(options: &'a TransformOptions, report: Report, warn: Warn<'w>) -> Self {
        let budget = ErrorBudget::of_export(report.earlier.0, report.earlier.1);
        let (bar, charged, known, has_good, latest_loss) = Default::default();
        Tally { options, report, bar, warn, budget, charged, known, has_good, latest_loss }
    }

    /// What planning has left out, beside `count` samples to write.
    pub fn begin(&mut self, count: u64, filtered: u64, losses: &[DataError]) -> Result<()> {
        losses.iter().try_for_each(|loss| self.note(loss.clone()))?;
        (self.known, self.report.filtered) = (losses.len(), filtered);
        if count + filtered == 0 && !losses.is_empty() {
            return Err(nothing_readable());
        }
        let mut whole = ErrorBudget::of_export(count + filtered, 0);
        Ok(whole.charge(self.options.max_errors, false, 0, 0, losses, true)?)
    }

    /// Forgets what was written since [`Tally::begin`]. `report` has the shards that are kept.
    pub fn start_over(&mut self, report: Report) {
        self.budget = ErrorBudget::of_export(report.earlier.0, report.earlier.1);
        let Report { filtered, skipped, .. } = std::mem::take(&mut self.report);
        (self.report, self.charged) = (Report { filtered, skipped, ..report }, 0);
    }

    /// For a sample that will come again: only `max_errors` sees it.
    pub fn count_on_trial(&mut self, outcome: Outcome) -> Result<()> {
        match outcome {
            Outcome::Lost(loss) => self.charge(&[*loss], false),
            _ => {
                self.report.samples += 1;
                Ok(())
            }
        }
    }

    pub fn count_good(&mut self, is_written: bool, origin: &mut Origin) {
        let counts = match is_written {
            true => [&mut self.report.samples, &mut origin.samples],
            false => [&mut self.report.filtered, &mut origin.filtered],
        };
        counts.into_iter().for_each(|count| *count += 1);
        self.has_good = true;
    }

    pub fn count_loss(&mut self, loss: DataError, origin: &mut Origin) -> Result<()> {
        self.note(loss.clone())?;
        origin.skipped += 1;
        self.charge(std::slice::from_ref(&loss), false)?;
        self.latest_loss = Some(loss);
        Ok(())
    }

    fn note(&mut self, loss: DataError) -> Result<()> {
        if self.options.raises() {
            return Err(loss.skippable_beside(self.report.samples + self.report.filtered > 0));
        }
        self.report.skipped.push(loss.clone());
        ProgressBar::above(self.bar.as_ref(), || (self.warn)(Notice::Loss(loss)))
    }

    fn charge(&mut self, losses: &[DataError], is_end: bool) -> Result<()> {
        let good = self.report.samples + self.report.filtered;
        let good = good - std::mem::replace(&mut self.charged, good);
        Ok(self.budget.charge(self.options.max_errors, false, good, 0, losses, is_end)?)
    }

    /// A shard of nothing but losses must not pass for finished work.
    pub fn check_shard(&mut self) -> Result<()> {
        let has_good = std::mem::take(&mut self.has_good);
        let Some(DataError { place, cause, .. }) = self.latest_loss.take().filter(|_| !has_good)
        else {
            return Ok(());
        };
        Err(place
            .blame(format!(
                "every sample for this shard is bad, so it is not written; leave its source out, or correct the fields. The latest: {cause}"
            ))
            .into())
    }

    /// Likewise for all the shards of a plan, of which one may have nothing but losses by chance.
    pub fn check_any_good(&mut self) -> Result<()> {
        let Report { samples, filtered, earlier, .. } = self.report;
        match self.latest_loss.take() {
            _ if samples + filtered + earlier.0 > 0 => Ok(()),
            Some(DataError { place, cause, .. }) => {
                Err(place.blame(format!("every sample is bad; the latest: {cause}")).into())
            }
            None if earlier.1 > 0 => Err(Place::default().blame("every sample is bad").into()),
            None => Ok(()),
        }
    }

    /// Begins the count of another shard, after a source that gave none.
    pub fn forget_shard(&mut self) {
        (self.has_good, self.latest_loss) = (false, None);
    }

    /// Comes before the last shard is committed. `typo` tells of a name that no sample has had.
    pub fn check_whole(&mut self, typo: Option<String>) -> Result<()> {
        // With no good sample at all, other errors say more.
        let Report { samples, filtered, earlier, .. } = self.report;
        if self.options.is_part || samples + filtered + earlier.0 == 0 {
            self.report.typo = typo;
            return Ok(());
        }
        let known = self.report.skipped[..self.known].to_vec();
        self.charge(&known, true)?;
        typo.filter(|_| samples + filtered > 0)
            .map_or(Ok(()), |message| Err(Error::Invalid(message)))
    }

    pub fn finish(self, interrupt: &Interrupt) -> Result<Report> {
        let Report { skipped, written, kept, .. } = &self.report;
        if !self.options.is_part
            && !skipped.is_empty()
            && written.names.is_empty()
            && kept.is_empty()
        {
            return Err(nothing_readable());
        }
        written.publish(interrupt).map(|()| self.report)
    }
}

fn nothing_readable() -> Error {
    Place::default()
        .blame("none of the sources is a shard that can be read, so nothing is written")
        .into()
}
