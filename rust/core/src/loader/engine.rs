//! The threads of one loop: one samples steps, the others run their tasks, and results leave in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Config;
use super::activity::Activity;
use super::collate::{self, StepResult, Task};
use super::decode::count_work;
use super::progress::Position;
use super::samplers::SampleRef;
use super::standby::Standby;
use super::steps::{StepRange, Steps};
use crate::error::guard;
use crate::image::Scratch;
use crate::runtime::process::{cannot_spawn, lock, thread_cpu_time};
use crate::sampler::{Purpose, Rng};
use crate::{Error, Interrupt, Result};

/// A thread that takes longer to stop, as in the caller's blocked `read`, is left to end by itself.
const STOP_TIMEOUT: Duration = Duration::from_millis(150);

pub struct Engine {
    /// Left alone in a forked child, where the threads do not exist and the locks may be held.
    running: Option<Running>,
    pid: u32,
}

struct Running {
    shared: Arc<Shared>,
    activity: Arc<Activity>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_task: Condvar,
    has_room: Condvar,
    /// A result is ready, or a thread has ended.
    has_news: Condvar,
    /// It is set under the lock, so that no thread misses it.
    is_stopping: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Work>,
    /// How many large samples are queued or being decoded.
    large_samples: usize,
    /// The steps in flight. The first is number `delivered`.
    results: VecDeque<Option<Result<StepResult>>>,
    delivered: u64,
    /// How many of them are in the user's function.
    in_function: usize,
    ended_threads: usize,
    /// The sampler, once it has given its last step.
    finished: Option<Steps>,
}

enum Work {
    /// With the number of its step.
    Task(u64, Task),
    Large(SampleRef),
}

impl Engine {
    pub fn start(config: &Arc<Config>, standby: Standby, range: StepRange) -> Result<Engine> {
        let activity = standby.activity.clone();
        activity.set_stopped(false);
        let mut running = Running { shared: Arc::default(), activity, threads: Vec::new() };
        let threads = (config.threads / range.consumer.workers as usize).max(1);
        running.spawn("shardline-step", config, move |shared, config| {
            if let Err(error) = shared.make_steps(config, standby, range, threads) {
                lock(&shared.state).results.push_back(Some(Err(error)));
            }
        })?;
        for _ in 0..threads {
            running.spawn("shardline-work", config, Shared::work)?;
        }
        Ok(Engine { running: Some(running), pid: std::process::id() })
    }

    /// Whether this is a forked child of the process that has the threads.
    pub fn is_orphaned(&self) -> bool {
        self.pid != std::process::id()
    }

    /// The next step's outcome, if it comes within `timeout`.
    pub fn next(&self, timeout: Duration) -> Option<Result<StepResult>> {
        let shared = &self.running.as_ref()?.shared;
        let pending = |state: &mut State| !matches!(state.results.front(), Some(Some(_)));
        let waited = shared.has_news.wait_timeout_while(lock(&shared.state), timeout, pending);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let result = state.results.front_mut()?.take()?;
        state.results.pop_front();
        state.delivered += 1;
        drop(state);
        shared.has_room.notify_one();
        Some(result)
    }

    /// Ends a loop that ran to its end, and gives its sampler, which can go on where it stands.
    pub fn finish(self) -> Option<Steps> {
        lock(&self.running.as_ref()?.shared.state).finished.take()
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
        config: &Arc<Config>,
        body: impl FnOnce(&Shared, &Arc<Config>) + Send + 'static,
    ) -> Result<()> {
        let (shared, config) = (self.shared.clone(), config.clone());
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            body(&shared, &config);
            lock(&shared.state).ended_threads += 1;
            shared.has_news.notify_all();
        });
        self.threads.push(thread.map_err(|error| cannot_spawn(&error))?);
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.activity.set_stopped(true);
        let state = lock(&self.shared.state);
        self.shared.is_stopping.store(true, Relaxed);
        self.shared.has_task.notify_all();
        self.shared.has_room.notify_all();
        let busy = |state: &mut State| state.ended_threads < self.threads.len();
        let waited = self.shared.has_news.wait_timeout_while(state, STOP_TIMEOUT, busy);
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
        let runs = || !self.is_stopping.load(Relaxed);
        let waited = signal.wait_while(lock(&self.state), |state| runs() && blocked(state));
        Some(waited.unwrap_or_else(PoisonError::into_inner)).filter(|_| runs())
    }

    fn make_steps(
        &self,
        config: &Arc<Config>,
        standby: Standby,
        range: StepRange,
        threads: usize,
    ) -> Result<()> {
        let (workers, mut stage) = (range.consumer.workers, standby.resume(config, range));
        let mut on_sample = |own: &SampleRef| {
            if own.large().is_some() {
                let is_full = |state: &State| state.large_samples >= 2 * threads;
                let mut state = self.wait(&self.has_room, is_full).ok_or(Error::Cancelled)?;
                state.large_samples += 1;
                state.tasks.push_back(Work::Large(own.clone()));
                self.has_task.notify_one();
            }
            Ok(())
        };
        let mut cpu_time = Duration::ZERO;
        for number in 0.. {
            let started = Instant::now();
            let next = stage.next(&mut on_sample);
            config.work.read.add(started.elapsed());
            let Some((at, step)) = next.transpose()? else { break };
            // A step that is in the user's function keeps only one thread busy.
            let is_full = |state: &State| {
                let extra = state.in_function.min(config.max_extra_depth);
                state.results.len() >= (config.depth + extra) * workers as usize
            };
            if self.wait(&self.has_room, is_full).is_none() {
                break;
            }
            let is_last = Some(at.next(step.ends_epoch).epoch) == range.end;
            let tasks = guard(|| collate::divide(config, at, step))?;
            let before = std::mem::replace(&mut cpu_time, thread_cpu_time());
            config.work.serial.add(cpu_time.saturating_sub(before));
            let mut state = lock(&self.state);
            state.results.push_back(None);
            state.tasks.extend(tasks.into_iter().map(|task| Work::Task(number, task)));
            self.wake_workers(&state);
            if is_last {
                stage.steps.activity.set_stopped(true);
                state.finished = Some(stage.steps);
                break;
            }
        }
        Ok(())
    }

    /// Two, each of which wakes two more while tasks are left. Waking all at once would cost more
    /// than a batch of small samples does.
    fn wake_workers(&self, state: &State) {
        (0..state.tasks.len().min(2)).for_each(|_| self.has_task.notify_one());
    }

    fn next_work(&self) -> Option<Work> {
        let has_slept = std::cell::Cell::new(false);
        let mut state = self.wait(&self.has_task, |state| {
            has_slept.set(has_slept.get() || state.tasks.is_empty());
            state.tasks.is_empty()
        })?;
        let work = state.tasks.pop_front();
        if has_slept.get() {
            self.wake_workers(&state);
        }
        work
    }

    fn map(&self, config: &Config, at: Position, mut step: StepResult) -> Result<StepResult> {
        let Some(finisher) = &config.finisher else { return Ok(step) };
        let Some(batch) = step.batch.take() else { return Ok(step) };
        let rng = Rng::new(config.options.seed, Purpose::Batch);
        let seed = rng.with(at.epoch).with(at.step).with(config.ranks.rank).bits();
        lock(&self.state).in_function += 1;
        self.has_room.notify_one();
        let started = Instant::now();
        let finished = guard(|| batch.finish(finisher, seed));
        config.work.python.add(started.elapsed());
        lock(&self.state).in_function -= 1;
        Ok(StepResult { batch: Some(finished?), ..step })
    }

    fn work(&self, config: &Arc<Config>) {
        let mut scratch = Scratch::default();
        let interrupt = Interrupt::from_flag(self.is_stopping.clone());
        while let Some(work) = self.next_work() {
            let (number, task) = match work {
                Work::Task(number, task) => (number, task),
                Work::Large(own) => {
                    let started = Instant::now();
                    own.large().inspect(|large| large.decode(config, &mut scratch));
                    count_work(config, &mut scratch, started.elapsed());
                    lock(&self.state).large_samples -= 1;
                    self.has_room.notify_one();
                    continue;
                }
            };
            if let Some((at, collated)) = task.run(config, &mut scratch, &interrupt) {
                let result =
                    interrupt.check().and(collated).and_then(|step| self.map(config, at, step));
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
