//! Steps from the plans of one indexed source.

use std::sync::Arc;

use super::{Item, OnSample, SampleRef, Sampler, Step, known_corruption, measured, pass_rng};
use crate::loader::Config;
use crate::loader::grouping::Rule;
use crate::loader::planning::Planner;
use crate::loader::progress::{Origin, Position};
use crate::sampler::{Cursor, Last};
use crate::{Interrupt, Result};

pub struct PlannedSampler {
    pub config: Arc<Config>,
    pub origin: Origin,
    pub interrupt: Interrupt,
    /// For [`Planner::locate`].
    pub known: Option<(Cursor, u64)>,
}

impl Sampler for PlannedSampler {
    fn step(&mut self, at: Position, _: OnSample) -> Result<Step> {
        let (config, rank) = (&*self.config, self.config.ranks.rank);
        let (planner, options) =
            (Planner::of(config).expect("it was made for one"), &config.options);
        let (cursor, plan, number) = planner.locate(
            config.division(),
            &self.origin,
            at,
            &mut self.known,
            &self.interrupt,
        )?;
        let (steps, grouping) = (planner.steps_in(&plan), planner.grouping);
        let ends_epoch =
            options.steps_per_epoch.map_or(number + 1 >= steps, |all| at.step + 1 == all);
        let mut step = Step { ends_epoch, known: known_corruption(config, at)?, ..Step::default() };
        if number >= steps {
            return Ok(step);
        }
        let (own, rng) = (plan.ids(rank, number), pass_rng(config, 0, cursor.pass));
        // A rank that has no sample left repeats one of the first rank's.
        let ids = if own.is_empty() { &plan.ids(0, number)[..1] } else { own };
        for (place, id) in (0..).zip(ids.iter().map(|&id| u64::from(id))) {
            let rng = match grouping.weights {
                // Each time that a sample is drawn, it gets a crop of its own.
                Some(_) => rng.with(rank).with(at.step).with(at.epoch).with(place).with(id),
                None => rng.with(id),
            };
            let mut own = SampleRef { item: Item::Id { source: 0, id }, rng };
            measured(config, grouping, &mut own, &self.interrupt)?;
            step.refs.push(own);
        }
        (step.real, step.size) = (own.len(), grouping.size(plan.bucket(number)));
        let is_cycling = options.steps_per_epoch.is_some();
        if (is_cycling || options.last == Last::Pad) && !matches!(grouping.rule, Rule::Budget(_)) {
            step.pad(options.batch_size)?;
        }
        if is_cycling {
            step.real = step.refs.len();
        }
        Ok(step)
    }
}
