//! Tells whether reads of local files have to wait, as on a network mount or a cold disk.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::runtime::waits::has_waited;

/// The page cache never waits this long, and a fast disk does.
const MIN_WAIT: Duration = Duration::from_micros(100);
/// What reading ahead takes of one thread for each sample. Shorter waits are better spread over all.
const READ_AHEAD_COST: Duration = Duration::from_micros(3);
/// A read that waits outweighs so many that do not. Few reads are held up by other threads.
const WAIT_WEIGHT: u32 = 4;
const SLOW_SCORE: u32 = 4 * WAIT_WEIGHT;
const MAX_SCORE: u32 = 4 * SLOW_SCORE;

/// Threads may overwrite each other's counts, which only delays the answer.
#[derive(Default)]
pub struct WaitGauge {
    score: AtomicU32,
    is_slow: AtomicBool,
    has_answer: AtomicBool,
}

impl WaitGauge {
    pub fn is_slow(&self) -> bool {
        self.is_slow.load(Relaxed)
    }

    /// Not until one read was fast, or a few were slow.
    pub fn has_answer(&self) -> bool {
        self.has_answer.load(Relaxed)
    }

    /// `samples` are those that all threads get in the time of such a read.
    pub fn time<T>(&self, samples: usize, read: impl FnOnce() -> T) -> T {
        // Reads that are made ahead are merged, so their waits say nothing of what each sample gains.
        let cost = if self.is_slow() { Duration::ZERO } else { READ_AHEAD_COST * samples as u32 };
        let (result, has_waited) = has_waited(MIN_WAIT.max(cost), read);
        // A thread that mostly sleeps seldom loses its core. But one such read must not settle it.
        if has_waited.is_some() || self.has_answer() {
            self.record(has_waited == Some(true));
        }
        result
    }

    fn record(&self, has_waited: bool) {
        let old = self.score.load(Relaxed);
        let score = if has_waited { MAX_SCORE.min(old + WAIT_WEIGHT) } else { old.max(1) - 1 };
        if score == old && self.has_answer() {
            return;
        }
        self.score.store(score, Relaxed);
        if score == 0 || score >= SLOW_SCORE {
            self.is_slow.store(score > 0, Relaxed);
        }
        if !has_waited || score >= SLOW_SCORE {
            self.has_answer.store(true, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(gauge: &WaitGauge, reads: u32, one_slow_in: u32) -> bool {
        (1..=reads).for_each(|n| gauge.record(n % one_slow_in == 0));
        gauge.is_slow()
    }

    #[test]
    fn a_wait_that_many_samples_share_is_not_worth_reading_ahead() {
        let is_slow = |samples| {
            let gauge = WaitGauge::default();
            (0..12).for_each(|_| gauge.time(samples, || std::thread::sleep(MIN_WAIT * 10)));
            gauge.is_slow()
        };
        assert!((0..10).any(|_| is_slow(1)) && !is_slow(1_000_000));
    }

    #[test]
    fn storage_is_slow_while_over_a_fifth_of_the_reads_wait() {
        let gauge = WaitGauge::default();
        assert!(!after(&gauge, 3, 1) && !gauge.has_answer());
        assert!(after(&gauge, 1, 1) && gauge.has_answer());
        assert!(after(&gauge, 1000, 4));
        assert!(after(&gauge, 20, u32::MAX));
        assert!(!after(&gauge, 1000, 8));
        assert!(after(&gauge, 100, 3));
    }
}
