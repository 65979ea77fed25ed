//! Debug messages, which wait for the caller's thread: a network thread must not wait for the GIL.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::process::{PerProcess, lock};

/// Older ones are dropped.
const MAX_WAITING: usize = 256;

static HAS_MESSAGES: AtomicBool = AtomicBool::new(false);

fn waiting() -> &'static Mutex<VecDeque<String>> {
    static WAITING: OnceLock<PerProcess<Mutex<VecDeque<String>>>> = OnceLock::new();
    WAITING.get_or_init(PerProcess::default).get()
}

pub fn debug(message: String) {
    let mut waiting = lock(waiting());
    if waiting.len() == MAX_WAITING {
        waiting.pop_front();
    }
    waiting.push_back(message);
    HAS_MESSAGES.store(true, Relaxed);
}

pub fn take() -> VecDeque<String> {
    match HAS_MESSAGES.load(Relaxed) && HAS_MESSAGES.swap(false, Relaxed) {
        true => std::mem::take(&mut lock(waiting())),
        false => VecDeque::new(),
    }
}
