//! Counters that tell whether storage, decoding or the consumer sets the pace.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Time spent by all threads together.
#[derive(Default)]
pub struct Clock(AtomicU64);

impl Clock {
    pub fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn seconds(&self) -> f64 {
        self.0.load(Relaxed) as f64 * 1e-9
    }
}

/// What the threads did, work ahead of the consumer included.
#[derive(Default)]
pub struct Work {
    pub read: Clock,
    pub decode: Clock,
    pub resize: Clock,
}

/// What the consumer received.
#[derive(Clone, Copy, Debug, Default)]
pub struct Received {
    pub samples: u64,
    pub batches: u64,
    pub skipped: u64,
    pub waited: Duration,
}

pub enum Figure {
    Count(u64),
    Seconds(f64),
}
