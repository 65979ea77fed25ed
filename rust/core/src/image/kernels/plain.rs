//! The kernels in plain Rust: the reference, and what runs on other CPUs.

use super::Kernels;
use crate::image::filter::{Filter, PRECISION};

#[derive(Clone, Copy)]
pub struct Plain;

impl Plain {
    pub const NAME: &str = "plain";

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn detect() -> Option<Plain> {
        Some(Plain)
    }
}

fn level(sum: i32) -> u8 {
    ((sum + (1 << (PRECISION - 1))) >> PRECISION).clamp(0, 255) as u8
}

impl Kernels for Plain {
    type Across = ();

    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn down(self, rows: &[u8], starts: &[usize], weights: &[i16], width: usize, out: &mut [u8]) {
        const STEP: usize = 32;
        for x in (0..width).step_by(STEP) {
            let mut sums = [0; STEP];
            for (start, &weight) in starts.iter().zip(weights) {
                for (sum, &pixel) in sums.iter_mut().zip(&rows[start + x..][..STEP]) {
                    *sum += i32::from(pixel) * i32::from(weight);
                }
            }
            out[x..x + STEP].copy_from_slice(&sums.map(level));
        }
    }

    fn prepare(self, _: &Filter, (): &mut ()) {}

    fn across(self, filter: &Filter, (): &(), line: &[u8], out: &mut [u8]) {
        let outputs = filter.spans.iter().zip(filter.weights.chunks_exact(filter.taps));
        for (out, (&(start, _), weights)) in out.iter_mut().zip(outputs) {
            let products =
                line[start..].iter().zip(weights).map(|(&x, &w)| i32::from(x) * i32::from(w));
            *out = level(products.sum());
        }
    }
}
