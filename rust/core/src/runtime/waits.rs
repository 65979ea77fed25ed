//! Tells a thread's waits for storage from those for a lock or for a core.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    /// How long this thread has waited for other threads.
    static FOR_LOCKS: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The CPU time that this thread has used. On Windows it is not measured.
pub fn thread_cpu_time() -> Duration {
    #[cfg(unix)]
    return rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default();
    #[cfg(not(unix))]
    Duration::ZERO
}

/// How often this thread's core was taken from it. Only Linux tells.
fn preemptions() -> impl PartialEq {
    #[cfg(target_os = "linux")]
    {
        use nix::sys::resource::{UsageWho, getrusage};
        getrusage(UsageWho::RUSAGE_THREAD).map(|usage| usage.involuntary_context_switches())
    }
}

#[cold]
pub(super) fn for_lock<T>(take: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let guard = take();
    FOR_LOCKS.set(FOR_LOCKS.get() + started.elapsed());
    guard
}

/// Whether `work` has waited for something outside this process, for longer than `least` and than
/// it has run. `None` if it took long, but the thread lost its core meanwhile.
pub fn has_waited<T>(least: Duration, work: impl FnOnce() -> T) -> (T, Option<bool>) {
    let (for_locks, preempted) = (FOR_LOCKS.get(), preemptions());
    let (cpu_time, started) = (thread_cpu_time(), Instant::now());
    let result = work();
    let elapsed = started.elapsed().saturating_sub(FOR_LOCKS.get() - for_locks);
    let is_long = |running: Duration| elapsed > running + running.max(least);
    let took_long = elapsed > least && is_long(thread_cpu_time() - cpu_time);
    (result, (!took_long || preemptions() == preempted).then_some(took_long))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_is_a_wait_unless_it_is_for_a_lock() {
        let pause = Duration::from_millis(50);
        let sleep = || std::thread::sleep(pause);
        assert!((0..20).any(|_| has_waited(pause / 2, sleep).1 == Some(true)));
        assert_ne!(has_waited(pause / 2, || for_lock(sleep)).1, Some(true));
    }
}
