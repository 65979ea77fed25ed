//! How many reads to have under way: twice as many, for as long as that brings more bytes a second.

use std::time::Instant;

const MIN_GAIN: f64 = 1.2;
/// After a try that gained nothing, so many rounds pass before the next.
const PAUSE_ROUNDS: u32 = 8;

pub struct Concurrency {
    limit: usize,
    max: usize,
    round: Round,
    /// The limit and its rate, while a higher one is being tried.
    before: Option<(usize, f64)>,
    pause: u32,
}

#[derive(Default)]
struct Round {
    started: Option<Instant>,
    reads: usize,
    bytes: u64,
    was_binding: bool,
}

impl Concurrency {
    pub fn new(limit: usize, max: usize) -> Concurrency {
        Concurrency { limit: limit.min(max), max, round: Round::default(), before: None, pause: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Counts a read. The limit is binding if it was reached while a step waited for its samples.
    pub fn record(&mut self, started: Instant, ended: Instant, bytes: u64, is_binding: bool) {
        let round = &mut self.round;
        let elapsed = ended.saturating_duration_since(*round.started.get_or_insert(started));
        (round.reads, round.bytes) = (round.reads + 1, round.bytes + bytes);
        round.was_binding |= is_binding;
        if round.reads < 2 * self.limit {
            return;
        }
        let (rate, was_binding) = (round.bytes as f64 / elapsed.as_secs_f64(), round.was_binding);
        self.round = Round { started: Some(ended), ..Round::default() };
        match self.before.take() {
            _ if !was_binding => {}
            Some((limit, before)) if rate < MIN_GAIN * before => {
                (self.limit, self.pause) = (limit, PAUSE_ROUNDS)
            }
            _ if self.pause > 0 => self.pause -= 1,
            _ if self.limit < self.max => {
                self.before = Some((self.limit, rate));
                self.limit = self.max.min(2 * self.limit);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The usual limit on a link that is full with `fill` reads, each of at least 30 ms.
    fn settled(fill: usize, is_binding: bool) -> usize {
        let (mut concurrency, mut now, mut limits) =
            (Concurrency::new(16, 256), Instant::now(), vec![]);
        for _ in 0..200 {
            let limit = concurrency.limit();
            let latency = Duration::from_millis(30).mul_f64((limit as f64 / fill as f64).max(1.0));
            (0..limit).for_each(|_| concurrency.record(now, now + latency, 1000, is_binding));
            now += latency;
            limits.push(limit);
        }
        limits.sort_unstable();
        limits[limits.len() / 2]
    }

    #[test]
    fn it_grows_until_the_link_is_full_and_only_if_that_is_needed() {
        assert_eq!([4, 32, 100, 5000].map(|fill| settled(fill, true)), [16, 32, 128, 256]);
        assert_eq!(settled(5000, false), 16);
    }
}
