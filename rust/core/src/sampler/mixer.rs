//! Which source of a mix gives a rank's nth sample.
//!
//! The sources are halved again and again, and each split deals samples to its two sides as evenly
//! as its weights allow. So shares are exact, and every count is known without replaying the past.

use super::{Purpose, Rng};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Mixer {
    Source(usize),
    /// `share` / 2^32 of the samples go to the first side.
    Split {
        share: u64,
        sides: Box<[Mixer; 2]>,
    },
}

impl Mixer {
    pub fn new(weights: &[f64]) -> Result<Mixer> {
        let total: f64 = weights.iter().sum();
        if !(weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite()) {
            return Err(Error::invalid(
                "weights must be finite and not negative, and one must be positive",
            ));
        }
        Ok(Mixer::over(weights, 0))
    }

    fn over(weights: &[f64], first: usize) -> Mixer {
        if weights.len() == 1 {
            return Mixer::Source(first);
        }
        let (left, right) = weights.split_at(weights.len() / 2);
        let (own, other) = (left.iter().sum::<f64>(), right.iter().sum::<f64>());
        let share = (own / (own + other) * (1u64 << 32) as f64).round() as u64;
        Mixer::Split {
            share,
            sides: Box::new([Mixer::over(left, first), Mixer::over(right, first + left.len())]),
        }
    }

    /// The source of sample `n`, and how many that source has given before.
    #[inline]
    pub fn locate(&self, mut n: u64) -> (usize, u64) {
        let mut node = self;
        loop {
            match node {
                Mixer::Source(source) => return (*source, n),
                Mixer::Split { share, sides } => {
                    let before = dealt(*share, n);
                    (node, n) = if dealt(*share, n + 1) > before {
                        (&sides[0], before)
                    } else {
                        (&sides[1], n - before)
                    };
                }
            }
        }
    }

    /// How many of the first `n` samples each source gives.
    pub fn counts(&self, n: u64) -> Vec<u64> {
        match self {
            Mixer::Source(_) => vec![n],
            Mixer::Split { share, sides } => {
                [sides[0].counts(dealt(*share, n)), sides[1].counts(n - dealt(*share, n))].concat()
            }
        }
    }

    /// The part of all samples that each source gives.
    pub fn fractions(&self) -> Vec<f64> {
        self.counts(1 << 32).into_iter().map(|count| count as f64 / (1u64 << 32) as f64).collect()
    }

    /// Tells this mix from others.
    pub fn shares(&self) -> Vec<u64> {
        match self {
            Mixer::Source(_) => Vec::new(),
            Mixer::Split { share, sides } => {
                [vec![*share], sides[0].shares(), sides[1].shares()].concat()
            }
        }
    }
}

/// A mixer's sequence, cut into rounds and permuted within each, so that a batch's sources vary.
///
/// No rank has a permutation of its own, so all take equal counts from each source.
pub struct Rounds {
    length: u64,
    rng: Rng,
    /// The round that `slots` holds.
    number: Option<u64>,
    slots: Vec<(usize, u64)>,
    /// For each source, the index of its next sample.
    next_index: Vec<u64>,
}

impl Rounds {
    pub fn new(length: u64, seed: u64) -> Rounds {
        let (number, slots, next_index) = Default::default();
        Rounds { length, rng: Rng::new(seed, Purpose::Round), number, slots, next_index }
    }

    /// As [`Mixer::locate`]. It is cheap for an `n` in the round of the last.
    #[inline]
    pub fn locate(&mut self, mixer: &Mixer, n: u64) -> (usize, u64) {
        if self.length == 1 {
            return mixer.locate(n);
        }
        if self.number != Some(n / self.length) {
            self.deal(mixer, n / self.length);
        }
        self.slots[(n % self.length) as usize]
    }

    /// As [`Mixer::counts`].
    pub fn counts(&mut self, mixer: &Mixer, n: u64) -> Vec<u64> {
        let start = n - n % self.length;
        let mut counts = mixer.counts(start);
        (start..n).for_each(|n| counts[self.locate(mixer, n).0] += 1);
        counts
    }

    fn deal(&mut self, mixer: &Mixer, round: u64) {
        let Rounds { length, slots, next_index, .. } = self;
        slots.clear();
        slots.extend((round * *length..(round + 1) * *length).map(|n| mixer.locate(n)));
        for &(source, index) in slots.iter().rev() {
            next_index.resize(next_index.len().max(source + 1), 0);
            next_index[source] = index;
        }
        self.rng.with(round).shuffle(slots);
        // A stream gives its samples in turn, wherever they have landed.
        for (source, index) in slots {
            *index = next_index[*source];
            next_index[*source] += 1;
        }
        self.number = Some(round);
    }
}

fn dealt(share: u64, n: u64) -> u64 {
    ((u128::from(n) * u128::from(share) + (1 << 31)) >> 32) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_agree_with_counts_and_weights() {
        let weights = [5.0, 0.0, 0.0, 2.5, 0.1, 2.4];
        let (mixer, mut counts) = (Mixer::new(&weights).unwrap(), vec![0; 6]);
        for n in 0..1000 {
            assert_eq!(mixer.counts(n), counts);
            let (source, before) = mixer.locate(n);
            assert_eq!(before, counts[source]);
            counts[source] += 1;
        }
        assert_eq!(counts, [500, 0, 0, 250, 10, 240]);
    }

    #[test]
    fn rounds_give_each_source_its_samples_in_turn_and_the_mixers_counts() {
        for seed in 0..40 {
            let mut rng = Rng::new(seed, Purpose::Split);
            let weights = Vec::from_iter((0..=rng.below(12)).map(|_| rng.unit().powi(3) + 1e-3));
            let (mixer, length) = (Mixer::new(&weights).unwrap(), weights.len() as u64);
            let (mut rounds, mut counts) = (Rounds::new(length, seed), vec![0; weights.len()]);
            for n in 0..200 {
                assert_eq!(Rounds::new(length, seed).counts(&mixer, n), counts);
                assert!(n % length > 0 || mixer.counts(n) == counts);
                let (source, before) = rounds.locate(&mixer, n);
                assert_eq!(before, counts[source]);
                counts[source] += 1;
            }
        }
    }
}
