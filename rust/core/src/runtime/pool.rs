//! Threads that take tasks from a queue. Only remote requests run elsewhere, on their async runtime.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{Builder, JoinHandle, Scope};
use std::time::Duration;

use crate::error::guard;
use crate::runtime::process::{cannot_spawn, lock};
use crate::{Interrupt, Result};

/// A thread that takes longer to stop, as in the caller's blocked `read`, is left to end by itself.
const STOP_TIMEOUT: Duration = Duration::from_millis(150);

type Task<'a, S> = Box<dyn FnOnce(&mut S, &Interrupt) + Send + 'a>;
type ThreadBody<'a> = Box<dyn FnOnce() + Send + 'a>;
/// It gives no handle for a thread that a scope joins.
type Spawn<'a> =
    Box<dyn Fn(ThreadBody<'a>) -> std::io::Result<Option<JoinHandle<()>>> + Send + Sync + 'a>;

/// Threads start as tasks need them, and each has its own `S`. Dropping the pool drops the tasks that
/// have not begun, and interrupts the others.
pub struct Pool<'a, S = ()> {
    pub queue: Arc<Queue<'a, S>>,
    pid: u32,
}

pub struct Queue<'a, S = ()> {
    state: Mutex<State<'a, S>>,
    has_task: Condvar,
    has_ended: Condvar,
    /// It is set under the lock, so that no thread misses it.
    is_stopping: Arc<AtomicBool>,
    max_threads: usize,
    spawn: Spawn<'a>,
}

struct State<'a, S> {
    tasks: VecDeque<Task<'a, S>>,
    threads: usize,
    /// How many of them are in a task.
    busy: usize,
    handles: Vec<JoinHandle<()>>,
}

impl<S> Pool<'static, S> {
    pub fn new(name: &'static str, max_threads: usize) -> Self {
        let spawn = move |body| Builder::new().name(name.into()).spawn(body).map(Some);
        Pool::with_spawn(max_threads, Box::new(spawn))
    }
}

impl<'a, S> Pool<'a, S> {
    /// For tasks that borrow.
    pub fn scoped(scope: &'a Scope<'a, '_>, name: &'static str, max_threads: usize) -> Self {
        let spawn =
            move |body| Builder::new().name(name.into()).spawn_scoped(scope, body).map(|_| None);
        Pool::with_spawn(max_threads, Box::new(spawn))
    }

    fn with_spawn(max_threads: usize, spawn: Spawn<'a>) -> Self {
        let state = State { tasks: VecDeque::new(), threads: 0, busy: 0, handles: Vec::new() };
        let (state, (has_task, has_ended, is_stopping)) = (Mutex::new(state), Default::default());
        let queue = Queue { state, has_task, has_ended, is_stopping, max_threads, spawn };
        Pool { queue: Arc::new(queue), pid: std::process::id() }
    }

    /// Whether this is a forked child, where the threads do not exist and the locks may be held.
    pub fn is_orphaned(&self) -> bool {
        self.pid != std::process::id()
    }

    /// Begins to stop, without waiting for the threads.
    pub fn stop(&self) {
        if !self.is_orphaned() {
            let mut state = lock(&self.queue.state);
            self.queue.is_stopping.store(true, Relaxed);
            self.queue.has_task.notify_all();
            // A task may own anything, so it is dropped after the lock.
            let _unstarted = std::mem::take(&mut state.tasks);
            drop(state);
        }
    }
}

impl<S> Drop for Pool<'_, S> {
    fn drop(&mut self) {
        if self.is_orphaned() {
            return std::mem::forget(self.queue.clone());
        }
        self.stop();
        let (state, runs) = (lock(&self.queue.state), |state: &mut State<S>| state.threads > 0);
        let waited = self.queue.has_ended.wait_timeout_while(state, STOP_TIMEOUT, runs);
        let (mut state, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        let handles = std::mem::take(&mut state.handles);
        drop(state);
        if !timeout.timed_out() {
            handles.into_iter().for_each(|thread| drop(thread.join()));
        }
    }
}

impl<'a, S: Default + 'a> Queue<'a, S> {
    /// Tasks begin in order, and must not panic. Once the pool is stopping, they are dropped.
    pub fn submit(
        self: &Arc<Self>,
        tasks: impl IntoIterator<Item = impl FnOnce(&mut S, &Interrupt) + Send + 'a>,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        if self.is_stopping.load(Relaxed) {
            return Ok(());
        }
        state.tasks.extend(tasks.into_iter().map(|task| Box::new(task) as _));
        self.wake_some(&state);
        let wanted = state.busy + state.tasks.len();
        drop(state);
        self.start_threads(wanted)
    }

    /// Sees to it that there are so many threads, or all that there may be.
    pub fn start_threads(self: &Arc<Self>, count: usize) -> Result<()> {
        let mut state = lock(&self.state);
        while state.threads < self.max_threads.min(count) && !self.is_stopping.load(Relaxed) {
            state.threads += 1;
            drop(state);
            let queue = self.clone();
            let spawned = (self.spawn)(Box::new(move || queue.work()));
            state = lock(&self.state);
            let handle = spawned.inspect_err(|_| state.threads -= 1);
            state.handles.extend(handle.map_err(|error| cannot_spawn(&error))?);
        }
        Ok(())
    }

    /// Submits one task, whose result or panic will come through the channel.
    pub fn call<U: Send + 'a>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut S, &Interrupt) -> Result<U> + Send + 'a,
    ) -> Result<Receiver<Result<U>>> {
        let (result, receiver) = sync_channel(1);
        let task =
            move |own: &mut S, interrupt: &_| _ = result.send(guard(|| work(own, interrupt)));
        self.submit([task]).map(|()| receiver)
    }

    /// Two, each of which wakes two more while tasks are left. Waking all at once would cost more
    /// than a batch of small samples does.
    fn wake_some(&self, state: &State<S>) {
        let idle = state.threads - state.busy;
        (0..state.tasks.len().min(idle).min(2)).for_each(|_| self.has_task.notify_one());
    }

    fn work(&self) {
        let (mut own, interrupt) = (S::default(), Interrupt::from_flag(self.is_stopping.clone()));
        let (mut state, mut has_slept) = (lock(&self.state), false);
        while !self.is_stopping.load(Relaxed) {
            let Some(task) = state.tasks.pop_front() else {
                state = self.has_task.wait(state).unwrap_or_else(PoisonError::into_inner);
                has_slept = true;
                continue;
            };
            state.busy += 1;
            if std::mem::take(&mut has_slept) {
                self.wake_some(&state);
            }
            drop(state);
            task(&mut own, &interrupt);
            state = lock(&self.state);
            state.busy -= 1;
        }
        state.threads -= 1;
        self.has_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::mpsc::channel;

    use super::*;
    use crate::Error;

    #[test]
    fn tasks_that_wait_for_each_other_each_get_a_thread() {
        let pool: Pool = Pool::new("test", 9);
        for count in [9, 1, 5, 9] {
            let barrier = Arc::new(Barrier::new(count));
            let wait =
                |barrier: Arc<Barrier>| pool.queue.call(move |_, _| Ok(barrier.wait())).unwrap();
            let results = Vec::from_iter(std::iter::repeat_n(barrier, count).map(wait));
            results.iter().for_each(|result| assert!(result.recv().unwrap().is_ok()));
        }
        assert_eq!(lock(&pool.queue.state).threads, 9);
    }

    #[test]
    fn dropping_it_interrupts_one_task_and_never_begins_the_next() {
        let (pool, (has_begun, begun)) = (Pool::<()>::new("test", 1), channel());
        let first = pool.queue.call::<()>(move |_, interrupt| {
            loop {
                _ = has_begun.send(());
                interrupt.check()?;
            }
        });
        let second = pool.queue.call(|_, _| Ok(()));
        begun.recv().unwrap();
        drop(pool);
        assert!(matches!(first.unwrap().recv(), Ok(Err(Error::Cancelled))));
        assert!(second.unwrap().recv().is_err());
    }
}
