//! Shears, shifts and rotations with the filters and edges of Pillow's `Image.transform`.

use super::warp::{Affine, Sampling};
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

pub fn warp(
    affine: &Affine,
    canvas: &mut Canvas,
    Workspace { spare, pixels, .. }: &mut Workspace,
    resample: Resample,
    fill: Colour,
) {
    let is_cubic = match resample {
        Resample::Nearest => return affine.apply(canvas, spare, Sampling::Nearest, fill),
        Resample::Bilinear => false,
        Resample::Bicubic => true,
    };
    let Size { height, width } = canvas.size;
    let (pitch, area) = (width + 2 * MARGIN, canvas.size.area());
    let planes = [0, 1, 2].map(|channel| channel % canvas.channels() * area);
    pixels.resize((height + 2 * MARGIN) * pitch, [0; 4]);
    let (levels, [[a, b, c], [d, e, f]]) = (&mut canvas.levels[..], affine.0);
    vectorized(
        #[inline(always)]
        || {
            for (y, row) in pixels.chunks_exact_mut(pitch).enumerate() {
                let start = y.saturating_sub(MARGIN).min(height - 1) * width;
                let [red, green, blue] = planes.map(|plane| &levels[plane + start..][..width]);
                for (x, out) in row[MARGIN..][..width].iter_mut().enumerate() {
                    *out = [red[x], green[x], blue[x], 0];
                }
                let (first, last) = (row[MARGIN], row[MARGIN + width - 1]);
                row[..MARGIN].fill(first);
                row[MARGIN + width..].fill(last);
            }
            for y in 0..height {
                let centre = y as f64 + 0.5;
                let (row_x, row_y) = (b * centre + c, e * centre + f);
                for x in 0..width {
                    let centre = f64::from(x as i32) + 0.5;
                    let (from_x, from_y) = (a * centre + row_x, d * centre + row_y);
                    let is_inside = (0.0..width as f64).contains(&from_x)
                        && (0.0..height as f64).contains(&from_y);
                    let pixel = match is_inside {
                        true => sample(pixels, pitch, from_x + 0.5, from_y + 0.5, is_cubic),
                        false => [fill[0], fill[1], fill[2], 0],
                    };
                    for channel in 0..3 {
                        levels[planes[channel] + y * width + x] = pixel[channel];
                    }
                }
            }
        },
    );
}

/// The whole parts of `x` and `y` are the first of the neighbours in the padded `pixels`.
#[inline(always)]
fn sample(pixels: &[[u8; 4]], pitch: usize, x: f64, y: f64, is_cubic: bool) -> [u8; 4] {
    // Pillow rounds down, and weights in floats may sum to just under one.
    const SLACK: f32 = 1e-3;
    let (left, top) = (x as i32, y as i32);
    let [across, down] =
        [x - f64::from(left), y - f64::from(top)].map(|part| weights(part as f32, is_cubic));
    let (start, mut columns) = (top as usize * pitch + left as usize, [0.0f32; 16]);
    for (row, weight) in down.into_iter().enumerate() {
        let levels = pixels[start + row * pitch..][..4].as_flattened();
        for (sum, &level) in columns.iter_mut().zip(levels) {
            *sum += weight * f32::from(level);
        }
    }
    let mut sums = [SLACK; 4];
    for (pixel, weight) in columns.as_chunks::<4>().0.iter().zip(across) {
        (0..4).for_each(|channel| sums[channel] += weight * pixel[channel]);
    }
    sums.map(truncated)
}

/// For a point that lies `t` past the second of four pixels.
#[inline(always)]
fn weights(t: f32, is_cubic: bool) -> [f32; 4] {
    const CUBIC: [[f32; 4]; 4] = [
        [0.0, 1.0, 0.0, 0.0],
        [-1.0, 0.0, 1.0, 0.0],
        [2.0, -2.0, 1.0, -1.0],
        [-1.0, 1.0, -1.0, 1.0],
    ];
    const LINEAR: [[f32; 4]; 4] = [[0.0, 1.0, 0.0, 0.0], [0.0, -1.0, 1.0, 0.0], [0.0; 4], [0.0; 4]];
    let [p0, p1, p2, p3] = if is_cubic { CUBIC } else { LINEAR };
    std::array::from_fn(|n| p0[n] + t * (p1[n] + t * (p2[n] + t * p3[n])))
}
