//! Epochs that are one pass each over indexed data.

use std::sync::Arc;

use super::{Feed, Item, Pick, Step, ensure_room_for, known_damage, pass_draws};
use crate::Result;
use crate::loader::Setup;
use crate::loader::progress::{Origin, Position};
use crate::sampler::Last;

pub struct IndexedFeed {
    pub setup: Arc<Setup>,
    pub count: u64,
    pub origin: Origin,
}

impl Feed for IndexedFeed {
    fn step(&mut self, at: Position) -> Result<Step> {
        let (setup, rank) = (&*self.setup, self.setup.ranks.rank);
        let (cursor, number) = self.origin.within_epoch(at);
        let pass = setup.pass(0, self.count, &cursor, at.epoch);
        let steps = setup.division().steps(pass.remaining())?;
        let mut step = Step {
            ends_epoch: number + 1 >= steps.count,
            known: known_damage(setup, at)?,
            ..Step::default()
        };
        if number >= steps.count {
            return Ok(step);
        }
        let draws = pass_draws(setup, 0, at.epoch);
        let pick = |id| Pick { item: Item::Id { source: 0, id }, draws: draws.with(id) };
        let range = steps.range(rank, number);
        ensure_room_for(range.end - range.start)?;
        step.picks.extend(range.map(|index| pick(pass.id(rank, index))));
        step.real = step.picks.len();
        if setup.options.last == Last::Pad {
            if step.picks.is_empty() {
                step.picks.push(pick(pass.id(0, 0)));
            }
            step.pad(setup.options.batch_size)?;
        }
        Ok(step)
    }
}
