//! Shears, shifts and rotations.

use super::{Canvas, Size, rounded};
use crate::image::geometry::Colour;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampling {
    Nearest,
    Bilinear,
}

/// For a point of the output, its x and its y in the source, each as weights of x, y and 1. A
/// pixel's centre lies half a pixel from its corner.
pub struct Affine([[f64; 3]; 2]);

impl Affine {
    pub fn shear(x: f64, y: f64) -> Affine {
        Affine([[1.0, x, 0.0], [y, 1.0, 0.0]])
    }

    pub fn shift(x: f64, y: f64) -> Affine {
        Affine([[1.0, 0.0, -x], [0.0, 1.0, -y]])
    }

    /// Counter-clockwise, around the middle.
    pub fn rotation(degrees: f64, size: Size) -> Affine {
        let (sin, cos) = degrees.to_radians().sin_cos();
        let (x, y) = (size.width as f64 / 2.0, size.height as f64 / 2.0);
        Affine([[cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y]])
    }

    /// Where a point of the source goes.
    pub fn forward(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [[a, b, c], [d, e, f]] = self.0;
        let (x, y, determinant) = (x - c, y - f, a * e - b * d);
        [(e * x - b * y) / determinant, (a * y - d * x) / determinant]
    }

    /// Moves the pixels of an image of `size` as it moved those of one of `own`, by the nearest.
    /// A pixel has the bytes of `fill`.
    pub fn repeat(&self, own: Size, size: Size, pixels: &mut [u8], fill: &[u8]) {
        let (x, y) = (size.width as f64 / own.width as f64, size.height as f64 / own.height as f64);
        let [[a, b, c], [d, e, f]] = self.0;
        let (scaled, each) = (Affine([[a, b * x / y, c * x], [d * y / x, e, f * y]]), fill.len());
        let source = pixels.to_vec();
        for (y, row) in pixels.chunks_exact_mut(size.width * each).enumerate() {
            let (mut from, step) = scaled.row(y);
            for out in row.chunks_exact_mut(each) {
                let [x, y] = from.map(|own| (own >> BITS) as usize);
                out.copy_from_slice(match x < size.width && y < size.height {
                    true => &source[(y * size.width + x) * each..][..each],
                    false => fill,
                });
                from = [from[0] + step[0], from[1] + step[1]];
            }
        }
    }

    /// Where row `y` of the output begins in the source, and the step from pixel to pixel.
    #[inline]
    pub fn row(&self, y: usize) -> ([i64; 2], [i64; 2]) {
        let start = self.0.map(|[a, b, c]| fixed(a * 0.5 + b * (y as f64 + 0.5) + c));
        (start, self.0.map(|[a, ..]| fixed(a)))
    }

    pub fn apply(&self, canvas: &mut Canvas, spare: &mut Canvas, sampling: Sampling, fill: Colour) {
        let size = canvas.size;
        for ((plane, out), fill) in canvas.planes().zip(spare.planes_mut()).zip(fill) {
            let source = Plane { levels: plane, size, fill };
            for (y, out) in out.chunks_exact_mut(size.width).enumerate() {
                let (start, step) = self.row(y);
                match sampling {
                    Sampling::Nearest if step == [ONE, 0] => source.copy_row(start, out),
                    Sampling::Nearest => walk(start, step, out, |x, y| source.nearest(x, y)),
                    Sampling::Bilinear => walk(start, step, out, |x, y| source.bilinear(x, y)),
                }
            }
        }
        std::mem::swap(canvas, spare);
    }
}

/// Coordinates are fixed-point numbers with this many fraction bits.
pub const BITS: u32 = 32;
const ONE: i64 = 1 << BITS;

fn fixed(x: f64) -> i64 {
    (x * ONE as f64) as i64
}

#[inline(always)]
fn walk([mut x, mut y]: [i64; 2], step: [i64; 2], out: &mut [u8], sample: impl Fn(i64, i64) -> u8) {
    for out in out {
        *out = sample(x, y);
        (x, y) = (x + step[0], y + step[1]);
    }
}

#[derive(Clone, Copy)]
struct Plane<'a> {
    levels: &'a [u8],
    size: Size,
    fill: u8,
}

impl Plane<'_> {
    #[inline(always)]
    fn nearest(self, x: i64, y: i64) -> u8 {
        // Negative ones become too large.
        let (x, y) = ((x >> BITS) as usize, (y >> BITS) as usize);
        match x < self.size.width && y < self.size.height {
            true => self.levels[y * self.size.width + x],
            false => self.fill,
        }
    }

    #[inline(always)]
    fn bilinear(self, x: i64, y: i64) -> u8 {
        let (x, y) = (x - ONE / 2, y - ONE / 2);
        let mix = |a: f32, b: f32, at: i64| a + (b - a) * (at as u32 as f32 / ONE as f32);
        let row = |y| mix(self.nearest(x, y).into(), self.nearest(x + ONE, y).into(), x);
        rounded(mix(row(y), row(y + ONE), y))
    }

    /// For an output row that runs along a row of the source.
    fn copy_row(self, [x, y]: [i64; 2], out: &mut [u8]) {
        let (x, y, width) = (x >> BITS, (y >> BITS) as usize, self.size.width);
        let count = width.saturating_sub(x.unsigned_abs() as usize);
        out.fill(self.fill);
        if y < self.size.height && count > 0 {
            let row = &self.levels[y * width + x.max(0) as usize..];
            out[(-x).max(0) as usize..][..count].copy_from_slice(&row[..count]);
        }
    }
}
