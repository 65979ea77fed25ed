//! The arithmetic on pixels, for each kind of CPU. All give the bits of the plain version.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod plain;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::{Pod, Zeroable};

/// Rows have this many spare bytes at their ends, so that vectors need no tail loop.
pub const SLACK: usize = 64;

/// Coefficients in one row of a [`Pair`].
pub const PAIR_ROW: usize = 16;
/// Coefficients from one [`Pair`] to the next.
pub const PAIR: usize = 9 * PAIR_ROW;

/// The coefficients of two blocks side by side, so that one vector holds a row of both.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Pair {
    pub rows: [[i16; PAIR_ROW]; 8],
    /// Takes the writes that fall past a block's end.
    spare: [i16; PAIR_ROW],
}

/// A quantization table, twice side by side.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct Quantization(pub [[i16; PAIR_ROW]; 8]);

impl Quantization {
    pub fn new(table: &[i16; 64]) -> Self {
        Quantization(std::array::from_fn(|row| std::array::from_fn(|x| table[8 * row + x % 8])))
    }
}

/// Holding a value proves that the CPU can run its kernels.
pub trait Kernels: Copy {
    /// Runs `work` compiled for this CPU, along with what is inlined in it.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    /// Sets bit n if `bytes[n]` is `byte`.
    fn find(self, bytes: &[u8; 64], byte: u8) -> u64;

    /// Writes 8 rows of 16 samples for each pair, side by side, and zeroes the pairs' rows.
    /// `false` if a coefficient is so large that libjpeg-turbo's own versions disagree.
    fn idct(
        self,
        pairs: &mut [Pair],
        quantization: &Quantization,
        out: &mut [u8],
        pitch: usize,
    ) -> bool;

    /// Sets `out[..width]` to chroma at twice the width, weighting the nearer sample 3 to 1 in each
    /// direction. The rows begin one sample to the left. `rounding` is for even and odd pixels.
    fn upsample(self, near: &[u8], far: &[u8], rounding: [u8; 2], width: usize, out: &mut [u8]);

    fn colour(self, ycbcr: [&[u8]; 3], width: usize, rgb: [&mut [u8]; 3]);
}

/// Which kernels to use.
#[derive(Clone, Copy, Debug)]
pub enum Cpu {
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

impl Cpu {
    /// The best that this CPU can run.
    pub fn detect() -> Cpu {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = avx2::Avx2::detect() {
            return Cpu::Avx2(avx2);
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(neon) = neon::Neon::detect() {
            return Cpu::Neon(neon);
        }
        Cpu::Plain
    }

    /// The same without its widest vectors, if it has a choice.
    pub fn narrowed(self) -> Cpu {
        match self {
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx2(avx2) => Cpu::Avx2(avx2.without_avx512()),
            other => other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Cpu::Plain => "plain",
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Cpu::Neon(_) => "neon",
        }
    }
}

/// Evaluates `$body` with `$kernels` bound to those of `$cpu`.
macro_rules! with_kernels {
    ($cpu:expr, $kernels:ident => $body:expr) => {
        match $cpu {
            $crate::Cpu::Plain => {
                let $kernels = $crate::kernels::plain::Plain;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Cpu::Avx2($kernels) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::Cpu::Neon($kernels) => $body,
        }
    };
}

pub(crate) use with_kernels;

/// The multipliers of the Loeffler-Ligtenberg-Moschytz transform, times 2^13, as libjpeg rounds
/// them. Each row gives one term from two inputs.
mod idct {
    /// From inputs 2 and 6: what is added to the sum of inputs 0 and 4, and to their difference.
    pub const EVEN: [[i16; 2]; 2] = [[10703, 4433], [4433, -10704]];
    /// From the sums 7 + 3 and 5 + 1: two terms that the odd outputs share.
    pub const SHARED: [[i16; 2]; 2] = [[-6436, 9633], [9633, 6437]];
    /// From inputs 7 and 1: the odd parts of outputs 3 and 0.
    pub const OUTER: [[i16; 2]; 2] = [[-4927, -7373], [-7373, 4926]];
    /// From inputs 5 and 3: the odd parts of outputs 2 and 1.
    pub const INNER: [[i16; 2]; 2] = [[-4176, -20995], [-20995, 4177]];
    /// The bits dropped after the pass down the columns, and after that along the rows.
    pub const SHIFTS: [i32; 2] = [11, 18];
    /// The first row of coefficients must lie within this, or the first pass could overflow.
    pub const LIMIT: i16 = 8192;
}

/// The plain version's multipliers of chroma, halved. For red that is inexact, yet changes no result.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod colour {
    /// Of Cr, less one.
    pub const RED: i16 = 13173;
    /// Of Cb and Cr.
    pub const GREEN: [i16; 2] = [-11277, -23401];
    /// Of Cb, less one.
    pub const BLUE: i16 = 25297;
}
