//! The steps of one loop in turn, as one consumer gets them.

use super::Setup;
use super::engine::{Feeder, Stretch};
use super::feed::Step;
use super::progress::Position;
use crate::Result;
use crate::error::guard;

pub struct Steps<'a> {
    pub feeder: Feeder,
    setup: &'a Setup,
    /// It starts at the next step.
    rest: Stretch,
    has_ended: bool,
}

impl<'a> Steps<'a> {
    pub fn new(setup: &'a Setup, feeder: Feeder, stretch: Stretch) -> Self {
        Steps { feeder, setup, rest: stretch, has_ended: false }
    }
}

impl Iterator for Steps<'_> {
    /// Nothing follows an error.
    type Item = Result<(Position, Step)>;

    fn next(&mut self) -> Option<Self::Item> {
        let Stretch { start: at, steps_before, end, consumer } = self.rest;
        if std::mem::replace(&mut self.has_ended, true) {
            return None;
        }
        Some(guard(|| {
            let mut step = self.feeder.feed.step(at)?;
            if steps_before % consumer.workers != consumer.worker {
                let is_others = !step.picks.is_empty();
                step = Step { ends_epoch: step.ends_epoch, is_others, ..Step::default() };
            }
            super::fill::announce(self.setup, &step.picks, &self.feeder.interrupt());
            (self.rest.start, self.rest.steps_before) =
                (at.next(step.ends_epoch), steps_before + 1);
            self.has_ended = Some(self.rest.start.epoch) == end;
            Ok((at, step))
        }))
    }
}
