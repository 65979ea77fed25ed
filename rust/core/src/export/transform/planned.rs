//! Writes the shards of a plan that are not finished.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cutter::Cutter;
use super::output::taken;
use super::plan::{Plan, Span};
use super::read::Work;
use super::report::{Report, Tally, Warn};
use super::rewrite::Outcome;
use super::{Job, even, stale};
use crate::error::Place;
use crate::export::notes::Origin;
use crate::export::writer::{Leftovers, Marking, RepeatedKey, Writer, WriterOptions};
use crate::progress_bar::ProgressBar;
use crate::storage::sink::Destination;
use crate::storage::{Location, marker};
use crate::{Interrupt, Result};

/// One run's writing.
pub struct Run<'a, 'w> {
    pub job: &'a Job,
    pub plan: &'a Plan,
    pub tally: Tally<'a, 'w>,
    /// Local ones stay until all that replace them are whole. Remote ones go before the first new
    /// one comes, since a mix of two runs would repeat some samples and lose others.
    pub old: Vec<Location>,
    /// The positions of samples that are left out, where that calls for another cut.
    pub gaps: Vec<u64>,
    pub marking: Marking,
    pub interrupt: &'a Interrupt,
}

impl Job {
    pub(super) fn run_plan(
        &self,
        plan: &Plan,
        interrupt: &Interrupt,
        warn: Warn,
    ) -> Result<Report> {
        let (mut survey, mut report) = (self.survey(plan, false, interrupt)?, Report::default());
        report.keep(&survey.kept, self.options.writing.index, interrupt)?;
        let mut tally = Tally::new(&self.options, report, warn);
        tally.begin(plan.outline.count, plan.filtered, &plan.losses)?;
        let (old, gaps, marking) = (survey.old, Vec::new(), self.marking(marker::Run::Transform)?);
        let mut run = Run { job: self, plan, tally, old, gaps, marking, interrupt };
        run.write_all(&survey.left)?;
        if !run.gaps.is_empty() || self.is_uneven(&survey.kept, &survey.left) {
            let gaps = std::mem::take(&mut run.gaps);
            let left = self.cut_evenly(plan, &gaps, &mut survey.kept, interrupt)?;
            run.tally.check_whole(None)?;
            // While old shards stand, none has been written.
            if run.old.is_empty() {
                run.marking.mark(interrupt)?;
                self.make_way(&left, interrupt)?;
            }
            let mut report = Report::default();
            report.keep(&survey.kept, self.options.writing.index, interrupt)?;
            run.tally.start_over(report);
            run.write_all(&even::joined(&left))?;
        }
        if survey.left.is_empty() {
            run.tally.check_any_good()?;
            run.tally.check_whole(None)?;
        }
        let count = run.tally.report.kept.len() + run.tally.report.written.names.len();
        stale::delete(&self.beyond(run.old, count as u64)?, interrupt)?;
        Leftovers::default().delete(&self.destination, count as u64, interrupt)?;
        let report = run.tally.finish(interrupt)?;
        run.marking.finish(interrupt).map(|()| report)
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
    fn write_all(&mut self, spans: &[Span]) -> Result<()> {
        let count = spans.iter().map(|span| span.positions.end - span.positions.start).sum();
        // An earlier bar ends before the next is drawn.
        self.tally.bar = None;
        self.tally.bar = self.job.bar(|| ProgressBar::new("transforming", Some(count)));
        let mut spans = spans.iter().enumerate().map(|(n, span)| (span, n + 1 == spans.len()));
        spans.try_for_each(|(span, ends_run)| self.write(span, ends_run))
    }

    /// With `ends_run`, the last shard waits for the checks of the whole run. Once there are `gaps`,
    /// it only looks for more.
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
        let mut cutter = Cutter::new(plan.outline, options.writing, span);
        let (mut position, mut origin) = (span.positions.start, Origin::default());
        let (notes_gaps, skips_fields) = (job.notes_gaps(span), AtomicBool::new(false));
        let typo = job.read(
            plan,
            span.positions.clone(),
            Work::RewriteUntil(&skips_fields),
            self.interrupt,
            &mut |outcome, bytes, hash| {
                self.tally.bar.iter().for_each(|bar| bar.advance(1));
                if let (Outcome::Lost(loss), true) =
                    (&outcome, options.raises() && !self.gaps.is_empty())
                {
                    return Err(loss.clone().skippable());
                }
                let is_gap = outcome.bytes() == 0
                    && (!options.raises() || matches!(outcome, Outcome::Filtered));
                self.gaps.extend(Some(position).filter(|_| notes_gaps && is_gap));
                if !self.gaps.is_empty() {
                    // The fields cannot leave a sample out, unless bad ones are skipped.
                    skips_fields.store(options.raises(), Relaxed);
                    position += 1;
                    return self.tally.count_on_trial(outcome);
                }
                if let Some(shard) = cutter.add(position, outcome.bytes())? {
                    self.finish_shard(&mut writer, std::mem::take(&mut origin), shard.positions)?;
                    writer.open_shard()?;
                }
                position += 1;
                origin.add(hash);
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
        if !self.gaps.is_empty() {
            return Ok(());
        }
        let last = cutter.finish(position)?;
        if ends_run {
            self.tally.check_any_good()?;
            self.tally.check_whole(typo)?;
        }
        self.finish_shard(&mut writer, origin, last.positions)?;
        if writer.holds_back {
            self.marking.mark(self.interrupt)?;
        }
        writer.close_with(None)?;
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
            self.marking.mark(self.interrupt)?;
            stale::delete(&std::mem::take(&mut self.old), self.interrupt)?;
        }
        let (recipe, outline) = (self.job.options.recipe(true), self.plan.outline);
        let origin = Origin {
            recipe,
            source_stamp: outline.stamp,
            part: Some([start, end, outline.count]),
            ..origin
        };
        let is_numbered = matches!(self.job.destination, Destination::Numbered { .. });
        writer.finish_shard(is_numbered.then_some(origin))
    }
}
