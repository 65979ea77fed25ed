//! Shears, shifts and rotations with the filters and edges of Pillow's `Image.transform`.

use std::sync::LazyLock;

use super::warp::{Affine, BITS, Sampling};
use super::{Canvas, Size, Workspace, truncated};
use crate::image::geometry::Colour;
use crate::runtime::cpu::vectorized;

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resample {
    Nearest,
    Bilinear,
    Bicubic,
}

/// The edge is repeated so many times, which lets every point have 4 x 4 neighbours.
const MARGIN: usize = 2;
/// A point's place between two pixels is rounded to so many bits, which costs under a fifth of a level.
const PHASE_BITS: u32 = 10;

/// For each such place, the weights of four pixels, between the middle two of which it lies.
type Weights = [[f32; 4]; 1 << PHASE_BITS];

static LINEAR: LazyLock<Weights> = LazyLock::new(|| weights(|t| [0.0, 1.0 - t, t, 0.0]));
static CUBIC: LazyLock<Weights> = LazyLock::new(|| {
    weights(|t| {
        let u = 1.0 - t;
        [-t * u * u, u * (1.0 + t * u), t * (1.0 + t * u), -t * t * u]
    })
});

fn weights(at: fn(f32) -> [f32; 4]) -> Weights {
    std::array::from_fn(|phase| at(phase as f32 / (1 << PHASE_BITS) as f32))
}

pub fn warp(
    affine: &Affine,
    canvas: &mut Canvas,
    Workspace { spare, pixels, floats, .. }: &mut Workspace,
    resample: Resample,
    fill: Colour,
) {
    let weights: &Weights = match resample {
        Resample::Nearest => return affine.apply(canvas, spare, Sampling::Nearest, fill),
        Resample::Bilinear => &LINEAR,
        Resample::Bicubic => &CUBIC,
    };
    let Size { height, width } = canvas.size;
    let (pitch, fill) = (width + 2 * MARGIN, [fill[0], fill[1], fill[2], 0].map(f32::from));
    pixels.resize((height + 2 * MARGIN) * pitch, [0; 4]);
    floats.resize(4 * width, 0.0);
    let row = floats.as_chunks_mut::<4>().0;
    vectorized(
        #[inline(always)]
        || {
            pad(canvas, pixels);
            for y in 0..height {
                let ([mut from_x, mut from_y], step) = affine.row(y);
                for out in row.iter_mut() {
                    // Negative ones become too large.
                    let is_inside =
                        ((from_x >> BITS) as usize) < width && ((from_y >> BITS) as usize) < height;
                    *out = if is_inside {
                        sample(pixels, pitch, from_x, from_y, weights)
                    } else {
                        fill
                    };
                    (from_x, from_y) = (from_x + step[0], from_y + step[1]);
                }
                for (channel, plane) in canvas.planes_mut().enumerate() {
                    for (level, pixel) in plane[y * width..][..width].iter_mut().zip(&*row) {
                        *level = truncated(pixel[channel % 4]);
                    }
                }
            }
        },
    );
}

/// Interleaves the planes, so that one load has a row of a point's neighbours in all channels.
#[inline(always)]
fn pad(canvas: &Canvas, pixels: &mut [[u8; 4]]) {
    let Size { height, width } = canvas.size;
    let planes = [0, 1, 2].map(|channel| channel % canvas.channels() * canvas.size.area());
    for (y, row) in pixels.chunks_exact_mut(width + 2 * MARGIN).enumerate() {
        let start = y.saturating_sub(MARGIN).min(height - 1) * width;
        let [red, green, blue] = planes.map(|plane| &canvas.levels[plane + start..][..width]);
        for (x, out) in row[MARGIN..][..width].iter_mut().enumerate() {
            *out = [red[x], green[x], blue[x], 0];
        }
        let (first, last) = (row[MARGIN], row[MARGIN + width - 1]);
        row[..MARGIN].fill(first);
        row[MARGIN + width..].fill(last);
    }
}

#[inline(always)]
fn sample(pixels: &[[u8; 4]], pitch: usize, x: i64, y: i64, weights: &Weights) -> [f32; 4] {
    // Pillow rounds down, and weights in floats may sum to just under one.
    const SLACK: f32 = 1e-3;
    // From a pixel's centre to the first of the padded neighbours, with the rounding of the phase.
    const OFFSET: i64 = (1 << (BITS - 1)) + (1 << (BITS - PHASE_BITS - 1));
    let (x, y) = (x + OFFSET, y + OFFSET);
    let across = &weights[(x as u32 >> (BITS - PHASE_BITS)) as usize];
    let down = &weights[(y as u32 >> (BITS - PHASE_BITS)) as usize];
    let (start, mut columns) = ((y >> BITS) as usize * pitch + (x >> BITS) as usize, [0.0f32; 16]);
    let neighbours = &pixels[start..][..3 * pitch + 4];
    for (row, &weight) in down.iter().enumerate() {
        let levels = neighbours[row * pitch..][..4].as_flattened();
        for n in 0..16 {
            columns[n] += weight * f32::from(levels[n]);
        }
    }
    let mut sums = [SLACK; 4];
    for n in 0..16 {
        sums[n % 4] += across[n / 4] * columns[n];
    }
    sums
}
