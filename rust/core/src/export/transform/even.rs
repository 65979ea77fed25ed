//! Keeps the shards that were asked for even when samples are left out.
//!
//! A run first writes as if none were. At the first that is, it tries the rest only to see which
//! others are, and cuts the shards anew.

use std::ops::Range;

use super::cutter::Cutter;
use super::plan::{Plan, Span};
use super::read::Work;
use super::rewrite::Outcome;
use super::{Job, stale};
use crate::export::notes::Origin;
use crate::export::writer::Series;
use crate::storage::Location;
use crate::{Error, Interrupt, Result};

impl Job {
    /// Whether a sample that is left out of `span` calls for another cut.
    pub(super) fn notes_gaps(&self, span: &Span) -> bool {
        span.written.is_none() && self.options.shards.is_some_and(|shards| shards > 1)
    }

    /// A span for each shard that has yet to be written. `gaps` are the positions that are left
    /// out, but for those in `kept`, which loses the shards that no longer fit.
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
            // Where in a shard its gaps lie changes no cut.
            let Range { start, end } = part(origin);
            is_written[end.min(start.saturating_add(origin.samples)) as usize..end as usize]
                .fill(false);
        }
        let count = is_written.iter().filter(|&&own| own).count() as u64;
        let shards = plan.outline.shards.expect("they were asked for");
        if count < shards {
            let gap = gaps[0];
            self.read(plan, gap..gap + 1, Work::Rewrite, interrupt, &mut |outcome, _, _| {
                let Outcome::Lost(loss) = outcome else { return Ok(()) };
                let cause = format!(
                    "only {count} samples are good, for {shards} shards; the first bad one: {}",
                    loss.cause
                );
                Err(loss.place.blame(cause).into())
            })?;
            let advice = "; if map= leaves out others on a second try, it must keep no state";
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
        kept.retain(|(shard, origin)| {
            number(shard)
                .and_then(|own| left.get(own as usize))
                .is_some_and(|own| own.positions == part(origin))
        });
        left.retain(|span| {
            kept.binary_search_by_key(&Some(span.first_shard), |own| number(&own.0)).is_err()
        });
        Ok(left)
    }

    /// Deletes the shards of the first cut that are in the place of these.
    pub(super) fn make_way(&self, left: &[Span], interrupt: &Interrupt) -> Result<()> {
        let series = Series::of(&self.destination)?.expect("there are several shards");
        let existing = series.existing(interrupt).map_err(Error::in_writing)?;
        let taken = left.iter().map(|span| span.first_shard).filter(|own| existing.contains(own));
        stale::delete(
            &taken.map(|own| series.location(own)).collect::<Result<Vec<_>>>()?,
            interrupt,
        )
    }
}

/// Joins the spans of single shards that follow each other.
pub fn joined(spans: &[Span]) -> Vec<Span> {
    let join = |run: &[Span]| Span {
        first_shard: run[0].first_shard,
        shards: Some(run.len() as u64),
        positions: run[0].positions.start..run[run.len() - 1].positions.end,
        written: run.iter().map(|own| own.written).sum(),
    };
    spans.chunk_by(|a, b| a.first_shard + 1 == b.first_shard).map(join).collect()
}

pub fn too_few(shards: u64, count: u64, advice: &str) -> Error {
    Error::invalid(format!(
        "{shards} shards were asked for, but there are only {count} samples to write{advice}"
    ))
}
