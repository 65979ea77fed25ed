//! Epochs that are one pass each over streamed data.

use std::collections::VecDeque;
use std::sync::Arc;

use super::stream::Stream;
use super::{Feed, Item, Pick, Step, spare_count};
use crate::loader::Setup;
use crate::loader::progress::{Origin, Position};
use crate::sampler::Last;
use crate::{Error, Result};

pub struct StreamedFeed {
    setup: Arc<Setup>,
    origin: Origin,
    stream: Stream,
    /// The position that the stream stands at, once it has started.
    next: Option<Position>,
    /// Read ahead, to tell whether a batch is the last.
    ahead: VecDeque<Pick>,
    /// Met while reading ahead, and raised by the step that gets there.
    failure: Option<Error>,
    behind: VecDeque<Item>,
}

impl StreamedFeed {
    pub fn new(setup: Arc<Setup>, origin: Origin, stream: Stream) -> Self {
        StreamedFeed {
            setup,
            origin,
            stream,
            next: None,
            ahead: VecDeque::new(),
            failure: None,
            behind: VecDeque::new(),
        }
    }

    fn read_step(&mut self) -> Result<Step> {
        let options = &self.setup.options;
        let size = options.batch_size;
        let spares = spare_count(&self.setup);
        let least = if options.last == Last::Drop { size } else { 1 };
        while self.failure.is_none() && self.ahead.len() < size + least.max(spares) {
            match self.stream.next() {
                Ok(Some(pick)) => self.ahead.push_back(pick),
                Ok(None) => break,
                Err(error) => self.failure = Some(error),
            }
        }
        if let Some(error) = self.failure.take_if(|_| self.ahead.len() < size) {
            return Err(error);
        }
        let real = if self.ahead.len() < least { 0 } else { self.ahead.len().min(size) };
        let picks: Vec<_> = self.ahead.drain(..real).collect();
        let after = self.ahead.iter().take(spares).map(|pick| pick.item.clone());
        let mut step = Step {
            spares: self.behind.iter().cloned().chain(after).collect(),
            ends_epoch: self.ahead.len() < least && self.failure.is_none(),
            losses: std::mem::take(&mut self.stream.losses),
            picks,
            real,
            ..Step::default()
        };
        self.behind
            .extend(step.picks[real.saturating_sub(spares)..].iter().map(|pick| pick.item.clone()));
        self.behind.drain(..self.behind.len().saturating_sub(spares));
        if options.last == Last::Pad {
            step.pad(size)?;
        }
        Ok(step)
    }
}

impl Feed for StreamedFeed {
    fn step(&mut self, at: Position) -> Result<Step> {
        if at.step == 0 || self.next != Some(at) {
            self.stream.start(at.epoch);
            (self.ahead, self.behind, self.failure) = Default::default();
            self.stream.losses.clear();
            let (cursor, steps) = self.origin.within_epoch(at);
            let too_short = || Error::invalid("the data ends before the step that the state names");
            for _ in 0..cursor.read {
                self.stream.next()?.ok_or_else(too_short)?;
                self.stream.losses.clear();
            }
            for _ in 0..steps {
                if self.read_step()?.ends_epoch {
                    return Err(too_short());
                }
            }
        }
        let step = self.read_step()?;
        self.next = Some(at.next(step.ends_epoch));
        Ok(step)
    }
}
