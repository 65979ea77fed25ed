//! Writes the shards of a plan that are not finished.

use std::ops::Range;

use super::origin::Origin;
use super::output::taken;
use super::plan::{Cutter, Plan, Span};
use super::read::Work;
use super::report::{Report, Tally, Warn};
use super::rewrite::Outcome;
use super::{Job, stale};
use crate::error::Place;
use crate::export::writer::{Leftovers, RepeatedKey, Writer, WriterOptions};
use crate::progress_bar::ProgressBar;
use crate::storage::Location;
use crate::storage::sink::Destination;
use crate::wording::{MAX_BYTES, MAX_SAMPLES, OVERWRITE, SHARDS};
use crate::{Error, Interrupt, Result};

/// One run's writing.
pub struct Run<'a, 'w> {
    pub job: &'a Job,
    pub plan: &'a Plan,
    pub tally: Tally<'a, 'w>,
    pub bar: Option<ProgressBar>,
    /// Local ones stay until all that replace them are whole. Remote ones go before the first new
    /// one comes, since a mix of two runs would repeat some samples and lose others.
    pub old: Vec<Location>,
    pub interrupt: &'a Interrupt,
}

impl Job {
    pub(super) fn run_plan(
        &self,
        plan: &Plan,
        interrupt: &Interrupt,
        warn: Warn,
    ) -> Result<Report> {
        let (survey, mut report) = (self.survey(plan, false, interrupt)?, Report::default());
        report.keep(&survey.kept, self.options.writing.index, interrupt)?;
        let left = survey.left.iter().map(|span| span.positions.end - span.positions.start).sum();
        let bar = self.bar(|| ProgressBar::new("transforming", Some(left)));
        let mut tally = Tally::new(&self.options, report, bar.clone(), warn);
        tally.begin(plan.outline.count, plan.filtered, &plan.losses)?;
        let mut run = Run { job: self, plan, tally, bar, old: survey.old, interrupt };
        for (number, span) in survey.left.iter().enumerate() {
            run.write(span, number + 1 == survey.left.len())?;
        }
        if survey.left.is_empty() {
            run.tally.check_any_good()?;
            run.tally.check_whole(None)?;
        }
        let count = run.tally.report.kept.len() + run.tally.report.written.names.len();
        stale::delete(&self.beyond(run.old, count as u64)?, interrupt)?;
        Leftovers::default().delete(&self.destination, count as u64, interrupt)?;
        run.tally.finish(interrupt)
    }

    /// Those of `old` that `count` new shards have not replaced.
    fn beyond(&self, mut old: Vec<Location>, count: u64) -> Result<Vec<Location>> {
        let series = crate::export::writer::Series::of(&self.destination)?;
        let number = |shard: &Location| series.as_ref()?.number_of(&shard.name().to_string_lossy());
        old.retain(|shard| number(shard).is_none_or(|number| number >= count));
        Ok(old)
    }
}

impl Run<'_, '_> {
    /// With `ends_run`, the last shard waits for the checks of the whole run.
    pub fn write(&mut self, span: &Span, ends_run: bool) -> Result<()> {
        let (job @ Job { options, destination, .. }, plan) = (self.job, self.plan);
        let unlimited = WriterOptions { max_samples: None, max_bytes: None, ..options.writing };
        let mut writer = Writer::from_number(
            span.first_shard,
            destination.clone(),
            plan.outline.format,
            unlimited,
            self.interrupt.clone(),
        );
        writer.holds_back = self.old.iter().any(|shard| !shard.is_remote());
        writer.open_shard()?;
        let mut cutter =
            Cutter::new(plan.outline, options.writing, span.first_shard, span.positions.start);
        let (mut position, mut origin) = (span.positions.start, Origin::default());
        let end_shard = span.shards.map(|count| span.first_shard + count);
        let typo = job.read(
            plan,
            span.positions.clone(),
            Work::Rewrite,
            self.interrupt,
            &mut |outcome, bytes, hash| {
                if let Some(positions) = cutter.add(position, outcome.bytes()) {
                    if Some(cutter.shard) == end_shard {
                        return Err(misfit());
                    }
                    self.finish_shard(&mut writer, std::mem::take(&mut origin), positions)?;
                    writer.open_shard()?;
                }
                position += 1;
                origin.add(hash);
                self.bar.iter().for_each(|bar| bar.advance(1));
                match outcome {
                    Outcome::Filtered => self.tally.count_good(false, &mut origin),
                    Outcome::Lost(loss) => self.tally.count_loss(*loss, &mut origin)?,
                    Outcome::Written(key, range) => {
                        match writer.append(&key, &bytes[range], job.needs_plan())? {
                            Ok(()) => self.tally.count_good(true, &mut origin),
                            Err(RepeatedKey(cause)) => self.tally.count_loss(
                                Place::default().with_key(&key).blame(taken(cause)),
                                &mut origin,
                            )?,
                        }
                    }
                }
                Ok(())
            },
        )?;
        if end_shard.is_some_and(|end| cutter.shard + 1 != end) {
            return Err(misfit());
        } else if ends_run {
            self.tally.check_any_good()?;
            self.tally.check_whole(typo)?;
        }
        self.finish_shard(&mut writer, origin, cutter.start..position)?;
        writer.close()?;
        self.tally.report.renamed += writer.renamed;
        self.tally.report.written.extend(writer.finished);
        Ok(())
    }

    fn finish_shard(
        &mut self,
        writer: &mut Writer,
        origin: Origin,
        Range { start, end }: Range<u64>,
    ) -> Result<()> {
        // Nothing but losses may be a mistake of the call, which must not cost the old shards.
        if !self.old.is_empty() && !writer.holds_back {
            self.tally.check_any_good()?;
        }
        if !writer.holds_back {
            stale::delete(&std::mem::take(&mut self.old), self.interrupt)?;
        }
        let (recipe, outline) = (self.job.options.recipe(true), self.plan.outline);
        let origin = Origin {
            recipe,
            source_stamp: outline.stamp,
            part: Some([start, end, outline.count]),
            ..origin
        };
        writer.finish_shard(&|location, pending, hash| match self.job.destination {
            Destination::Numbered { .. } => {
                Origin { xxh128: Some(hash), ..origin }.write(location, pending, self.interrupt)
            }
            _ => Ok(()),
        })
    }
}

pub fn misfit() -> Error {
    Error::invalid(format!(
        "the samples no longer fill their shards as they did before; map= and apply= must give the same \
         result each time for {MAX_SAMPLES} and {MAX_BYTES}, so pass {SHARDS} instead, with {OVERWRITE}",
    ))
}
