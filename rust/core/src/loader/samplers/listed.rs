//! Steps whose samples the caller lists.

use std::sync::Arc;

use super::{Item, OnSample, SampleRef, Sampler, Step, known_corruption, pass_rng};
use crate::Result;
use crate::loader::Config;
use crate::loader::activity::Activity;
use crate::loader::index_lists::IndexList;
use crate::loader::progress::Position;

pub struct ListedSampler {
    pub config: Arc<Config>,
    pub activity: Arc<Activity>,
}

impl Sampler for ListedSampler {
    fn step(&mut self, at: Position, _: OnSample) -> Result<Step> {
        let IndexList { ids, ends_epoch } = self.activity.lists.pop(&self.activity.interrupt())?;
        // A sample may come several times in an epoch, and each time gets a crop of its own.
        let rng = pass_rng(&self.config, 0, at.epoch).with(self.config.ranks.rank).with(at.step);
        let refs = (0..).zip(&ids).map(|(place, &id)| SampleRef {
            item: Item::Id { source: 0, id },
            rng: rng.with(place).with(id),
        });
        let known = known_corruption(&self.config, at)?;
        Ok(Step { refs: refs.collect(), real: ids.len(), ends_epoch, known, ..Step::default() })
    }

    fn is_ready(&self) -> bool {
        !self.activity.lists.is_empty()
    }
}
