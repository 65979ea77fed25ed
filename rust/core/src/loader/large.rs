//! Samples that are much larger than what is made of them, such as a camera's photos.
//!
//! Each is decoded as soon as it has been read, so that no batch of them is ever held in memory.

use std::sync::{Arc, Mutex};

use super::Config;
use super::cell::Cell;
use super::sink::Sink;
use crate::error::{DataError, Place, guard};
use crate::image::Scratch;
use crate::runtime::process::lock;
use crate::sampler::Rng;
use crate::source::{Names, Sample, Value};
use crate::{Error, Result};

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

    /// Only the first call does anything.
    pub fn decode(&self, config: &Config, scratch: &mut Scratch) {
        let mut state = lock(&self.state);
        let State::Stored(sample, failure @ None) = &mut *state else { return };
        let decoded = guard(|| {
            let cells = config.outputs.shapes().map(|shape| Cell::new(shape, || None));
            let mut cells = cells.collect::<Result<Vec<_>>>()?;
            let mut sinks: Vec<_> = cells.iter_mut().map(Cell::sink).collect();
            config.decode_sample(&**sample, &self.rng, scratch, &mut sinks, 0).map(|()| cells)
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
}
