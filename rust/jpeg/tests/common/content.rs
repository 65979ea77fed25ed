//! Seeded pictures to encode.

use std::ops::Range;

use super::Image;

/// A linear congruential generator, of which only the high bits are used.
pub struct Rng(pub u64);

impl Rng {
    pub fn within(&mut self, range: Range<usize>) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        range.start + (self.0 >> 33) as usize % range.len()
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..choices.len())]
    }

    /// A part of `0..length` that is not empty.
    pub fn span(&mut self, length: usize) -> Range<usize> {
        let (a, b) = (self.within(0..length), self.within(0..length));
        a.min(b)..a.max(b) + 1
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// Blocks that end at once, and optimized codes of a single word.
    Flat,
    /// Waves that stay clear of black and white.
    Smooth,
    /// Waves with grain, like a photo.
    Grainy,
    /// Blocks that are filled to their last coefficient.
    Noise,
    /// Only 0 and 255: large coefficients, and samples that must be clamped.
    Speckles,
    /// The largest DC differences.
    Tiles,
    /// The highest frequency alone, after the longest runs of zeros.
    Ripple,
}

pub const CONTENTS: [Content; 7] = {
    use Content::*;
    [Flat, Smooth, Grainy, Noise, Speckles, Tiles, Ripple]
};

pub fn picture(content: Content, width: usize, height: usize, rng: &mut Rng) -> Image {
    let phases = [0; 3].map(|_| rng.within(0..256));
    let highest = |n: usize| ((2 * (n % 8) + 1) as f32 * 7.0 * std::f32::consts::PI / 16.0).cos();
    let samples = (0..width * height * 3).map(|n| {
        let (y, x, phase) = (n / 3 / width, n / 3 % width, phases[n % 3]);
        let wave = |n: usize| ((n + phase) % 128).abs_diff(64);
        let level = match content {
            Content::Flat => phase,
            Content::Smooth => 64 + wave(x) + wave(y + phase),
            Content::Grainy => 40 + wave(3 * x) + wave(2 * y) + rng.within(0..48),
            Content::Noise => rng.within(0..256),
            Content::Speckles => 255 * rng.within(0..2),
            Content::Tiles => (x / 8 + y / 8 + phase) % 2 * 255,
            Content::Ripple => (128.0 + 127.0 * highest(x) * highest(y)) as usize,
        };
        level as u8
    });
    Image { width, height, channels: 3, samples: samples.collect() }
}
