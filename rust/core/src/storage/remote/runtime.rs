//! The threads that run requests, and waiting for them from outside.

use std::pin::{Pin, pin};
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::{Context, Poll, Wake};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::runtime::process::{PerProcess, cannot_spawn, cores};
use crate::{Error, Interrupt, Result};

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<PerProcess<OnceLock<std::io::Result<Runtime>>>> =
        LazyLock::new(PerProcess::default);
    let started = RUNTIME.get().get_or_init(|| {
        Builder::new_multi_thread()
            .worker_threads((cores() / 2).clamp(1, 8))
            .thread_name("shardline-net")
            .thread_keep_alive(Duration::from_secs(1))
            .max_blocking_threads(16)
            .enable_all()
            .build()
    });
    started.as_ref().map_err(cannot_spawn)
}

/// Work on the runtime, which is cancelled when this is dropped. A forked child must forget it.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Task(runtime()?.spawn(work)))
    }

    /// For work that waits on a disk or on the caller's code. Once begun, it runs to its end.
    pub fn blocking(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        Ok(Task(runtime()?.spawn_blocking(work)))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|ended| {
            ended.unwrap_or_else(|panic| {
                Err(Error::Internal(format!("internal error, please report it: {panic}")))
            })
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Waits for something that the runtime brings about, such as a [`Task`].
pub fn wait<T>(outcome: impl Future<Output = Result<T>>, interrupt: &Interrupt) -> Result<T> {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut outcome, waker) = (pin!(outcome), Arc::new(Unpark(std::thread::current())).into());
    loop {
        if let Poll::Ready(outcome) = outcome.as_mut().poll(&mut Context::from_waker(&waker)) {
            return outcome;
        }
        interrupt.check()?;
        std::thread::park_timeout(Interrupt::PERIOD);
    }
}

pub fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
    interrupt: &Interrupt,
) -> Result<T> {
    wait(Task::spawn(work)?, interrupt)
}
