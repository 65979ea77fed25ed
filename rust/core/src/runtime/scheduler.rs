//! Works on a sequence in parallel, and keeps its order and a bound on what is in flight.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use super::pool::Pool;
use crate::error::guard;
use crate::{Error, Interrupt, Result};

const IN_FLIGHT_FOR_EACH: usize = 4;

/// `items` and `consume` run on the caller's thread. Each worker has its own `S`. An error ends it,
/// after all that came before has been consumed, and interrupts the work that has begun.
pub fn in_order<T: Send, U: Send, S: Default>(
    mut items: impl Iterator<Item = Result<T>>,
    threads: usize,
    interrupt: &Interrupt,
    work: impl Fn(T, &mut S, &Interrupt) -> Result<U> + Sync,
    mut consume: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    if threads == 1 {
        let mut state = S::default();
        return items.try_for_each(|item| {
            interrupt.check().and_then(|()| consume(guard(|| work(item?, &mut state, interrupt))?))
        });
    }
    let work = &work;
    std::thread::scope(|scope| {
        let pool = Pool::scoped(scope, "shardline-work", threads);
        let (mut pending, mut end) = (VecDeque::new(), None);
        guard(|| {
            loop {
                while end.is_none() && pending.len() < IN_FLIGHT_FOR_EACH * threads {
                    match items.next().transpose() {
                        Ok(Some(item)) => {
                            pending.push_back(pool.queue.call(|state, own| work(item, state, own))?)
                        }
                        Err(error @ Error::Caller(_)) => return Err(error),
                        ended => end = Some(ended.map(drop)),
                    }
                }
                let Some(oldest) = pending.pop_front() else { return end.unwrap_or(Ok(())) };
                consume(receive(&oldest, interrupt)?)?;
            }
        })
    })
}

/// `work(n)` for each `n` below `count`. The error is that of the lowest `n` that failed.
pub fn in_parallel<T: Send>(
    count: usize,
    threads: usize,
    interrupt: &Interrupt,
    work: impl Fn(usize, &Interrupt) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (threads, next) = (threads.min(count).max(1), AtomicUsize::new(0));
    // Each thread takes numbers until none is left, which costs less than a hand-over for each.
    let take_all = |_, (): &mut (), interrupt: &Interrupt| {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let results = numbers.take_while(|&n| n < count).map(|n| {
            let result = interrupt.check().and_then(|()| guard(|| work(n, interrupt)));
            (n, result.inspect_err(|_| next.store(count, Relaxed)))
        });
        Ok(results.collect::<Vec<_>>())
    };
    let mut results = Vec::with_capacity(count);
    in_order((0..threads).map(Ok), threads, interrupt, take_all, |some| {
        results.extend(some);
        Ok(())
    })?;
    results.sort_unstable_by_key(|&(n, _)| n);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Fails with `Cancelled` if the sender is gone.
pub fn receive<U>(receiver: &Receiver<Result<U>>, interrupt: &Interrupt) -> Result<U> {
    loop {
        interrupt.check()?;
        match receiver.recv_timeout(Interrupt::PERIOD) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
        }
    }
}
