//! Keeps the shards that were asked for even when samples are left out.
//!
//! A run first writes as if none were. At the first that is, it tries the rest only to see which
//! others are, and cuts the shards anew.

use std::ops::Range;

use super::cutter::Cutter;
use super::plan::{Plan, Span, too_few};
use super::read::Work;
use super::rewrite::Outcome;
use super::{Job, stale};
use crate::export::notes::Origin;
use crate::export::writer::Series;
use crate::runtime::scheduler::in_parallel;
use crate::storage::Location;
use crate::{Interrupt, Result};

impl Job {
    /// Whether a sample that is left out of `span` calls for another cut.
    pub(super) fn notes_gaps(&self, span: &Span) -> bool {
        span.written.is_none() && self.options.shards.is_some_and(|shards| shards > 1)
    }

    /// Whether shards that are `kept` and those of `left` differ by more than one sample, as they
    /// do if samples that an earlier run skipped have been mended.
    pub(super) fn is_uneven(&self, kept: &[(Location, Origin)], left: &[Span]) -> bool {
        let planned = left.iter().filter(|span| self.notes_gaps(span)).flat_map(|span| {
            let (count, shards) =
                (span.positions.end - span.positions.start, span.shards.unwrap_or(1));
            [count / shards, count.div_ceil(shards)]
        });
        let all = planned.chain(kept.iter().map(|(_, origin)| origin.samples));
        self.options.shards.is_some()
            && all.clone().max().zip(all.min()).is_some_and(|(max, min)| max - min > 1)
    }

    /// Cuts the plan anew, and returns the spans to write: one for each shard, where its end is known.
    ///
    /// `gaps` are the positions that this run has found to be left out. `kept` has the shards of
    /// earlier runs, and those that do not fit the new cut are removed from it.
    pub(super) fn cut_evenly(
        &self,
        plan: &Plan,
        gaps: &[u64],
        kept: &mut Vec<(Location, Origin)>,
        interrupt: &Interrupt,
    ) -> Result<Vec<Span>> {
        let mut is_written = vec![true; plan.outline.count as usize];
        gaps.iter().for_each(|&position| is_written[position as usize] = false);
        let part = |origin: &Origin| origin.part.map_or(0..0, |[start, end, _]| start..end);
        for (_, origin) in kept.iter() {
            // Only the number of its gaps is known, which is enough to tell whether it fits.
            let Range { start, end } = part(origin);
            is_written[end.min(start.saturating_add(origin.samples)) as usize..end as usize]
                .fill(false);
        }
        let count = is_written.iter().filter(|&&own| own).count() as u64;
        let shards = plan.outline.shards.expect("they were asked for");
        if count < shards {
            let gap = gaps.first().copied().unwrap_or(0);
            self.read(plan, gap..gap + 1, Work::Rewrite, interrupt, &mut |outcome, _, _| {
                let Outcome::Lost(loss) = outcome else { return Ok(()) };
                let cause = format!(
                    "only {count} samples are good, for {shards} shards; the first bad one: {}",
                    loss.cause
                );
                Err(loss.place.blame(cause).into())
            })?;
            let advice = "; map= has left out the others";
            return Err(too_few(
                shards,
                count,
                self.rewriter.edits.map.as_ref().map_or("", |_| advice),
            ));
        }
        let positions = 0..plan.outline.count;
        let whole = Span { first_shard: 0, shards: Some(shards), positions, written: Some(count) };
        let cutter = Cutter::new(plan.outline, self.options.writing, &whole);
        let mut left = cutter.cut(&whole, is_written.into_iter().map(u64::from))?;
        let series = Series::of(&self.destination)?.expect("there are several shards");
        let number = |shard: &Location| series.number_of(&shard.name().to_string_lossy());
        let with_gaps = |all: &[(Location, Origin)]| {
            all.iter().filter(|(_, own)| own.skipped + own.filtered > 0).count()
        };
        let guessed = with_gaps(kept);
        kept.retain(|(shard, origin)| {
            number(shard)
                .and_then(|own| left.get(own as usize))
                .is_some_and(|own| own.positions == part(origin))
        });
        left.retain(|span| {
            kept.binary_search_by_key(&Some(span.first_shard), |own| number(&own.0)).is_err()
        });
        Ok(if with_gaps(kept) == guessed { left } else { joined(&left) })
    }

    /// Deletes the shards of the first cut that are in the place of these.
    pub(super) fn make_way(&self, left: &[Span], interrupt: &Interrupt) -> Result<()> {
        let series = Series::of(&self.destination)?.expect("there are several shards");
        let numbers = left
            .iter()
            .flat_map(|span| span.first_shard..span.first_shard + span.shards.unwrap_or(1));
        let shards = numbers.map(|own| series.location(own)).collect::<Result<Vec<_>>>()?;
        // A web server has no listing.
        let taken = in_parallel(shards.len(), 32, interrupt, |n, interrupt| {
            Ok(shards[n].is_taken(interrupt)?.then(|| shards[n].clone()))
        })?;
        stale::delete(&Vec::from_iter(taken.into_iter().flatten()), interrupt)
    }
}

/// Joins the spans that follow each other.
pub fn joined(spans: &[Span]) -> Vec<Span> {
    let join = |run: &[Span]| Span {
        first_shard: run[0].first_shard,
        shards: run.iter().map(|own| own.shards).sum(),
        positions: run[0].positions.start..run[run.len() - 1].positions.end,
        written: run.iter().map(|own| own.written).sum(),
    };
    spans.chunk_by(|a, b| a.positions.end == b.positions.start).map(join).collect()
}
