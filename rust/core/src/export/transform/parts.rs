//! A plan whose shards are written by other processes, with the bytes that one would write.
//!
//! Where a shard's end depends on what its samples become, those are first rewritten only to be measured.

use std::ops::Range;
use std::sync::Arc;

use super::cutter::Cutter;
use super::plan::{Order, Outline, Plan, Span};
use super::planned::Run;
use super::read::Work;
use super::report::{Report, Tally, Warn};
use super::rewrite::Outcome;
use super::{Job, stale};
use crate::error::{Notice, Place};
use crate::export::notes::Origin;
use crate::export::writer::{Leftovers, Marking, Series, USUAL_BYTES};
use crate::source::{BlockLayout, Ids, Indexed};
use crate::storage::{Location, marker};
use crate::{Error, Interrupt, Result};

/// The side that hands the parts out.
pub struct Parts {
    job: Arc<Job>,
    plan: Plan,
    kept: Vec<(Location, Origin)>,
    marking: Marking,
    pub left: Vec<Span>,
}

impl Parts {
    /// Deletes what is to be replaced, and reports what is kept or left out. `None` if the job has no plan.
    pub fn begin(
        job: &Arc<Job>,
        interrupt: &Interrupt,
        warn: Warn,
    ) -> Result<Option<(Parts, Report)>> {
        let Some(plan) = job.plan(interrupt)? else { return Ok(None) };
        let (survey, mut report) = (job.survey(&plan, false, interrupt)?, Report::default());
        report.keep(&survey.kept, false, interrupt)?;
        if job.options.shuffle
            && matches!(plan.data.block_layout(), BlockLayout::Stored(_))
            && plan.outline.count.saturating_mul(plan.data.sample_bytes()) > USUAL_BYTES
        {
            warn(Notice::Usage(
                "each task of a shuffle reads most of these tables; it costs far less to copy them to \
                 tars first, and to shuffle those".into(),
            ))?;
        }
        let mut tally = Tally::new(&job.options, report, warn);
        tally.begin(plan.outline.count, plan.filtered, &plan.losses)?;
        let marking = job.marking(marker::Run::Transform)?;
        if !survey.left.is_empty() {
            marking.mark(interrupt)?;
        }
        stale::delete(&survey.old, interrupt)?;
        Ok(Some((
            Parts { job: job.clone(), plan, kept: survey.kept, marking, left: survey.left },
            tally.report,
        )))
    }

    /// As JSON.
    pub fn outline(&self) -> String {
        serde_json::to_string(&self.plan.outline).expect("it is plain data")
    }

    pub fn ids(&self, positions: Range<u64>) -> Vec<u64> {
        self.plan.order.ids(positions)
    }

    /// Whether only the samples' sizes tell where the shards of `span` end.
    pub fn needs_sizes(&self, span: &Span) -> bool {
        if span.written.is_some() {
            return span.shards != Some(1);
        }
        let Job { options, rewriter, .. } = &*self.job;
        let may_leave_out = !options.raises() || rewriter.edits.map.is_some();
        self.plan.outline.shards.is_none() && (options.writing.max_bytes.is_some() || may_leave_out)
    }

    /// A span for each shard of `span`. `sizes` is what [`Job::measure`] gave, if that is needed.
    pub fn cut(&self, span: &Span, sizes: &[u64]) -> Result<Vec<Span>> {
        if span.written.is_some() && !self.needs_sizes(span) {
            return Ok(vec![span.clone()]);
        }
        let sizes = sizes.iter().copied().chain(std::iter::repeat(1));
        Cutter::new(self.plan.outline, self.job.options.writing, span).cut(span, sizes)
    }

    /// Comes after the first parts, which have met samples that are left out at the positions
    /// `gaps`. If that calls for another cut, it deletes what no longer fits, and gives the spans
    /// to write and the names of the shards that are kept.
    pub fn cut_again(
        &self,
        gaps: &[u64],
        interrupt: &Interrupt,
    ) -> Result<Option<(Vec<Span>, Vec<String>)>> {
        if gaps.is_empty() && !self.job.is_uneven(&self.kept, &self.left) {
            return Ok(None);
        }
        let mut kept = self.kept.clone();
        let left = self.job.cut_evenly(&self.plan, gaps, &mut kept, interrupt)?;
        self.marking.mark(interrupt)?;
        self.job.make_way(&left, interrupt)?;
        Ok(Some((left, kept.iter().map(|(shard, _)| shard.shown().to_string()).collect())))
    }

    /// Does what the parts leave to the whole: the checks of their sum, and the manifest.
    pub fn finish(&self, interrupt: &Interrupt) -> Result<()> {
        let (Parts { job, plan, .. }, mut report) = (self, Report::default());
        if Series::of(&job.destination)?.is_none() {
            return Ok(());
        }
        let survey = job.survey(plan, true, interrupt)?;
        if let Some(span) = survey.left.first() {
            let url = job.destination.target(span.first_shard)?.shown();
            let cause =
                "it was written, but is not there; every node must reach the destination".into();
            return Err(Error::Write { url, cause, errno: None });
        }
        report.keep(&survey.kept, job.options.writing.index, interrupt)?;
        let quiet: Warn = &mut |_| Ok(());
        let mut tally = Tally::new(&job.options, report, quiet);
        tally.begin(plan.outline.count, plan.filtered, &plan.losses)?;
        tally.check_any_good()?;
        tally.check_whole(None)?;
        Leftovers::default().delete(&job.destination, survey.kept.len() as u64, interrupt)?;
        tally.finish(interrupt)?;
        self.marking.finish(interrupt)
    }
}

impl Job {
    /// What the parts of a plan read.
    pub fn open(&self, interrupt: &Interrupt) -> Result<Arc<dyn Indexed>> {
        self.indexed(interrupt)?.ok_or_else(differs)
    }

    /// What each of `ids` takes in its shard, which is 0 if it is left out.
    pub fn measure(
        &self,
        data: Arc<dyn Indexed>,
        outline: Outline,
        ids: Vec<u64>,
        interrupt: &Interrupt,
    ) -> Result<Vec<u64>> {
        let (positions, mut sizes) = (0..ids.len() as u64, Vec::new());
        let plan = part(data, outline, 0, ids)?;
        self.read(&plan, positions, Work::Rewrite, interrupt, &mut |outcome, _, _| {
            sizes.push(outcome.bytes());
            match outcome {
                Outcome::Lost(loss) if self.options.raises() => Err(loss.skippable()),
                _ => Ok(()),
            }
        })?;
        Ok(sizes)
    }

    /// Writes one shard, whose samples are `ids`, unless an earlier try has. If it gives gaps, it
    /// has written nothing, and they are for [`Parts::cut_again`].
    pub fn write_part(
        &self,
        data: Arc<dyn Indexed>,
        (outline, span): (Outline, Span),
        ids: Vec<u64>,
        interrupt: &Interrupt,
        warn: Warn,
    ) -> Result<(Report, Vec<u64>)> {
        let (plan, mut report) =
            (part(data, outline, span.positions.start, ids)?, Report::default());
        let series = Series::of(&self.destination)?;
        if let Some(shard) =
            series.as_ref().map(|series| series.location(span.first_shard)).transpose()?
            && shard.is_taken(interrupt)?
        {
            let (origin, positions) = self.origin_of_part(&plan, &shard, interrupt)?;
            if positions != span.positions {
                return Err(Error::exists_and(
                    shard.shown(),
                    "does not follow the shards before it",
                ));
            }
            (report.samples, report.filtered) = (origin.samples, origin.filtered);
            report.written.names.push(shard.shown());
            return Ok((report, Vec::new()));
        }
        // Its share of bad samples is of the whole, whose sum is judged at the end.
        report.earlier.0 = outline.count - (span.positions.end - span.positions.start);
        let tally = Tally::new(&self.options, report, warn);
        let (old, gaps, marking) = Default::default();
        let mut run = Run { job: self, plan: &plan, tally, old, gaps, marking, interrupt };
        run.write(&span, true)?;
        // The manifest comes last, so that it lists no half of a data set.
        let report =
            if series.is_some() { run.tally.report } else { run.tally.finish(interrupt)? };
        Ok((report, run.gaps))
    }
}

fn part(data: Arc<dyn Indexed>, outline: Outline, first: u64, ids: Vec<u64>) -> Result<Plan> {
    let is_same = data.fingerprint() == outline.fingerprint;
    let order = Order { shuffle: None, chosen: Some(Ids::new(ids.into_iter()).into()), first };
    is_same
        .then(|| Plan { data, outline, order, filtered: 0, losses: Vec::new() })
        .ok_or_else(differs)
}

fn differs() -> Error {
    Place::default().blame("the data on this node differs from what the driver saw").into()
}
