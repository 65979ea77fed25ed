//! The plan of a pass over one indexed source, and where in which pass a position lies.

use std::sync::Arc;

use super::grouping::Grouping;
use super::progress::{Division, Origin, Position};
use super::{Config, Shuffling};
use crate::runtime::process::lock;
use crate::sampler::{Cursor, Last, Plan, Purpose, Rng, Slicing, Stop, weighted};
use crate::source::Data;
use crate::{Error, Interrupt, Result};

const IDS_AT_ONCE: u64 = 1 << 16;

pub struct Planner<'a> {
    config: &'a Config,
    pub grouping: &'a Grouping,
    count: u64,
}

impl<'a> Planner<'a> {
    pub fn of(config: &'a Config) -> Option<Planner<'a>> {
        let [Data::Indexed(data)] = &config.sources[..] else { return None };
        Some(Planner { config, grouping: config.grouping.as_ref()?, count: data.count() })
    }

    fn slicing(Division { world_size, batch_size, last, steps_per_epoch }: Division) -> Slicing {
        let last = if steps_per_epoch.is_some() { Last::Pad } else { last };
        Slicing { lanes: world_size, batch: batch_size, last }
    }

    /// Of what the stops of `cursor` have left of its pass.
    fn plan(&self, cursor: &Cursor, slicing: Slicing) -> Result<Arc<Plan>> {
        let mut plans = lock(self.config.plans.get());
        plans.latest.take_if(|(known, own, _)| (&*known, *own) != (cursor, slicing));
        if let Some((.., plan)) = &plans.latest {
            return Ok(plan.clone());
        }
        // How often each sample has come.
        let mut taken = vec![0u32; if cursor.stops.is_empty() { 0 } else { self.count as usize }];
        for &Stop { slicing, steps } in &cursor.stops {
            let plan = self.plan_without(&taken, cursor.pass, slicing)?;
            plan.taken(steps.min(plan.steps())).for_each(|&id| taken[id as usize] += 1);
        }
        let plan = Arc::new(self.plan_without(&taken, cursor.pass, slicing)?);
        plans.latest = Some((cursor.clone(), slicing, plan.clone()));
        Ok(plan)
    }

    fn plan_without(&self, taken: &[u32], pass: u64, slicing: Slicing) -> Result<Plan> {
        let options = &self.config.options;
        let rng = Rng::new(options.seed, Purpose::Plan).with(pass);
        let mut line = match &self.grouping.weights {
            Some(weights) => weighted(weights, rng.with(0)),
            None => self.line(pass, slicing.lanes),
        };
        let mut taken = taken.to_vec();
        line.retain(|&id| match taken.get_mut(id as usize) {
            Some(times @ 1..) => {
                *times -= 1;
                false
            }
            _ => true,
        });
        self.grouping.plan(line, slicing, (options.shuffle != Shuffling::None).then(|| rng.with(1)))
    }

    /// The lanes of the pass, end to end.
    fn line(&self, pass: u64, lanes: u64) -> Vec<u32> {
        let (order, mut line) =
            (self.config.order(0, self.count, pass), Vec::with_capacity(self.count as usize));
        for lane in 0..lanes.min(self.count) {
            let length = (self.count - lane).div_ceil(lanes);
            for first in (0..length).step_by(IDS_AT_ONCE as usize) {
                let mut ids = Vec::from_iter(first..length.min(first + IDS_AT_ONCE));
                order.to_ids(lanes, lane, &mut ids);
                line.extend(ids.into_iter().map(|id| id as u32));
            }
        }
        line
    }

    /// This rank's steps.
    pub fn steps_in(&self, plan: &Plan) -> u64 {
        match self.config.options.last {
            Last::Uneven => plan.steps_of(self.config.ranks.rank),
            _ => plan.steps(),
        }
    }

    /// Those of a whole pass.
    pub fn length(&self, pass: u64) -> Result<u64> {
        let key = if self.grouping.is_steady() { 0 } else { pass };
        if let Some(&known) = lock(self.config.plans.get()).lengths.get(&key) {
            return Ok(known);
        }
        let cursor = Cursor { pass, ..Cursor::default() };
        let length = self.steps_in(&*self.plan(&cursor, Planner::slicing(self.config.division()))?);
        lock(self.config.plans.get()).lengths.insert(key, length);
        Ok(length)
    }

    /// The pass that has `at`, its plan, and the step in that. `known` is a pass that need not be
    /// walked to again, with the steps from the origin to its start.
    pub fn locate(
        &self,
        division: Division,
        origin: &Origin,
        at: Position,
        known: &mut Option<(Cursor, u64)>,
        interrupt: &Interrupt,
    ) -> Result<(Cursor, Arc<Plan>, u64)> {
        let slicing = Planner::slicing(division);
        if division.steps_per_epoch.is_none() {
            let (cursor, step) = origin.within_epoch(at);
            return self.plan(&cursor, slicing).map(|plan| (cursor, plan, step));
        }
        let steps = division.taken(origin.at, at)? / division.batch_size;
        known.take_if(|(_, start)| *start > steps);
        let (cursor, start) = known.get_or_insert_with(|| (origin.cursor(0), 0));
        loop {
            let plan = self.plan(cursor, slicing)?;
            let (left, length) = (steps - *start, plan.steps());
            if left < length {
                return Ok((cursor.clone(), plan, left));
            }
            let is_steady = self.grouping.is_steady() && cursor.stops.is_empty();
            let passes = if is_steady { left / length } else { 1 };
            *cursor = Cursor { pass: cursor.pass + passes, ..Cursor::default() };
            *start += passes * length;
            interrupt.check()?;
        }
    }

    /// Where other ranks go on after those of `division` have stopped at `at`.
    pub fn stop(
        &self,
        division: Division,
        origin: &Origin,
        at: Position,
        interrupt: &Interrupt,
    ) -> Result<Cursor> {
        let (mut cursor, plan, steps) = self.locate(division, origin, at, &mut None, interrupt)?;
        if steps >= plan.steps().max(1) {
            return Err(Error::invalid("the state is corrupt: its step lies past its epoch's end"));
        }
        cursor
            .stops
            .extend((steps > 0).then(|| Stop { slicing: Planner::slicing(division), steps }));
        Ok(cursor)
    }
}
