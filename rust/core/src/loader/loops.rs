//! The consumer's side of a loader: its loops, and how far they have come.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::budget::Budget;
use super::engine::{Engine, Feeder};
use super::feed::Position;
use super::stats::{Figure, Received};
use super::{Batch, Setup, Shuffling};
use crate::error::DataError;
use crate::io::Interrupt;
use crate::process::PerProcess;
use crate::{Error, Result};

pub struct Loader {
    setup: Arc<Setup>,
    /// The step after the last that was delivered.
    at: Position,
    loops: HashMap<LoopId, Loop>,
    loops_begun: u64,
    /// The feed of the last loop that ran to its end.
    feeder: PerProcess<std::sync::Mutex<Option<Feeder>>>,
    received: Received,
    notices: Vec<Notice>,
    closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoopId(u64);

struct Loop {
    engine: Engine,
    at: Position,
    /// The epoch before which it ends.
    end: Option<u64>,
    budget: Budget,
}

pub enum Next {
    Batch(Batch),
    /// Nothing yet: ask again, after checking for signals.
    Pending,
    End,
}

/// Something that the user should be warned of.
pub enum Notice {
    Loss(DataError),
    Usage(String),
}

impl Loader {
    pub fn new(setup: Setup) -> Loader {
        Loader {
            setup: Arc::new(setup),
            at: Position::default(),
            loops: HashMap::new(),
            loops_begun: 0,
            feeder: PerProcess::default(),
            received: Received::default(),
            notices: Vec::new(),
            closed: false,
        }
    }

    /// The steps of one whole loop.
    pub fn steps(&self) -> Result<u64> {
        match (self.setup.epoch_steps()?, self.setup.options.epochs) {
            (Some(steps), Some(epochs)) => Ok(steps.saturating_mul(epochs)),
            (_, None) => Err(Error::Mistyped("a loader with epochs=None has no length".into())),
            (None, _) => Err(Error::Mistyped("streamed data has no length".into())),
        }
    }

    pub fn set_epoch(&mut self, epoch: u64) {
        self.at = Position { epoch, step: 0 };
    }

    /// Starts the threads of a new loop.
    pub fn begin(&mut self) -> Result<LoopId> {
        self.check_open()?;
        let options = &self.setup.options;
        if self.at.step > 0 && options.shuffle != Shuffling::None {
            self.notices.push(Notice::Usage(format!(
                "the last loop stopped within epoch {}, so this one repeats that epoch's order; \
                 call set_epoch() to choose the epoch",
                self.at.epoch
            )));
        }
        self.at.step = 0;
        let end = options.epochs.map(|epochs| self.at.epoch + epochs);
        let feeder = crate::process::lock(self.feeder.get())
            .take()
            .unwrap_or_else(|| Feeder::new(&self.setup));
        let engine = Engine::start(&self.setup, feeder, self.at, end)?;
        self.loops_begun += 1;
        let id = LoopId(self.loops_begun);
        self.loops.insert(id, Loop { engine, at: self.at, end, budget: Budget::default() });
        Ok(id)
    }

    /// Waits for at most [`Interrupt::PERIOD`]. An error ends the loop.
    pub fn next(&mut self, id: LoopId) -> Result<Next> {
        self.check_open()?;
        let Some(mut running) = self.loops.remove(&id) else { return Ok(Next::End) };
        let next = self.advance(&mut running)?;
        if Some(running.at.epoch) == running.end {
            *crate::process::lock(self.feeder.get()) = running.engine.finish();
        } else {
            self.loops.insert(id, running);
        }
        Ok(next)
    }

    fn advance(&mut self, running: &mut Loop) -> Result<Next> {
        if running.engine.is_orphaned() {
            running.engine =
                Engine::start(&self.setup, Feeder::new(&self.setup), running.at, running.end)?;
        }
        let started = Instant::now();
        let delivery = running.engine.next(Interrupt::PERIOD);
        self.received.waited += started.elapsed();
        let Some(delivery) = delivery.transpose()? else { return Ok(Next::Pending) };
        let limit = self.setup.options.max_errors;
        let charged = running.budget.charge(
            limit,
            delivery.good as u64,
            &delivery.losses,
            delivery.ends_epoch,
        );
        self.received.skipped += delivery.losses.len() as u64;
        self.notices.extend(delivery.losses.into_iter().map(Notice::Loss));
        charged?;
        if delivery.batch.is_none() && delivery.ends_epoch && running.at.step == 0 {
            let message =
                "the epoch has no batch: the data is empty, or last=\"drop\" drops all of it";
            if running.end.is_none() {
                return Err(Error::invalid(message));
            }
            self.notices.push(Notice::Usage(message.into()));
        }
        running.at = running.at.next(delivery.ends_epoch);
        self.at = running.at;
        let Some(batch) = delivery.batch else { return Ok(Next::Pending) };
        self.received.samples += batch.size as u64;
        self.received.batches += 1;
        Ok(Next::Batch(batch))
    }

    /// Stops a loop that the consumer has left.
    pub fn abandon(&mut self, id: LoopId) {
        self.loops.remove(&id);
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn stats(&self) -> Vec<(&'static str, Figure)> {
        let (Setup { work, pools, threads, .. }, received) = (&*self.setup, self.received);
        vec![
            ("samples", Figure::Count(received.samples)),
            ("batches", Figure::Count(received.batches)),
            ("skipped", Figure::Count(received.skipped)),
            ("threads", Figure::Count(*threads as u64)),
            ("buffers_allocated", Figure::Count(pools.iter().map(|pool| pool.allocations()).sum())),
            ("read_seconds", Figure::Seconds(work.read.seconds())),
            ("decode_seconds", Figure::Seconds(work.decode.seconds())),
            ("resize_seconds", Figure::Seconds(work.resize.seconds())),
            ("wait_seconds", Figure::Seconds(received.waited.as_secs_f64())),
        ]
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.loops.clear();
        self.feeder = PerProcess::default();
        self.setup.pools.iter().for_each(|pool| pool.clear());
    }

    fn check_open(&self) -> Result<()> {
        if self.closed { Err(Error::invalid("the loader is closed")) } else { Ok(()) }
    }
}
