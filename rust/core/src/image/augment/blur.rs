//! Changes that mix neighbouring pixels: Gaussian blur and sharpness.

use super::{Canvas, Size, Workspace, require, rounded, truncated};
use crate::Result;
use crate::runtime::cpu::vectorized;
use crate::sampler::Rng;

/// Beyond this many standard deviations, all weights together are under a tenth of a level.
const REACH: f64 = 3.6;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gaussian {
    /// Across and down.
    kernel_size: Option<[u32; 2]>,
    sigma: [f64; 2],
}

impl Gaussian {
    pub fn validate(&self) -> Result<()> {
        let [least, most] = self.sigma;
        require(
            self.kernel_size.iter().flatten().all(|size| size % 2 == 1),
            "kernel_size must be odd and positive",
        )?;
        require(
            0.0 < least && least <= most && most <= 1000.0,
            "sigma must be one number or (least, most), with 0 < least <= most <= 1000",
        )
    }

    pub fn apply(&self, canvas: &mut Canvas, workspace: &mut Workspace, rng: &mut Rng) {
        let sigma = rng.between(self.sigma[0], self.sigma[1]);
        let [across, down] = self.kernel_size.unwrap_or([u32::MAX; 2]).map(|n| weights(sigma, n));
        if across.len() > 1 || down.len() > 1 {
            let (Workspace { spare, floats, .. }, size) = (workspace, canvas.size);
            floats.resize(2 * (size.width + across.len()), 0.0);
            for (plane, out) in canvas.planes().zip(spare.planes_mut()) {
                vectorized(
                    #[inline(always)]
                    || blur(plane, size, [&across, &down], floats, out),
                );
            }
            std::mem::swap(canvas, spare);
        }
    }
}

/// From the centre outwards.
fn weights(sigma: f64, kernel_size: u32) -> Vec<f32> {
    let radius = ((REACH * sigma + 0.5) as u32).min(kernel_size / 2);
    let exact = (0..=radius).map(|x| (-0.5 * (f64::from(x) / sigma).powi(2)).exp());
    let sum = 2.0 * exact.clone().sum::<f64>() - 1.0;
    exact.map(|weight| (weight / sum) as f32).collect()
}

/// The place within `0..length` that `at` is a reflection of. The edge is not repeated.
fn reflected(at: isize, length: usize) -> usize {
    if (0..length as isize).contains(&at) {
        return at as usize;
    }
    let period = (2 * length - 2).max(1);
    let at = at.unsigned_abs() % period;
    at.min(period - at)
}

#[inline(always)]
fn blur(
    plane: &[u8],
    Size { height, width }: Size,
    [across, down]: [&[f32]; 2],
    floats: &mut [f32],
    out: &mut [u8],
) {
    let radius = across.len() - 1;
    let (line, sums) = floats.split_at_mut(width + 2 * radius);
    let (sums, row) = (&mut sums[..width], |y| &plane[reflected(y, height) * width..][..width]);
    for (y, out) in (0..).zip(out.chunks_exact_mut(width)) {
        let middle = &mut line[radius..][..width];
        for (sum, &level) in middle.iter_mut().zip(row(y)) {
            *sum = f32::from(level) * down[0];
        }
        for (step, &weight) in (1..).zip(&down[1..]) {
            for ((sum, &a), &b) in middle.iter_mut().zip(row(y - step)).zip(row(y + step)) {
                *sum += f32::from(u16::from(a) + u16::from(b)) * weight;
            }
        }
        for at in (0..radius).chain(radius + width..line.len()) {
            line[at] = line[radius + reflected(at as isize - radius as isize, width)];
        }
        for (sum, &value) in sums.iter_mut().zip(&line[radius..]) {
            *sum = value * across[0];
        }
        for (step, &weight) in (1..).zip(&across[1..]) {
            let pairs = line[radius - step..].iter().zip(&line[radius + step..]);
            for (sum, (&a, &b)) in sums.iter_mut().zip(pairs) {
                *sum += (a + b) * weight;
            }
        }
        for (out, &sum) in out.iter_mut().zip(&*sums) {
            *out = rounded(sum);
        }
    }
}

/// Multiplies each pixel's difference from a smoothed image. The outermost ones stay.
pub fn sharpness(canvas: &mut Canvas, spare: &mut Canvas, factor: f32) {
    let Size { height, width } = canvas.size;
    if height < 3 || width < 3 {
        return;
    }
    spare.levels.copy_from_slice(&canvas.levels);
    let inner = width - 2;
    for (plane, out) in spare.planes().zip(canvas.planes_mut()) {
        vectorized(
            #[inline(always)]
            || {
                for y in 1..height - 1 {
                    let near: [&[u8]; 9] =
                        std::array::from_fn(|n| &plane[(y + n / 3 - 1) * width + n % 3..][..inner]);
                    for (x, out) in out[y * width + 1..][..inner].iter_mut().enumerate() {
                        let mut sum = 4 * u16::from(near[4][x]);
                        for row in near {
                            sum += u16::from(row[x]);
                        }
                        let (own, smooth) = (f32::from(near[4][x]), f32::from((sum + 6) / 13));
                        *out = truncated(own + (smooth - own) * (1.0 - factor));
                    }
                }
            },
        );
    }
}
