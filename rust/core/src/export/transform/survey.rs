//! Which shards of a plan an earlier run has finished, and which are left.

use super::Job;
use super::plan::{Plan, Span};
use super::read::Work;
use crate::export::notes::Origin;
use crate::export::writer::Series;
use crate::runtime::scheduler::in_parallel;
use crate::storage::Location;
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 32;
const OTHER_SAMPLES: &str = "was made from other samples than the source has now";

#[derive(Default)]
pub struct Survey {
    pub kept: Vec<(Location, Origin)>,
    pub left: Vec<Span>,
    /// Those of an earlier run that this one replaces.
    pub old: Vec<Location>,
}

impl Job {
    /// With `is_ours`, whatever is there has just been written or checked.
    pub(super) fn survey(
        &self,
        plan: &Plan,
        is_ours: bool,
        interrupt: &Interrupt,
    ) -> Result<Survey> {
        let (mut survey, mut found) = (Survey::default(), Vec::new());
        if let Some(series) = Series::of(&self.destination)? {
            for number in series.existing(interrupt).map_err(Error::in_writing)? {
                found.push((number, series.location(number)?));
            }
        }
        if !self.options.keeps_finished && !is_ours {
            survey.old = found.drain(..).map(|(_, location)| location).collect();
        }
        let origins = in_parallel(found.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            self.origin_of_part(plan, &found[n].1, interrupt)
        })?;
        let (mut shard, mut position) = (0, 0);
        for ((number, location), (origin, positions)) in found.into_iter().zip(origins) {
            let is_cut_alike = |all| positions == plan.outline.positions_of(number, all);
            // A number of shards that was asked for is part of the recipe.
            if self.options.shards.is_none() && !plan.outline.shards.is_none_or(is_cut_alike) {
                return Err(Error::exists_and(
                    location.shown(),
                    "is one of another number of shards",
                ));
            } else if (number == shard) != (positions.start == position)
                || positions.start < position
            {
                return Err(Error::exists_and(
                    location.shown(),
                    "does not follow the shards before it",
                ));
            } else if number > shard {
                survey.left.push(Span {
                    first_shard: shard,
                    shards: Some(number - shard),
                    positions: position..positions.start,
                    written: None,
                });
            }
            (shard, position) = (number + 1, positions.end);
            survey.kept.push((location, origin));
        }
        if position < plan.outline.count || shard == 0 {
            let shards = plan.outline.shards.map(|all| all - shard);
            survey.left.push(Span {
                first_shard: shard,
                shards,
                positions: position..plan.outline.count,
                written: None,
            });
        }
        if !is_ours {
            self.compare_samples(plan, &survey.kept, interrupt)?;
        }
        Ok(survey)
    }

    /// With its positions. Its samples have yet to be compared.
    pub(super) fn origin_of_part(
        &self,
        plan: &Plan,
        shard: &Location,
        interrupt: &Interrupt,
    ) -> Result<(Origin, std::ops::Range<u64>)> {
        let origin = self.own_origin(shard, self.options.recipe(true), interrupt)?;
        match origin.part {
            Some([start, end, count])
                if count == plan.outline.count && start <= end && end <= count =>
            {
                Ok((origin, start..end))
            }
            _ => Err(Error::exists_and(shard.shown(), OTHER_SAMPLES)),
        }
    }

    /// Reads the samples of those shards whose sources may have changed.
    fn compare_samples(
        &self,
        plan: &Plan,
        kept: &[(Location, Origin)],
        interrupt: &Interrupt,
    ) -> Result<()> {
        let is_doubtful = |own: &&(_, Origin)| {
            plan.outline.stamp.is_none() || own.1.source_stamp != plan.outline.stamp
        };
        let doubtful = kept
            .iter()
            .filter(is_doubtful)
            .map(|(location, origin)| (location, origin, origin.part.unwrap_or_default()));
        let doubtful = Vec::from_iter(doubtful.filter(|(.., [start, end, _])| start < end));
        for run in doubtful.chunk_by(|a, b| a.2[1] == b.2[0]) {
            let (positions, mut shards) =
                (run[0].2[0]..run[run.len() - 1].2[1], run.iter().peekable());
            let (mut position, mut found) = (positions.start, Origin::default());
            self.read(plan, positions, Work::HashOnly, interrupt, &mut |_, _, hash| {
                found.add(hash);
                position += 1;
                match shards.next_if(|(.., [_, end, _])| *end == position) {
                    Some((shard, origin, _))
                        if std::mem::take(&mut found).source_content != origin.source_content =>
                    {
                        Err(Error::exists_and(shard.shown(), OTHER_SAMPLES))
                    }
                    _ => Ok(()),
                }
            })?;
        }
        Ok(())
    }
}
