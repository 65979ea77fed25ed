//! A random permutation of `0..count` that takes constant time and memory for each look-up.
//!
//! A Feistel network permutes the next power of two, and is applied again while the result is out
//! of range.

use super::rng::{Rng, mix};

const ROUNDS: usize = 6;
/// Fewer bits would give the rounds too few functions to choose from.
const MIN_BITS: u32 = 8;

#[derive(Clone, Debug)]
pub struct Permutation {
    count: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    pub fn new(count: u64, mut rng: Rng) -> Self {
        let bits = (u64::BITS - count.saturating_sub(1).leading_zeros()).max(MIN_BITS);
        let keys = std::array::from_fn(|_| rng.bits());
        Permutation { count, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    #[inline]
    pub fn get(&self, index: u64) -> u64 {
        self.walk(index, 0..ROUNDS)
    }

    /// The index for which `get` gives `value`.
    pub fn find(&self, value: u64) -> u64 {
        self.walk(value, (0..ROUNDS).rev())
    }

    #[inline]
    fn walk(&self, mut value: u64, rounds: impl Iterator<Item = usize> + Clone) -> u64 {
        assert!(value < self.count);
        loop {
            let (mut high, mut low) = (value >> self.low_bits, value & ((1 << self.low_bits) - 1));
            for round in rounds.clone() {
                if round % 2 == 0 {
                    high ^= mix(low ^ self.keys[round]) >> (64 - self.high_bits);
                } else {
                    low ^= mix(high ^ self.keys[round]) >> (64 - self.low_bits);
                }
            }
            value = high << self.low_bits | low;
            if value < self.count {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampler::Purpose;

    fn permutation(count: u64, seed: u64) -> Permutation {
        Permutation::new(count, Rng::new(seed, Purpose::Blocks))
    }

    #[test]
    fn find_undoes_get() {
        for count in (1..70).chain([255, 256, 257, 1000, 4097]) {
            let permutation = permutation(count, count);
            assert!((0..count).all(|index| permutation.find(permutation.get(index)) == index));
        }
    }

    #[test]
    fn every_order_of_four_is_equally_likely() {
        let mut counts = std::collections::HashMap::new();
        for seed in 0..24_000 {
            let permutation = permutation(4, seed);
            *counts.entry([0, 1, 2, 3].map(|index| permutation.get(index))).or_insert(0.0) += 1.0;
        }
        let chi_square: f64 = counts.values().map(|n| (n - 1000.0) * (n - 1000.0) / 1000.0).sum();
        // 23 degrees of freedom exceed 50 once in a thousand times.
        assert!(counts.len() == 24 && chi_square < 50.0, "{chi_square}");
    }
}
