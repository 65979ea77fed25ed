//! The threads of one loop: one samples steps, the others run their tasks, and results leave in order.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Config;
use super::activity::Activity;
use super::collate::{self, StepResult, Task};
use super::decode::count_work;
use super::index_lists::IndexList;
use super::progress::Position;
use super::samplers::SampleRef;
use super::standby::Standby;
use super::steps::{StepRange, Steps};
use crate::error::guard;
use crate::image::Scratch;
use crate::runtime::pool::{Pool, Queue};
use crate::runtime::process::lock;
use crate::runtime::waits::thread_cpu_time;
use crate::sampler::{Purpose, Rng};
use crate::{Error, Interrupt, Result};

pub struct Engine {
    shared: Arc<Shared>,
    workers: Pool<'static, Scratch>,
    sampler: Pool<'static>,
}

struct Shared {
    config: Arc<Config>,
    activity: Arc<Activity>,
    threads: usize,
    tasks: Arc<Queue<'static, Scratch>>,
    state: Mutex<State>,
    has_room: Condvar,
    has_result: Condvar,
}

#[derive(Default)]
struct State {
    /// How many large samples are queued or being decoded.
    large_samples: usize,
    /// The steps in flight. The first is number `delivered`.
    results: VecDeque<Option<Result<StepResult>>>,
    delivered: u64,
    /// How many of them are in the user's function.
    in_function: usize,
    /// The sampler, once it has given its last step.
    finished: Option<Steps>,
    is_stopping: bool,
}

impl Engine {
    pub fn start(config: &Arc<Config>, standby: Standby, range: StepRange) -> Result<Engine> {
        let (config, activity) = (config.clone(), standby.activity.clone());
        activity.set_stopped(false);
        let threads = (config.threads / range.consumer.workers as usize).max(1);
        let workers = Pool::new("shardline-work", threads);
        workers.queue.start_threads(threads)?;
        let (tasks, (state, has_room, has_result)) = (workers.queue.clone(), Default::default());
        let shared =
            Arc::new(Shared { config, activity, threads, tasks, state, has_room, has_result });
        let engine =
            Engine { shared: shared.clone(), workers, sampler: Pool::new("shardline-step", 1) };
        engine.sampler.queue.submit([move |_: &mut (), _: &_| {
            if let Err(error) = guard(|| shared.make_steps(standby, range)) {
                lock(&shared.state).results.push_back(Some(Err(error)));
                shared.has_result.notify_all();
            }
        }])?;
        Ok(engine)
    }

    /// Whether this is a forked child of the process that has the threads.
    pub fn is_orphaned(&self) -> bool {
        self.workers.is_orphaned()
    }

    pub fn give(&self, list: IndexList) {
        self.shared.activity.lists.push(list);
    }

    /// The next step's outcome, if it comes within [`Interrupt::PERIOD`].
    pub fn next(&self) -> Option<Result<StepResult>> {
        let Shared { state, has_result, has_room, .. } = &*self.shared;
        let pending = |state: &mut State| !matches!(state.results.front(), Some(Some(_)));
        let waited = has_result.wait_timeout_while(lock(state), Interrupt::PERIOD, pending);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let result = state.results.front_mut()?.take()?;
        state.results.pop_front();
        state.delivered += 1;
        drop(state);
        has_room.notify_one();
        Some(result)
    }

    /// Ends a loop that ran to its end, and gives its sampler, which can go on where it stands.
    pub fn finish(self) -> Option<Steps> {
        lock(&self.shared.state).finished.take()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.is_orphaned() {
            return std::mem::forget(self.shared.clone());
        }
        self.shared.activity.set_stopped(true);
        lock(&self.shared.state).is_stopping = true;
        self.shared.has_room.notify_all();
    }
}

impl Shared {
    fn wait_for_room(&self, is_full: impl Fn(&State) -> bool) -> Result<MutexGuard<'_, State>> {
        let waits = |state: &mut State| !state.is_stopping && is_full(state);
        let waited = self.has_room.wait_while(lock(&self.state), waits);
        let state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_stopping { Err(Error::Cancelled) } else { Ok(state) }
    }

    fn make_steps(self: &Arc<Self>, standby: Standby, range: StepRange) -> Result<()> {
        let (config, workers) = (&self.config, range.consumer.workers as usize);
        let (mut stage, mut cpu_time) = (standby.resume(config, range), Duration::ZERO);
        for number in 0.. {
            let started = Instant::now();
            let next = stage.next(&mut |own| self.decode_if_large(own));
            config.work.read.add(started.elapsed());
            let Some((at, step)) = next.transpose()? else { break };
            // A step that is in the user's function keeps only one thread busy.
            drop(self.wait_for_room(|state| {
                let extra = state.in_function.min(config.max_extra_depth);
                state.results.len() >= (config.depth + extra) * workers
            })?);
            let is_last = Some(at.next(step.ends_epoch).epoch) == range.end;
            let tasks = collate::divide(config, at, step)?;
            let before = std::mem::replace(&mut cpu_time, thread_cpu_time());
            config.work.serial.add(cpu_time.saturating_sub(before));
            if is_last {
                self.activity.set_stopped(true);
                lock(&self.state).finished = Some(stage.steps);
                return self.submit(number, tasks);
            }
            self.submit(number, tasks)?;
        }
        Ok(())
    }

    fn submit(self: &Arc<Self>, number: u64, tasks: Vec<Task>) -> Result<()> {
        lock(&self.state).results.push_back(None);
        self.tasks.submit(tasks.into_iter().map(|task| {
            let shared = self.clone();
            move |scratch: &mut _, interrupt: &_| shared.run(number, task, scratch, interrupt)
        }))
    }

    fn decode_if_large(self: &Arc<Self>, own: &SampleRef) -> Result<()> {
        if own.large().is_none() {
            return Ok(());
        }
        self.wait_for_room(|state| state.large_samples >= 2 * self.threads)?.large_samples += 1;
        let (shared, own) = (self.clone(), own.clone());
        self.tasks.submit([move |scratch: &mut _, _: &_| {
            let started = Instant::now();
            own.large().inspect(|large| large.decode(&shared.config, scratch));
            count_work(&shared.config, scratch, started.elapsed());
            lock(&shared.state).large_samples -= 1;
            shared.has_room.notify_one();
        }])
    }

    /// Runs a task of step `number`.
    fn run(&self, number: u64, task: Task, scratch: &mut Scratch, interrupt: &Interrupt) {
        let Some((at, collated)) = task.run(&self.config, scratch, interrupt) else { return };
        let result = interrupt.check().and(collated).and_then(|step| self.map(at, step));
        let mut state = lock(&self.state);
        let place = (number - state.delivered) as usize;
        state.results[place] = Some(result);
        drop(state);
        if place == 0 {
            self.has_result.notify_all();
        }
    }

    fn map(&self, at: Position, mut step: StepResult) -> Result<StepResult> {
        let config = &self.config;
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
}
