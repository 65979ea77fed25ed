//! The lists of indices that the caller's batch sampler has given, on their way to the sampler's thread.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::runtime::process::lock;
use crate::{Interrupt, Result};

pub struct IndexList {
    pub ids: Vec<u64>,
    pub ends_epoch: bool,
}

#[derive(Default)]
pub struct IndexLists {
    queue: Mutex<VecDeque<IndexList>>,
    has_list: Condvar,
}

impl IndexLists {
    pub fn push(&self, list: IndexList) {
        lock(&self.queue).push_back(list);
        self.has_list.notify_all();
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.queue).is_empty()
    }

    /// Waits for the next.
    pub fn pop(&self, interrupt: &Interrupt) -> Result<IndexList> {
        let mut queue = lock(&self.queue);
        loop {
            if let Some(list) = queue.pop_front() {
                return Ok(list);
            }
            interrupt.check()?;
            let waited = self.has_list.wait_timeout(queue, Interrupt::PERIOD);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Has those who wait look at their interrupts.
    pub fn wake(&self) {
        drop(lock(&self.queue));
        self.has_list.notify_all();
    }
}
