//! Counters that tell whether storage, decoding or the consumer sets the pace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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

/// The time that one sample takes. It rises only slowly, since a task may have been held up.
#[derive(Default)]
pub struct SampleTime(AtomicU64);

impl SampleTime {
    pub fn record(&self, elapsed: Duration, samples: usize) {
        if let Some(each) = (elapsed.as_nanos() as u64).checked_div(samples as u64) {
            let old = self.nanoseconds();
            self.0.store(each.clamp(1, old.saturating_add(old / 8 + 1)), Relaxed);
        }
    }

    /// Before the first, it is taken to be long.
    pub fn nanoseconds(&self) -> u64 {
        self.0.load(Relaxed).wrapping_sub(1).saturating_add(1)
    }
}

/// What the threads did, work ahead of the consumer included.
#[derive(Default)]
pub struct Work {
    pub read: Clock,
    pub decode: Clock,
    pub resize: Clock,
    pub augment: Clock,
    pub python: Clock,
    pub sample_time: SampleTime,
    /// The CPU time of the one thread that makes the steps, which more cores cannot share.
    pub serial: Clock,
    /// For each source, the most that its shuffle buffer has held.
    pub shuffle_bytes: Vec<AtomicU64>,
    /// The most that the read stage has held.
    pub read_ahead_bytes: AtomicU64,
    pub has_large_samples: AtomicBool,
    /// Samples that failed a condition.
    pub filtered: Arc<AtomicU64>,
    pub own_jpegs: AtomicU64,
    pub turbo_jpegs: AtomicU64,
    pub unoptimized_jpegs: AtomicU64,
    pub lenient_images: AtomicU64,
}

/// What the consumer received.
#[derive(Clone, Copy, Debug, Default)]
pub struct Received {
    pub samples: u64,
    pub batches: u64,
    pub skipped: u64,
    pub waited: Duration,
    /// From each loop's start to its latest step.
    pub in_loops: Duration,
}
