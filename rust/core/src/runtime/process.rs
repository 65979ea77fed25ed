//! This process: its cores and limits, and state that must not cross a fork.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};
use std::time::Duration;

use crate::{Error, Result};

/// The cores that this process may use, by affinity and cgroup quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many files this process may have open.
pub fn descriptor_limit() -> u64 {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit: Option<u64> = None;
    limit.unwrap_or(1 << 20)
}

/// The most reads to have under way at once, each of which may take a descriptor.
pub fn max_reads() -> usize {
    (descriptor_limit() / 8).clamp(16, 256) as usize
}

pub fn cannot_spawn(error: &std::io::Error) -> Error {
    Error::Internal(format!("cannot start a thread ({error}); pass a smaller threads="))
}

/// Locks `mutex`. A panic is reported where it happens, so poison carries no news.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    match mutex.try_lock() {
        Ok(guard) => guard,
        Err(_) => super::waits::for_lock(|| mutex.lock().unwrap_or_else(PoisonError::into_inner)),
    }
}

/// A mutex that a forked child does not wait for if it was locked at the fork, since no thread
/// there would ever unlock it.
pub struct ForkAwareMutex<T> {
    inner: Mutex<T>,
    /// The last process known to have found it usable.
    owner: AtomicU32,
}

impl<T> ForkAwareMutex<T> {
    pub fn new(value: T) -> Self {
        ForkAwareMutex { inner: Mutex::new(value), owner: std::process::id().into() }
    }

    pub fn lock(&self) -> Result<MutexGuard<'_, T>> {
        let pid = std::process::id();
        // Another thread of the child may be here too, so one failed try proves nothing.
        for _ in 0..100 {
            if self.owner.load(Relaxed) == pid {
                return Ok(lock(&self.inner));
            }
            match self.inner.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
                _ => self.owner.store(pid, Relaxed),
            }
        }
        Err(Error::Internal(
            "another thread was using this loader when the process forked; make a new one here"
                .into(),
        ))
    }
}

/// A value of which a forked child gets a fresh one.
///
/// The parent's may be locked, or half changed, by a thread that the child does not have, so the
/// child neither uses nor drops it.
pub struct PerProcess<T> {
    pid: u32,
    value: Option<T>,
    child: OnceLock<Box<PerProcess<T>>>,
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        PerProcess { pid: std::process::id(), value: Some(T::default()), child: OnceLock::new() }
    }
}

impl<T: Default> PerProcess<T> {
    pub fn get(&self) -> &T {
        match &self.value {
            Some(value) if self.pid == std::process::id() => value,
            _ => self.child.get_or_init(Box::default).get(),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.pid != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
