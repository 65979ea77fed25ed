//! Epochs that are one pass each over indexed data.

use std::sync::Arc;

use super::OnSample;
use super::{Item, SampleRef, Sampler, Step, ensure_room_for, known_corruption, pass_rng};
use crate::Result;
use crate::loader::Config;
use crate::loader::progress::{Origin, Position};
use crate::sampler::Last;

pub struct IndexedSampler {
    pub config: Arc<Config>,
    pub count: u64,
    pub origin: Origin,
}

impl Sampler for IndexedSampler {
    fn step(&mut self, at: Position, _: OnSample) -> Result<Step> {
        let (config, rank) = (&*self.config, self.config.ranks.rank);
        let (cursor, number) = self.origin.within_epoch(at);
        let pass = config.pass(0, self.count, &cursor, at.epoch);
        let steps = config.division().steps(pass.remaining())?;
        let mut step = Step {
            ends_epoch: number + 1 >= steps.count_of(rank),
            known: known_corruption(config, at)?,
            ..Step::default()
        };
        if number >= steps.count_of(rank) {
            return Ok(step);
        }
        let rng = pass_rng(config, 0, at.epoch);
        let sample_ref = |id| SampleRef { item: Item::Id { source: 0, id }, rng: rng.with(id) };
        let range = steps.range(rank, number);
        ensure_room_for(range.end - range.start)?;
        step.refs.extend(pass.ids(rank, range).into_iter().map(sample_ref));
        step.real = step.refs.len();
        if config.options.last == Last::Pad {
            if step.refs.is_empty() {
                step.refs.push(sample_ref(pass.id(0, 0)));
            }
            step.pad(config.options.batch_size)?;
        }
        Ok(step)
    }
}
