//! Turns a position into the samples of that step, by the plan or by reading on.

mod indexed;
mod stream;
mod streamed;

use std::sync::Arc;

use super::Setup;
use crate::Result;
use crate::dataset::{Data, Sample};
use crate::error::DataError;
use crate::io::Interrupt;
use crate::plan::{Purpose, Rng};

pub use indexed::{shuffle_of, steps_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub epoch: u64,
    pub step: u64,
}

impl Position {
    pub fn next(self, ends_epoch: bool) -> Position {
        match ends_epoch {
            true => Position { epoch: self.epoch + 1, step: 0 },
            false => Position { step: self.step + 1, ..self },
        }
    }
}

#[derive(Clone)]
pub enum Item {
    /// A sample of an indexed source, yet to be fetched.
    Id {
        source: usize,
        id: u64,
    },
    Held(Arc<dyn Sample>),
}

#[derive(Clone)]
pub struct Pick {
    pub item: Item,
    pub draws: Rng,
}

#[derive(Default)]
pub struct Step {
    /// Empty only where an epoch has no batch at all.
    pub picks: Vec<Pick>,
    /// The picks after this many are padding.
    pub real: usize,
    pub ends_epoch: bool,
    /// Damage that was passed over on the way to these samples.
    pub losses: Vec<DataError>,
    /// Streamed samples near this step, which can stand in for bad ones.
    pub spares: Vec<Item>,
}

impl Step {
    /// Repeats the picks until there are `size`.
    fn pad(&mut self, size: usize) {
        let real = self.picks.len();
        if real > 0 {
            (real..size).for_each(|n| self.picks.push(self.picks[n % real].clone()));
        }
    }
}

pub trait Feed: Send {
    /// Cheapest when `at` follows the position of the last call.
    fn step(&mut self, at: Position) -> Result<Step>;
}

pub fn new(setup: &Arc<Setup>, interrupt: Interrupt) -> Box<dyn Feed> {
    match &setup.sources[0] {
        Data::Indexed(data) => {
            Box::new(indexed::IndexedFeed { setup: setup.clone(), data: data.clone() })
        }
        Data::Streamed(data) => {
            let stream = stream::Stream::new(setup.clone(), 0, data.clone(), interrupt);
            Box::new(streamed::StreamedFeed::new(setup.clone(), stream))
        }
    }
}

/// The root of the draws for the samples of one pass over one source.
fn pass_draws(setup: &Setup, source: usize, pass: u64) -> Rng {
    Rng::new(setup.options.seed, Purpose::Sample).with(source as u64).with(pass)
}
