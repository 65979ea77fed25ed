//! Random numbers keyed by what they are for. Our own SplitMix64, since saved states need a
//! sequence that no library upgrade can change.

/// Keeps the random numbers for different things apart.
#[derive(Clone, Copy)]
pub enum Purpose {
    Blocks = 1,
    Window = 2,
    Sample = 3,
    Replacement = 4,
    Shards = 5,
    Buffer = 6,
    Batch = 7,
    Split = 8,
    Pack = 9,
    Round = 10,
    Transform = 11,
    Plan = 12,
}

#[derive(Clone, Debug)]
pub struct Rng(u64);

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
pub(super) fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

impl Rng {
    pub fn new(seed: u64, purpose: Purpose) -> Rng {
        Rng(0).with(seed).with(purpose as u64)
    }

    /// An independent generator for each `key`.
    #[inline]
    pub fn with(&self, key: u64) -> Rng {
        Rng(mix(self.0.wrapping_add(GOLDEN)) ^ mix(key.wrapping_add(GOLDEN).wrapping_mul(GOLDEN)))
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        mix(self.0)
    }

    /// Uniform in `0..count`, with a bias below count / 2^64.
    pub fn below(&mut self, count: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(count)) >> 64) as u64
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn shuffle<T>(&mut self, all: &mut [T]) {
        (1..all.len()).rev().for_each(|at| all.swap(at, self.below(at as u64 + 1) as usize));
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }
}
