//! Works on a sequence in parallel, and keeps its order and a bound on what is in flight.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, channel, sync_channel};

use crate::error::guard;
use crate::runtime::process::{cannot_spawn, lock};
use crate::{Error, Interrupt, Result};

const IN_FLIGHT_FOR_EACH: usize = 4;

/// `items` and `consume` run on the caller's thread. Each worker has its own `S`. An error ends it,
/// after all that came before has been consumed.
pub fn in_order<T: Send, U: Send, S: Default>(
    mut items: impl Iterator<Item = Result<T>>,
    threads: usize,
    interrupt: &Interrupt,
    work: impl Fn(T, &mut S) -> Result<U> + Sync,
    mut consume: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    if threads == 1 {
        let mut state = S::default();
        return items.try_for_each(|item| {
            interrupt.check().and_then(|()| consume(guard(|| work(item?, &mut state))?))
        });
    }
    let (sender, tasks) = channel::<(T, SyncSender<Result<U>>)>();
    let tasks = Mutex::new(tasks);
    let worker = || {
        let (mut state, next) = (S::default(), || lock(&tasks).recv());
        while let Ok((item, result)) = next() {
            // Nobody waits for it any more, nor for what follows.
            if result.send(guard(|| work(item, &mut state))).is_err() {
                break;
            }
        }
    };
    std::thread::scope(|scope| {
        let (sender, mut pending, mut end) = (sender, VecDeque::new(), None);
        for _ in 0..threads {
            let thread = std::thread::Builder::new().name("shardline-work".into());
            thread.spawn_scoped(scope, worker).map_err(|error| cannot_spawn(&error))?;
        }
        loop {
            while end.is_none() && pending.len() < IN_FLIGHT_FOR_EACH * threads {
                match items.next().transpose() {
                    Ok(Some(item)) => {
                        let (result, receiver) = sync_channel(1);
                        _ = sender.send((item, result));
                        pending.push_back(receiver);
                    }
                    Err(error @ Error::Caller(_)) => return Err(error),
                    ended => end = Some(ended.map(drop)),
                }
            }
            let Some(oldest) = pending.pop_front() else { return end.unwrap_or(Ok(())) };
            consume(receive(&oldest, interrupt)?)?;
        }
    })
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
