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

    /// `get` for each. Side by side, they need not wait for one another's multiplications.
    pub fn get_all(&self, values: &mut [u64]) {
        const AT_ONCE: usize = 256;
        if let [value] = values {
            *value = self.get(*value);
            return;
        }
        assert!(values.iter().all(|&value| value < self.count));
        for values in values.chunks_mut(AT_ONCE) {
            let mut places: [u8; AT_ONCE] = std::array::from_fn(|place| place as u8);
            let (mut left, mut halves) = (values.len(), [[0; 2]; AT_ONCE]);
            while left > 0 {
                let halves = &mut halves[..left];
                for (own, &place) in halves.iter_mut().zip(&places) {
                    *own = self.split(values[usize::from(place)]);
                }
                for round in 0..ROUNDS {
                    halves.iter_mut().for_each(|own| self.round(round, own));
                }
                left = 0;
                for (number, &own) in halves.iter().enumerate() {
                    let (place, value) = (places[number], self.join(own));
                    (values[usize::from(place)], places[left]) = (value, place);
                    left += usize::from(value >= self.count);
                }
            }
        }
    }

    #[inline]
    fn walk(&self, mut value: u64, rounds: impl Iterator<Item = usize> + Clone) -> u64 {
        assert!(value < self.count);
        loop {
            let mut halves = self.split(value);
            rounds.clone().for_each(|round| self.round(round, &mut halves));
            value = self.join(halves);
            if value < self.count {
                return value;
            }
        }
    }

    fn split(&self, value: u64) -> [u64; 2] {
        [value >> self.low_bits, value & ((1 << self.low_bits) - 1)]
    }

    fn join(&self, [high, low]: [u64; 2]) -> u64 {
        high << self.low_bits | low
    }

    #[inline(always)]
    fn round(&self, round: usize, [high, low]: &mut [u64; 2]) {
        match round % 2 {
            0 => *high ^= mix(*low ^ self.keys[round]) >> (64 - self.high_bits),
            _ => *low ^= mix(*high ^ self.keys[round]) >> (64 - self.low_bits),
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
            let mut all = Vec::from_iter(0..count);
            permutation.get_all(&mut all);
            assert!(all.into_iter().eq((0..count).map(|index| permutation.get(index))));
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
