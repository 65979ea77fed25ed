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

/// What the threads did, work ahead of the consumer included.
#[derive(Default)]
pub struct Work {
    pub read: Clock,
    pub decode: Clock,
    pub resize: Clock,
    pub augment: Clock,
    pub python: Clock,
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

pub enum Figure {
    Count(u64),
    Seconds(f64),
}

/// The samples that `where=` has left out, and those that came from the memory cache.
pub fn read_counts(config: &super::Config) -> (u64, u64) {
    (config.work.filtered.load(Relaxed), config.cache.as_ref().map_or(0, |cache| cache.figures().1))
}

pub fn figures(
    config: &super::Config,
    received: Received,
    (filtered, cache_hits): (u64, u64),
) -> Vec<(&'static str, Figure)> {
    let super::Config { work, pools, threads, cache, chunked, .. } = config;
    let cache_bytes = cache.as_ref().map_or(0, |cache| cache.figures().0);
    vec![
        ("samples", Figure::Count(received.samples)),
        ("batches", Figure::Count(received.batches)),
        ("skipped", Figure::Count(received.skipped)),
        ("filtered", Figure::Count(filtered)),
        ("cache_bytes", Figure::Count(cache_bytes)),
        ("cache_hits", Figure::Count(cache_hits)),
        ("chunks_decoded", Figure::Count(chunked.iter().map(|data| data.chunks_decoded()).sum())),
        ("threads", Figure::Count(*threads as u64)),
        ("buffers_allocated", Figure::Count(pools.iter().map(|pool| pool.allocations()).sum())),
        ("jpegs_native", Figure::Count(work.own_jpegs.load(Relaxed))),
        ("jpegs_libjpeg_turbo", Figure::Count(work.turbo_jpegs.load(Relaxed))),
        ("read_seconds", Figure::Seconds(work.read.seconds())),
        ("decode_seconds", Figure::Seconds(work.decode.seconds())),
        ("resize_seconds", Figure::Seconds(work.resize.seconds())),
        ("augment_seconds", Figure::Seconds(work.augment.seconds())),
        ("python_seconds", Figure::Seconds(work.python.seconds())),
        ("serial_seconds", Figure::Seconds(work.serial.seconds())),
        ("wait_seconds", Figure::Seconds(received.waited.as_secs_f64())),
    ]
}
