//! Samples that are much larger than what is made of them, such as a camera's photos.
//!
//! Each is decoded as soon as it has been read, so that no batch of them is ever held in memory.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::Config;
use super::cell::Cell;
use super::decode::decode_sample;
use super::outputs::Sink;
use super::samplers::{Item, SampleRef};
use crate::error::{DataError, Place, guard};
use crate::field::Shape;
use crate::image::Scratch;
use crate::runtime::process::lock;
use crate::sampler::Rng;
use crate::source::{Names, Sample, Value};
use crate::{Error, Result};

/// A batch that takes less than this as it is stored may be held.
const BATCH_BYTES: u64 = 128 << 20;
const MIN_SAMPLE_BYTES: u64 = 256 << 10;
/// A smaller output is taken for a label, which leaves a large value as large as it was.
const MIN_OUTPUT_BYTES: usize = 256;

/// Told of each sample that has been read for a step. It may wait.
pub type OnSample<'a> = &'a mut dyn FnMut(&SampleRef) -> Result<()>;

/// The stored size from which a sample is large.
pub fn min_bytes(fields: impl Iterator<Item = Shape>, batch_size: usize) -> u64 {
    let mut bytes = 0usize;
    for shape in fields {
        match shape {
            Shape::Fixed(layout) => bytes = bytes.saturating_add(layout.bytes()),
            // Its layout depends on the whole batch.
            Shape::Inferred => return u64::MAX,
            _ => {}
        }
    }
    let least = MIN_SAMPLE_BYTES.max(BATCH_BYTES / batch_size as u64);
    if bytes < MIN_OUTPUT_BYTES { u64::MAX } else { least.max((bytes as u64).saturating_mul(2)) }
}

pub struct LargeSample {
    place: Place,
    key: Vec<u8>,
    stored_bytes: u64,
    rng: Rng,
    state: Mutex<State>,
}

enum State {
    /// With an error that is not the data's, if decoding has met one.
    Stored(Arc<dyn Sample>, Option<Error>),
    /// One for each output.
    Decoded(Result<Vec<Cell>, Box<DataError>>),
}

impl LargeSample {
    pub fn new(sample: Arc<dyn Sample>, rng: Rng) -> LargeSample {
        let (place, key, stored_bytes) = (sample.place(), sample.key(), sample.stored_bytes());
        LargeSample {
            place,
            key,
            stored_bytes,
            rng,
            state: Mutex::new(State::Stored(sample, None)),
        }
    }

    pub fn of(own: &SampleRef) -> Option<&LargeSample> {
        let Item::Fetched { sample, .. } = &own.item else { return None };
        (&**sample as &dyn Any).downcast_ref()
    }

    /// Only the first call does anything.
    pub fn decode(&self, config: &Config, scratch: &mut Scratch) {
        let mut state = lock(&self.state);
        let State::Stored(sample, failure @ None) = &mut *state else { return };
        let decoded = guard(|| {
            let cells = config.outputs.shapes().map(|shape| Cell::new(shape, || None));
            let mut cells = cells.collect::<Result<Vec<_>>>()?;
            let mut sinks: Vec<_> = cells.iter_mut().map(Cell::sink).collect();
            decode_sample(config, &**sample, &self.rng, scratch, &mut sinks, 0).map(|()| cells)
        });
        match decoded {
            Ok(cells) => *state = State::Decoded(Ok(cells)),
            Err(Error::Data(error)) => *state = State::Decoded(Err(error)),
            Err(error) => *failure = Some(error),
        }
    }

    /// Copies its outputs to place `at` of the sinks.
    pub fn copy_to(
        &self,
        config: &Config,
        scratch: &mut Scratch,
        sinks: &mut [Sink],
        at: usize,
    ) -> Result<()> {
        loop {
            self.decode(config, scratch);
            match &mut *lock(&self.state) {
                State::Stored(_, failure) => failure.take().map_or(Ok(()), Err)?,
                State::Decoded(Err(error)) => return Err(Error::Data(error.clone())),
                State::Decoded(Ok(cells)) => {
                    cells.iter().zip(sinks).for_each(|(cell, sink)| cell.copy_to(sink, at));
                    return Ok(());
                }
            }
        }
    }
}

impl Sample for LargeSample {
    fn place(&self) -> Place {
        self.place.clone()
    }

    fn key(&self) -> Vec<u8> {
        self.key.clone()
    }

    fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    fn values<'a>(&'a self, _: &Names, _: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        unreachable!("it is only read through copy_to")
    }

    fn describe_names(&self) -> String {
        String::new()
    }
}
