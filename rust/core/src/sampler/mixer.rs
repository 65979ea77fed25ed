//! Which source of a mix gives a rank's nth sample.
//!
//! The sources are halved again and again, and each split deals samples to its two sides as evenly
//! as its weights allow. So shares are exact, and every count is known without replaying the past.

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
    pub fn pick(&self, mut n: u64) -> (usize, u64) {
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
            let (source, before) = mixer.pick(n);
            assert_eq!(before, counts[source]);
            counts[source] += 1;
        }
        assert_eq!(counts, [500, 0, 0, 250, 10, 240]);
    }
}
