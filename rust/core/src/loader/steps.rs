//! The steps of one loop in turn, as one consumer gets them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::feed::{self, Feed, Step};
use super::progress::{Origin, Position};
use super::{Consumer, Setup};
use crate::error::guard;
use crate::{Interrupt, Result};

/// A feed, and the flag that interrupts its reads.
pub struct Feeder {
    pub feed: Box<dyn Feed>,
    pub origin: Origin,
    pub cancelled: Arc<AtomicBool>,
}

impl Feeder {
    pub fn new(setup: &Arc<Setup>, origin: &Origin) -> Feeder {
        let cancelled = Arc::<AtomicBool>::default();
        Feeder {
            feed: feed::new(setup, origin, Interrupt::from_flag(cancelled.clone())),
            origin: origin.clone(),
            cancelled,
        }
    }

    pub fn interrupt(&self) -> Interrupt {
        Interrupt::from_flag(self.cancelled.clone())
    }
}

/// The steps that an engine prepares.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start: Position,
    /// How many steps of the loop lie before `start`.
    pub steps_before: u64,
    /// The epoch before which it ends.
    pub end: Option<u64>,
    pub consumer: Consumer,
}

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
