//! Epochs that are one pass each over indexed data.

use std::sync::Arc;

use super::{Feed, Item, Pick, Position, Step, pass_draws};
use crate::Result;
use crate::dataset::Indexed;
use crate::loader::{OnError, Options, Setup, Shuffling};
use crate::plan::{Last, Order, Pass, Shuffle, Steps};

const WINDOW_BYTES: u64 = 1 << 30;

pub fn shuffle_of(data: &dyn Indexed, options: &Options) -> Shuffle {
    match options.shuffle {
        Shuffling::None => Shuffle::None,
        Shuffling::Global => Shuffle::Global,
        Shuffling::Window => Shuffle::within(
            options.shuffle_window.unwrap_or(WINDOW_BYTES),
            data.count(),
            data.sample_bytes(),
        ),
    }
}

pub fn steps_of(samples: u64, setup: &Setup) -> Result<Steps> {
    Steps::new(samples, setup.ranks.world_size, setup.options.batch_size as u64, setup.options.last)
}

pub struct IndexedFeed {
    pub setup: Arc<Setup>,
    pub data: Arc<dyn Indexed>,
}

impl Feed for IndexedFeed {
    fn step(&mut self, at: Position) -> Result<Step> {
        let Setup { options, ranks, shuffles, .. } = &*self.setup;
        let losses = match self.data.damage() {
            [first, ..] if options.on_error == OnError::Raise => {
                return Err(first.clone().skippable());
            }
            damage if at.step == 0 => damage.to_vec(),
            _ => Vec::new(),
        };
        let order = Order::new(self.data.count(), shuffles[0], options.seed, [0, at.epoch]);
        let pass = Pass::new(order, Vec::new(), ranks.world_size);
        let steps = steps_of(pass.remaining(), &self.setup)?;
        let mut step = Step { ends_epoch: at.step + 1 >= steps.count, losses, ..Step::default() };
        if at.step >= steps.count {
            return Ok(step);
        }
        let draws = pass_draws(&self.setup, 0, at.epoch);
        let pick = |id| Pick { item: Item::Id { source: 0, id }, draws: draws.with(id) };
        step.picks
            .extend(steps.range(ranks.rank, at.step).map(|index| pick(pass.id(ranks.rank, index))));
        step.real = step.picks.len();
        if options.last == Last::Pad {
            if step.picks.is_empty() {
                step.picks.push(pick(pass.id(0, 0)));
            }
            step.pad(options.batch_size);
        }
        Ok(step)
    }
}
