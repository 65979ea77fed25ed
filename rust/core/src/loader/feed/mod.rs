//! Turns a position into the samples of that step, by the plan or by reading on.

mod cycling;
mod indexed;
mod interleave;
mod shard_counts;
mod shard_readers;
mod stream;
mod streamed;

use std::sync::Arc;

use super::budget::judge_known;
use super::progress::{Origin, Position};
use super::{OnError, Setup};
use crate::error::DataError;
use crate::runtime::memory::ensure_room;
use crate::sampler::{Purpose, Rng};
use crate::source::{Data, Sample};
use crate::{Interrupt, Result};

#[derive(Clone)]
pub enum Item {
    /// A sample of an indexed source, yet to be fetched.
    Id { source: usize, id: u64 },
    /// One that was fetched ahead, or a sample of a stream.
    Fetched { source: usize, sample: Arc<dyn Sample> },
}

impl Item {
    pub fn source(&self) -> usize {
        let (Item::Id { source, .. } | Item::Fetched { source, .. }) = self;
        *source
    }
}

#[derive(Clone)]
pub struct Pick {
    pub item: Item,
    pub draws: Rng,
}

#[derive(Default)]
pub struct Step {
    /// Empty where the epoch has no batch left, or the step is another worker's.
    pub picks: Vec<Pick>,
    pub is_others: bool,
    /// The picks after this many are padding.
    pub real: usize,
    pub ends_epoch: bool,
    /// Damage that was passed over on the way to these samples.
    pub losses: Vec<DataError>,
    /// Damage that indexing found.
    pub known: Vec<DataError>,
    /// Streamed samples near this step, which can stand in for bad ones.
    pub spares: Vec<Item>,
}

impl Step {
    /// Repeats the picks until there are `size`.
    fn pad(&mut self, size: usize) -> Result<()> {
        let real = self.picks.len();
        if real > 0 {
            ensure_room_for(size as u64)?;
            (real..size).for_each(|n| self.picks.push(self.picks[n % real].clone()));
        }
        Ok(())
    }
}

/// Fails where keeping track of so many samples in one step would abort the process.
fn ensure_room_for(samples: u64) -> Result<()> {
    Ok(ensure_room((samples as usize).saturating_mul(4 * size_of::<Pick>()))?)
}

pub trait Feed: Send {
    /// Cheapest when `at` follows the position of the last call.
    fn step(&mut self, at: Position) -> Result<Step>;
}

pub fn new(setup: &Arc<Setup>, origin: &Origin, interrupt: Interrupt) -> Box<dyn Feed> {
    let (setup, origin) = (setup.clone(), origin.clone());
    match setup.sources[0].clone() {
        _ if setup.options.steps_per_epoch.is_some() => {
            Box::new(cycling::CyclingFeed::new(setup, &origin, &interrupt))
        }
        Data::Indexed(data) => {
            Box::new(indexed::IndexedFeed { setup, count: data.count(), origin })
        }
        Data::Streamed(data) => {
            let stream = stream::Stream::new(setup.clone(), 0, data, origin.order, interrupt);
            Box::new(streamed::StreamedFeed::new(setup, origin, stream))
        }
    }
}

/// The damage that indexing found: an error at once, or the losses of each epoch's first step.
fn known_damage(setup: &Setup, at: Position) -> Result<Vec<DataError>> {
    let mut damage = setup.damaged.iter().flat_map(|data| data.damage()).cloned();
    match setup.options.on_error {
        OnError::Raise => damage.next().map_or(Ok(Vec::new()), |first| Err(first.skippable())),
        _ if at.step == 0 => {
            setup
                .damaged
                .iter()
                .try_for_each(|data| judge_known(setup.options.max_errors, &**data))?;
            Ok(damage.collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// How many streamed samples next to a batch are kept to stand in for its bad ones.
fn spare_count(setup: &Setup) -> usize {
    if setup.options.on_error == OnError::Raise { 0 } else { 8 }
}

/// The root of the draws for the samples of one pass over one source.
fn pass_draws(setup: &Setup, source: usize, pass: u64) -> Rng {
    Rng::new(setup.options.seed, Purpose::Sample).with(source as u64).with(pass)
}
