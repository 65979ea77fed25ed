//! Turns a position into the samples of that step, by arithmetic or by reading on.

mod bucketed;
mod cycling;
mod indexed;
mod interleave;
mod listed;
mod planned;
mod shard_counts;
mod shard_readers;
mod stream;
mod streamed;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::activity::Activity;
use super::error_budget::judge_known;
use super::grouping::Grouping;
use super::large::LargeSample;
use super::progress::{Origin, Position};
use super::{Config, OnError};
use crate::error::DataError;
use crate::image::{Scratch, Size};
use crate::runtime::memory::ensure_room;
use crate::sampler::{Last, Purpose, Rng};
use crate::source::{Data, Lost, Sample};
use crate::{Error, Interrupt, Result};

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

    /// Zero until it is fetched.
    fn stored_bytes(&self) -> u64 {
        if let Item::Fetched { sample, .. } = self { sample.stored_bytes() } else { 0 }
    }
}

#[derive(Clone)]
pub struct SampleRef {
    pub item: Item,
    pub rng: Rng,
}

impl SampleRef {
    pub fn large(&self) -> Option<&LargeSample> {
        let Item::Fetched { sample, .. } = &self.item else { return None };
        (&**sample as &dyn std::any::Any).downcast_ref()
    }

    pub fn fetched(config: &Config, source: usize, mut sample: Arc<dyn Sample>, rng: Rng) -> Self {
        if sample.stored_bytes() >= config.large_bytes {
            config.work.has_large_samples.store(true, Relaxed);
            sample = Arc::new(LargeSample::new(sample, rng.clone()));
        }
        SampleRef { item: Item::Fetched { source, sample }, rng }
    }
}

#[derive(Default)]
pub struct Step {
    /// Empty where the epoch has no batch left, or the step is another worker's.
    pub refs: Vec<SampleRef>,
    pub is_others: bool,
    /// The refs after this many are padding.
    pub real: usize,
    pub ends_epoch: bool,
    /// Corruption that was skipped on the way to these samples.
    pub losses: Vec<DataError>,
    /// Corruption that indexing found.
    pub known: Vec<DataError>,
    /// Streamed samples near this step, which can replace bad ones.
    pub spares: Vec<Item>,
    /// That of its bucket.
    pub size: Option<Size>,
}

impl Step {
    /// Repeats the refs until there are `size`.
    fn pad(&mut self, size: usize) -> Result<()> {
        let real = self.refs.len();
        if real > 0 {
            ensure_room_for(size as u64)?;
            (real..size).for_each(|n| self.refs.push(self.refs[n % real].clone()));
        }
        Ok(())
    }
}

/// Fails where keeping track of so many samples in one step would abort the process.
fn ensure_room_for(samples: u64) -> Result<()> {
    Ok(ensure_room((samples as usize).saturating_mul(4 * size_of::<SampleRef>()))?)
}

/// Told of each sample that has been read for a step. It may wait.
pub type OnSample<'a> = &'a mut dyn FnMut(&SampleRef) -> Result<()>;

pub trait Sampler: Send {
    /// Cheapest when `at` follows the position of the last call.
    fn step(&mut self, at: Position, on_sample: OnSample) -> Result<Step>;

    /// Whether the next step can be had without waiting for the consumer.
    fn is_ready(&self) -> bool {
        true
    }
}

pub fn new(config: &Arc<Config>, origin: &Origin, activity: &Arc<Activity>) -> Box<dyn Sampler> {
    let (config, origin) = (config.clone(), origin.clone());
    let interrupt = activity.interrupt();
    match (&config.grouping, &config.sources[..]) {
        (None, _) => ungrouped(config, origin, activity),
        (_, [Data::Indexed(_)]) => {
            Box::new(planned::PlannedSampler { config, origin, interrupt, known: None })
        }
        _ => {
            let inner = ungrouped(config.clone(), origin, activity);
            Box::new(bucketed::BucketedSampler::new(config, inner, interrupt))
        }
    }
}

fn ungrouped(config: Arc<Config>, origin: Origin, activity: &Arc<Activity>) -> Box<dyn Sampler> {
    match config.sources[0].clone() {
        _ if config.options.is_listed() => {
            Box::new(listed::ListedSampler { config, activity: activity.clone() })
        }
        _ if config.options.steps_per_epoch.is_some() => {
            Box::new(cycling::CyclingSampler::new(config, &origin, activity))
        }
        Data::Indexed(data) => {
            Box::new(indexed::IndexedSampler { config, count: data.count(), origin })
        }
        Data::Streamed(_) => {
            let stream = stream::Stream::new(config.clone(), 0, origin.order, activity.clone());
            Box::new(streamed::StreamedSampler::new(config, origin, stream))
        }
    }
}

/// The sample's measure. One that has none becomes a bad sample, which says why.
fn measured(
    config: &Config,
    grouping: &Grouping,
    SampleRef { item, .. }: &mut SampleRef,
    interrupt: &Interrupt,
) -> Result<f32> {
    let (source, sample) = match *item {
        Item::Fetched { source, ref sample } => (source, Ok(sample.clone())),
        Item::Id { source, id } if grouping.measure(source, id).is_nan() => {
            let data = config.sources[source].indexed().expect("it has ids");
            (source, data.fetch(&[id], &config.outputs.names, interrupt)?.remove(0).map(Arc::from))
        }
        Item::Id { source, id } => return Ok(grouping.measure(source, id)),
    };
    let measure = |own: Arc<dyn Sample>| config.outputs.measure(&*own, &mut Scratch::default());
    match sample.map_err(Error::Data).and_then(measure) {
        Err(Error::Data(error)) => {
            *item = Item::Fetched { source, sample: Arc::new(Lost(*error)) };
            Ok(f32::NAN)
        }
        measured => measured,
    }
}

/// The corruption that indexing found: an error at once, or the losses of each epoch's first step.
fn known_corruption(config: &Config, at: Position) -> Result<Vec<DataError>> {
    let mut corruption = config.corrupt.iter().flat_map(|data| data.corruption()).cloned();
    match config.options.on_error {
        OnError::Raise => corruption.next().map_or(Ok(Vec::new()), |first| Err(first.skippable())),
        _ if at.step == 0 => {
            config
                .corrupt
                .iter()
                .try_for_each(|data| judge_known(config.options.max_errors, &**data))?;
            Ok(corruption.collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// How many streamed samples next to a batch are kept to replace its bad ones.
fn spare_count(config: &Config) -> usize {
    if config.options.on_error == OnError::Raise || config.options.last == Last::Uneven {
        0
    } else {
        8
    }
}

/// The root of the random numbers for the samples of one pass over one source.
fn pass_rng(config: &Config, source: usize, pass: u64) -> Rng {
    Rng::new(config.options.seed, Purpose::Sample).with(source as u64).with(pass)
}
