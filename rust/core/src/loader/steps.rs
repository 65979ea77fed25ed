//! The steps of one loop in turn, as one consumer gets them.

use std::sync::Arc;

use super::Config;
use super::activity::Activity;
use super::progress::{Origin, Position};
use super::samplers::OnSample;
use super::samplers::{self, Sampler, Step};
use crate::Result;
use crate::error::guard;

/// How a loop is consumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consumer {
    /// It gets steps `worker`, `worker + workers` and so on, and that share of the threads.
    pub worker: u64,
    pub workers: u64,
    /// Whether a batch counts as received only once it is confirmed.
    pub confirms: bool,
}

/// The steps that an engine prepares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StepRange {
    pub start: Position,
    /// How many steps of the loop lie before `start`.
    pub steps_before: u64,
    /// The epoch before which it ends.
    pub end: Option<u64>,
    pub consumer: Consumer,
}

pub struct Steps {
    pub activity: Arc<Activity>,
    sampler: Box<dyn Sampler>,
    /// It starts at the next step.
    rest: StepRange,
    has_ended: bool,
}

impl Steps {
    pub fn new(
        config: &Arc<Config>,
        origin: &Origin,
        range: StepRange,
        activity: Arc<Activity>,
    ) -> Self {
        Steps::of_sampler(samplers::new(config, origin, &activity), range, activity)
    }

    /// For a caller with an order of its own.
    pub fn of_sampler(
        sampler: Box<dyn Sampler>,
        range: StepRange,
        activity: Arc<Activity>,
    ) -> Self {
        Steps { activity, sampler, rest: range, has_ended: false }
    }

    /// For another loop, in which open streams go on where they stand.
    pub fn with_range(self, range: StepRange) -> Self {
        Steps { rest: range, has_ended: false, ..self }
    }

    pub fn workers(&self) -> u64 {
        self.rest.consumer.workers
    }

    pub fn is_ready(&self) -> bool {
        self.sampler.is_ready()
    }

    /// Nothing follows an error.
    pub fn next(&mut self, on_sample: OnSample) -> Option<Result<(Position, Step)>> {
        let StepRange { start: at, steps_before, end, consumer } = self.rest;
        if std::mem::replace(&mut self.has_ended, true) {
            return None;
        }
        Some(guard(|| {
            let step = if steps_before % consumer.workers == consumer.worker {
                self.sampler.step(at, on_sample)?
            } else {
                let Step { ends_epoch, refs, .. } = self.sampler.step(at, &mut |_| Ok(()))?;
                Step { ends_epoch, is_others: !refs.is_empty(), ..Step::default() }
            };
            (self.rest.start, self.rest.steps_before) =
                (at.next(step.ends_epoch), steps_before + 1);
            self.has_ended = Some(self.rest.start.epoch) == end;
            Ok((at, step))
        }))
    }
}
