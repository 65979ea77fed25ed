//! Epochs that are one pass each over streamed data.

use std::collections::VecDeque;
use std::sync::Arc;

use super::OnSample;
use super::stream::Stream;
use super::{Item, SampleRef, Sampler, Step, spare_count};
use crate::loader::Config;
use crate::loader::progress::{Origin, Position};
use crate::sampler::Last;
use crate::{Error, Result};

/// A batch for a writer ends with the sample that brings it to this size.
const EXPORT_BYTES: u64 = 512 << 10;

pub struct StreamedSampler {
    config: Arc<Config>,
    origin: Origin,
    stream: Stream,
    /// The position that the stream stands at, once it has started.
    next: Option<Position>,
    /// Read ahead, to tell whether a batch is the last.
    ahead: VecDeque<SampleRef>,
    /// Met while reading ahead, and raised by the step that gets there.
    failure: Option<Error>,
    behind: VecDeque<Item>,
}

impl StreamedSampler {
    pub fn new(config: Arc<Config>, origin: Origin, stream: Stream) -> Self {
        StreamedSampler {
            config,
            origin,
            stream,
            next: None,
            ahead: VecDeque::new(),
            failure: None,
            behind: VecDeque::new(),
        }
    }

    fn read_step(&mut self, on_sample: OnSample) -> Result<Step> {
        let options = &self.config.options;
        let (mut size, spares) = (options.batch_size, spare_count(&self.config));
        let least = if options.last == Last::Drop { size } else { 1 };
        let mut bytes: u64 = self.ahead.iter().map(|own| own.item.stored_bytes()).sum();
        loop {
            // A writer also gets all that came before a failure.
            if options.exports && (bytes >= EXPORT_BYTES || self.failure.is_some()) {
                size = size.min(self.ahead.len()).max(1);
            }
            if self.failure.is_some() || self.ahead.len() >= size + least.max(spares) {
                break;
            }
            match self.stream.next() {
                Ok(Some(own)) => {
                    bytes += own.item.stored_bytes();
                    on_sample(&own).map(|()| self.ahead.push_back(own))?
                }
                Ok(None) => break,
                Err(error) => self.failure = Some(error),
            }
        }
        if let Some(error) = self.failure.take_if(|_| self.ahead.len() < size) {
            return Err(error);
        }
        let real = if self.ahead.len() < least { 0 } else { self.ahead.len().min(size) };
        let refs: Vec<_> = self.ahead.drain(..real).collect();
        let after = self.ahead.iter().take(spares).map(|sample_ref| sample_ref.item.clone());
        let mut step = Step {
            spares: self.behind.iter().cloned().chain(after).collect(),
            ends_epoch: self.ahead.len() < least && self.failure.is_none(),
            losses: std::mem::take(&mut self.stream.losses),
            refs,
            real,
            ..Step::default()
        };
        self.behind.extend(
            step.refs[real.saturating_sub(spares)..]
                .iter()
                .map(|sample_ref| sample_ref.item.clone()),
        );
        self.behind.drain(..self.behind.len().saturating_sub(spares));
        if options.last == Last::Pad {
            step.pad(size)?;
        }
        Ok(step)
    }
}

impl Sampler for StreamedSampler {
    fn step(&mut self, at: Position, on_sample: OnSample) -> Result<Step> {
        if at.step == 0 || self.next != Some(at) {
            self.stream.start(at.epoch);
            (self.ahead, self.behind, self.failure) = Default::default();
            self.stream.losses.clear();
            let (cursor, steps) = self.origin.within_epoch(at);
            let mut has_ended = false;
            for _ in 0..cursor.read {
                has_ended = self.stream.next()?.is_none();
                self.stream.losses.clear();
                if has_ended {
                    break;
                }
            }
            for _ in 0..steps {
                has_ended |= self.read_step(&mut |_| Ok(()))?.ends_epoch;
                if has_ended {
                    break;
                }
            }
            // With uneven steps, the state may be that of a rank which has more.
            if has_ended && self.config.options.last != Last::Uneven {
                return Err(Error::invalid("the data ends before the step that the state names"));
            }
        }
        let step = self.read_step(on_sample)?;
        self.next = Some(at.next(step.ends_epoch));
        Ok(step)
    }
}
