//! The threads of one loop: one feeds steps, the others run their tasks, and results leave in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Setup;
use super::ahead::ReadAhead;
use super::job::{self, Delivery, Task};
use super::progress::Position;
use super::steps::{Feeder, Steps, Stretch};
use crate::Result;
use crate::error::guard;
use crate::image::Scratch;
use crate::runtime::process::{cannot_spawn, lock, thread_cpu_time};
use crate::sampler::{Purpose, Rng};

/// A thread that takes longer to stop, as in the caller's blocked `read`, is left to end by itself.
const PATIENCE: Duration = Duration::from_millis(150);

pub struct Engine {
    /// Left alone in a forked child, where the threads do not exist and the locks may be held.
    running: Option<Running>,
    pid: u32,
}

struct Running {
    shared: Arc<Shared>,
    cancelled: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_task: Condvar,
    has_room: Condvar,
    /// A result is ready, or a thread has ended.
    has_news: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<(u64, Task)>,
    /// The steps in flight. The first is number `delivered`.
    results: VecDeque<Option<Result<Delivery>>>,
    delivered: u64,
    /// How many of them are in the user's function.
    in_function: usize,
    stopping: bool,
    ended_threads: usize,
    /// The feed, once it has given its last step.
    finished: Option<Feeder>,
}

impl Engine {
    pub fn start(setup: &Arc<Setup>, feeder: Feeder, stretch: Stretch) -> Result<Engine> {
        let mut running = Running {
            shared: Arc::default(),
            cancelled: feeder.cancelled.clone(),
            threads: Vec::new(),
        };
        running.spawn("shardline-feed", setup, move |shared, setup| {
            if let Err(error) = shared.feed(setup, feeder, stretch) {
                lock(&shared.state).results.push_back(Some(Err(error)));
            }
        })?;
        for _ in 0..(setup.threads / stretch.consumer.workers as usize).max(1) {
            running.spawn("shardline-work", setup, Shared::work)?;
        }
        Ok(Engine { running: Some(running), pid: std::process::id() })
    }

    /// Whether this is a forked child of the process that has the threads.
    pub fn is_orphaned(&self) -> bool {
        self.pid != std::process::id()
    }

    /// The next step's outcome, if it comes within `patience`.
    pub fn next(&self, patience: Duration) -> Option<Result<Delivery>> {
        let shared = &self.running.as_ref()?.shared;
        let pending = |state: &mut State| !matches!(state.results.front(), Some(Some(_)));
        let waited = shared.has_news.wait_timeout_while(lock(&shared.state), patience, pending);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let result = state.results.front_mut()?.take()?;
        state.results.pop_front();
        state.delivered += 1;
        drop(state);
        shared.has_room.notify_one();
        Some(result)
    }

    /// Ends a loop that ran to its end, and gives its feed, which can go on where it stands.
    pub fn finish(self) -> Option<Feeder> {
        let feeder = lock(&self.running.as_ref()?.shared.state).finished.take()?;
        drop(self);
        feeder.cancelled.store(false, Relaxed);
        Some(feeder)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.is_orphaned() {
            std::mem::forget(self.running.take());
        }
    }
}

impl Running {
    fn spawn(
        &mut self,
        name: &str,
        setup: &Arc<Setup>,
        body: impl FnOnce(&Shared, &Arc<Setup>) + Send + 'static,
    ) -> Result<()> {
        let (shared, setup) = (self.shared.clone(), setup.clone());
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            body(&shared, &setup);
            lock(&shared.state).ended_threads += 1;
            shared.has_news.notify_all();
        });
        self.threads.push(thread.map_err(|error| cannot_spawn(&error))?);
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.cancelled.store(true, Relaxed);
        let mut state = lock(&self.shared.state);
        state.stopping = true;
        self.shared.has_task.notify_all();
        self.shared.has_room.notify_all();
        let busy = |state: &mut State| state.ended_threads < self.threads.len();
        let waited = self.shared.has_news.wait_timeout_while(state, PATIENCE, busy);
        let (state, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        drop(state);
        if !timeout.timed_out() {
            self.threads.drain(..).for_each(|thread| drop(thread.join()));
        }
    }
}

impl Shared {
    /// Waits while `blocked` holds. `None` if the loop is stopping.
    fn wait(
        &self,
        signal: &Condvar,
        blocked: impl Fn(&State) -> bool,
    ) -> Option<MutexGuard<'_, State>> {
        let waited =
            signal.wait_while(lock(&self.state), |state| !state.stopping && blocked(state));
        Some(waited.unwrap_or_else(PoisonError::into_inner)).filter(|state| !state.stopping)
    }

    fn feed(&self, setup: &Arc<Setup>, feeder: Feeder, stretch: Stretch) -> Result<()> {
        let workers = stretch.consumer.workers;
        let mut ahead = ReadAhead::start(setup, workers)?;
        let mut steps = Steps::new(setup, feeder, stretch);
        let mut cpu_time = Duration::ZERO;
        for number in 0.. {
            let started = Instant::now();
            let next = match &mut ahead {
                Some(ahead) => ahead.next(&mut steps),
                None => steps.next(),
            };
            setup.work.read.add(started.elapsed());
            let Some((at, step)) = next.transpose()? else { break };
            // A step that is in the user's function keeps only one thread busy.
            let is_full = |state: &State| {
                let extra = state.in_function.min(setup.max_extra_depth);
                state.results.len() >= (setup.depth + extra) * workers as usize
            };
            if self.wait(&self.has_room, is_full).is_none() {
                break;
            }
            let is_last = Some(at.next(step.ends_epoch).epoch) == stretch.end;
            let tasks = guard(|| job::divide(setup, at, step))?;
            let before = std::mem::replace(&mut cpu_time, thread_cpu_time());
            setup.work.serial.add(cpu_time.saturating_sub(before));
            let mut state = lock(&self.state);
            state.results.push_back(None);
            state.tasks.extend(tasks.into_iter().map(|task| (number, task)));
            self.has_task.notify_all();
            if is_last {
                state.finished = Some(steps.feeder);
                break;
            }
        }
        Ok(())
    }

    fn map(&self, setup: &Setup, at: Position, mut delivery: Delivery) -> Result<Delivery> {
        let Some(finisher) = &setup.finisher else { return Ok(delivery) };
        let Some(batch) = delivery.batch.take() else { return Ok(delivery) };
        let rng = Rng::new(setup.options.seed, Purpose::Batch);
        let seed = rng.with(at.epoch).with(at.step).with(setup.ranks.rank).bits();
        lock(&self.state).in_function += 1;
        self.has_room.notify_one();
        let started = Instant::now();
        let finished = guard(|| batch.finish(finisher, seed));
        setup.work.python.add(started.elapsed());
        lock(&self.state).in_function -= 1;
        Ok(Delivery { batch: Some(finished?), ..delivery })
    }

    fn work(&self, setup: &Arc<Setup>) {
        let mut scratch = Scratch::default();
        while let Some((number, task)) = self
            .wait(&self.has_task, |state| state.tasks.is_empty())
            .and_then(|mut state| state.tasks.pop_front())
        {
            if let Some((at, collated)) = task.run(setup, &mut scratch) {
                let result = collated.and_then(|delivery| self.map(setup, at, delivery));
                let mut state = lock(&self.state);
                let place = (number - state.delivered) as usize;
                state.results[place] = Some(result);
                drop(state);
                if place == 0 {
                    self.has_news.notify_all();
                }
            }
        }
    }
}
