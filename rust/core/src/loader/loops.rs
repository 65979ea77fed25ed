//! The consumer's side of a loader: its loops, and how far they have come.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::budget::Budget;
use super::engine::Engine;
use super::feed::Item;
use super::progress::{Position, Progress};
use super::stats::{Figure, Received};
use super::steps::{Feeder, Stretch};
use super::{Batch, Setup, Shuffling, state};
use crate::error::Notice;
use crate::process::{PerProcess, lock};
use crate::{Error, Interrupt, Result};

pub struct Loader {
    setup: Arc<Setup>,
    progress: Progress,
    loops: HashMap<LoopId, Loop>,
    loops_begun: u64,
    /// The feed of the last loop that ran to its end, whose streams need not be read again.
    feeder: PerProcess<Mutex<Option<Feeder>>>,
    received: Received,
    notices: Vec<Notice>,
    closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoopId(u64);

/// How a loop is consumed.
#[derive(Clone, Copy, Debug)]
pub struct Consumer {
    /// It gets steps `worker`, `worker + workers` and so on, and that share of the threads.
    pub worker: u64,
    pub workers: u64,
    /// Whether a batch counts as received only once it is confirmed.
    pub confirms: bool,
}

struct Loop {
    /// `None` once it has ended.
    engine: Option<Engine>,
    stretch: Stretch,
    progress: Progress,
    /// The progress after each batch that is yet to be confirmed.
    unconfirmed: VecDeque<Progress>,
    budget: Budget,
    /// Whether a state was loaded since it began, which its batches must not overwrite.
    is_outdated: bool,
}

pub enum Next {
    Batch(Batch),
    /// Nothing yet: ask again, after checking for signals.
    Pending,
    End,
}

impl Loader {
    pub fn new(setup: Setup) -> Loader {
        Loader {
            setup: Arc::new(setup),
            progress: Progress::default(),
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
            (None, _) => Err(Error::Mistyped(
                "streamed data has no length without steps_per_epoch=, nor has data under where="
                    .into(),
            )),
        }
    }

    pub fn set_epoch(&mut self, epoch: u64) {
        let Progress { at, resuming, .. } = self.progress;
        if resuming && at == (Position { epoch: epoch + 1, step: 0 }) {
            self.notices.push(Notice::Usage(format!(
                "the loaded state was saved after the last batch of epoch {epoch}, so set_epoch({epoch}) repeats \
                 that epoch; go on with state[\"epoch\"]"
            )));
        }
        if !(resuming && at.epoch == epoch) {
            self.progress =
                self.progress.at_epoch(epoch, self.setup.options.steps_per_epoch.is_some());
        }
    }

    pub fn save_state(&self) -> String {
        state::save(&self.setup, &self.progress)
    }

    /// Whether the next loop goes on from a loaded state, and does not start its epoch again.
    pub fn is_resuming(&self) -> bool {
        self.progress.resuming
    }

    pub fn load_state(&mut self, json: &str, resuming: bool) -> Result<()> {
        self.progress = Progress { resuming, ..state::load(&self.setup, json)? };
        self.loops.values_mut().for_each(|running| running.is_outdated = true);
        Ok(())
    }

    /// The numbers of the indexed samples that a step holds. No shard is read.
    pub fn planned_ids(&self, epoch: u64, step: u64) -> Result<Vec<u64>> {
        let step =
            Feeder::new(&self.setup, &Default::default()).feed.step(Position { epoch, step })?;
        let ids = step.picks.iter().filter_map(|pick| match pick.item {
            Item::Id { id, .. } => Some(id),
            _ => None,
        });
        Ok(ids.collect())
    }

    /// Starts the threads of a new loop.
    pub fn begin(&mut self, consumer: Consumer) -> Result<LoopId> {
        self.check_open()?;
        let Position { epoch, step } = self.progress.at;
        if !self.progress.resuming {
            if step > 0 && self.setup.options.shuffle != Shuffling::None {
                self.notices.push(Notice::Usage(format!(
                    "the last loop stopped within epoch {epoch}, so this one starts that epoch again \
                     in the same order; call set_epoch() to choose the epoch"
                )));
            }
            self.progress =
                self.progress.at_epoch(epoch, self.setup.options.steps_per_epoch.is_some());
        }
        let progress = self.progress.clone();
        let end = self
            .setup
            .options
            .epochs
            .map(|epochs| epoch + epochs.saturating_sub(progress.epochs_done).max(1));
        let stretch = Stretch { start: progress.at, steps_before: 0, end, consumer };
        let budget =
            Budget::after(progress.at.step.saturating_mul(self.setup.options.batch_size as u64));
        let feeder =
            lock(self.feeder.get()).take().filter(|feeder| feeder.origin == progress.origin);
        let feeder = feeder.unwrap_or_else(|| Feeder::new(&self.setup, &progress.origin));
        let engine = Some(Engine::start(&self.setup, feeder, stretch)?);
        self.loops_begun += 1;
        let id = LoopId(self.loops_begun);
        self.loops.insert(
            id,
            Loop {
                engine,
                stretch,
                progress,
                unconfirmed: VecDeque::new(),
                budget,
                is_outdated: false,
            },
        );
        Ok(id)
    }

    /// Waits for at most [`Interrupt::PERIOD`]. An error ends the loop.
    pub fn next(&mut self, id: LoopId) -> Result<Next> {
        self.check_open()?;
        let Some(mut running) = self.loops.remove(&id) else { return Ok(Next::End) };
        let next = self.advance(&mut running);
        if next.is_err() {
            running.engine = None;
        } else if Some(running.progress.at.epoch) == running.stretch.end
            && let Some(engine) = running.engine.take()
        {
            *lock(self.feeder.get()) = engine.finish();
        }
        self.loops.insert(id, running);
        next
    }

    fn advance(&mut self, running: &mut Loop) -> Result<Next> {
        let Loop { engine: Some(engine), stretch, progress, unconfirmed, budget, is_outdated } =
            running
        else {
            return Ok(Next::End);
        };
        if engine.is_orphaned() {
            *engine =
                Engine::start(&self.setup, Feeder::new(&self.setup, &progress.origin), *stretch)?;
        }
        let started = Instant::now();
        let delivery = engine.next(Interrupt::PERIOD);
        self.received.waited += started.elapsed();
        let Some(delivery) = delivery.transpose()? else { return Ok(Next::Pending) };
        let limit = self.setup.options.max_errors;
        let charged = budget.charge(
            limit,
            delivery.good as u64,
            delivery.known,
            &delivery.losses,
            delivery.ends_epoch,
        );
        self.received.skipped += delivery.losses.len() as u64;
        self.notices.extend(delivery.losses.into_iter().map(Notice::Loss));
        charged?;
        if delivery.is_void && progress.at.step == 0 {
            let message = "the epoch has no batch: the data is empty, or where= or last=\"drop\" leaves none of it";
            if stretch.end.is_none() {
                return Err(Error::invalid(message));
            }
            self.notices.push(Notice::Usage(message.into()));
        }
        progress.advance(delivery.ends_epoch, stretch.end);
        (stretch.start, stretch.steps_before) = (progress.at, stretch.steps_before + 1);
        if *is_outdated {
            unconfirmed.clear();
        } else if stretch.consumer.confirms && delivery.batch.is_some() {
            unconfirmed.push_back(progress.clone());
        } else {
            unconfirmed.back_mut().unwrap_or(&mut self.progress).clone_from(progress);
        }
        let Some(batch) = delivery.batch else { return Ok(Next::Pending) };
        self.received.samples += batch.size as u64;
        self.received.batches += 1;
        Ok(Next::Batch(batch))
    }

    /// Counts the oldest unconfirmed batch as received.
    pub fn confirm(&mut self, id: LoopId) {
        if let Some(progress) = self
            .loops
            .get_mut(&id)
            .filter(|running| !running.is_outdated)
            .and_then(|running| running.unconfirmed.pop_front())
        {
            self.progress = progress;
        }
    }

    /// Stops a loop that the consumer has left.
    pub fn abandon(&mut self, id: LoopId) {
        self.loops.remove(&id);
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn stats(&self) -> Vec<(&'static str, Figure)> {
        super::stats::figures(&self.setup, self.received)
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.loops.clear();
        self.feeder = PerProcess::default();
        self.setup.pools.iter().for_each(|pool| pool.clear());
        self.setup.cache.iter().for_each(|cache| cache.clear());
        self.setup.chunked.iter().for_each(|data| data.forget());
    }

    fn check_open(&self) -> Result<()> {
        if self.closed { Err(Error::invalid("the loader is closed")) } else { Ok(()) }
    }
}
