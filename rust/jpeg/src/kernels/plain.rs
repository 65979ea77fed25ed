//! The kernels in plain Rust: the reference, and what runs on other CPUs.
//!
//! Where corrupt data overflows, they wrap and saturate as libjpeg-turbo's x86 SIMD does.

use super::idct::{EVEN, INNER, LIMIT, OUTER, SHARED, SHIFTS};
use super::{Kernels, Pair, Quantization};

#[derive(Clone, Copy)]
pub struct Plain;

impl Kernels for Plain {
    #[inline(never)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn find(self, bytes: &[u8; 64], byte: u8) -> u64 {
        bytes.iter().rfold(0, |found, &own| found << 1 | u64::from(own == byte))
    }

    fn idct(
        self,
        pairs: &mut [Pair],
        quantization: &Quantization,
        out: &mut [u8],
        pitch: usize,
    ) -> bool {
        let mut is_sane = true;
        for (number, pair) in pairs.iter_mut().enumerate() {
            let rows = std::mem::take(&mut pair.rows);
            let columns: [[i16; 8]; 16] = std::array::from_fn(|x| {
                let column: [_; 8] =
                    std::array::from_fn(|y| rows[y][x].wrapping_mul(quantization.0[y][x]));
                is_sane &= (-LIMIT..LIMIT).contains(&column[0]);
                transform(column, SHIFTS[0])
            });
            for (half, columns) in columns.as_chunks::<8>().0.iter().enumerate() {
                for y in 0..8 {
                    let row = transform(columns.map(|column| column[y]), SHIFTS[1]);
                    let samples = row.map(|sample| (sample.clamp(-128, 127) + 128) as u8);
                    out[y * pitch + 16 * number + 8 * half..][..8].copy_from_slice(&samples);
                }
            }
        }
        is_sane
    }

    fn upsample(self, near: &[u8], far: &[u8], rounding: [u8; 2], width: usize, out: &mut [u8]) {
        let column = |x: usize| 3 * u16::from(near[x]) + u16::from(far[x]);
        for (x, out) in out[..width].iter_mut().enumerate() {
            let (own, neighbour) = (column(x / 2 + 1), column(x / 2 + x % 2 * 2));
            *out = ((3 * own + neighbour + u16::from(rounding[x % 2])) >> 4) as u8;
        }
    }

    fn colour(self, [luma, cb, cr]: [&[u8]; 3], width: usize, [red, green, blue]: [&mut [u8]; 3]) {
        for x in 0..width {
            let (cb, cr) = (i32::from(cb[x]) - 128, i32::from(cr[x]) - 128);
            let level = |chroma: i32| {
                (i32::from(luma[x]) + ((chroma + (1 << 15)) >> 16)).clamp(0, 255) as u8
            };
            [red[x], green[x], blue[x]] =
                [91881 * cr, -22554 * cb - 46802 * cr, 116130 * cb].map(level);
        }
    }
}

/// The 8-point inverse DCT.
fn transform(x: [i16; 8], shift: i32) -> [i16; 8] {
    let terms = |a: i16, b: i16, weights: [[i16; 2]; 2]| {
        weights.map(|[p, q]| i64::from(a) * i64::from(p) + i64::from(b) * i64::from(q))
    };
    let [sum, difference] =
        [x[0].wrapping_add(x[4]), x[0].wrapping_sub(x[4])].map(|n| i64::from(n) << 13);
    let [wide, narrow] = terms(x[2], x[6], EVEN);
    let even = [sum + wide, difference + narrow, difference - narrow, sum - wide];
    let shared = terms(x[7].wrapping_add(x[3]), x[5].wrapping_add(x[1]), SHARED);
    let (outer, inner) = (terms(x[7], x[1], OUTER), terms(x[5], x[3], INNER));
    let odd =
        [outer[1] + shared[1], inner[1] + shared[0], inner[0] + shared[1], outer[0] + shared[0]];
    std::array::from_fn(|n| {
        let value = if n < 4 { even[n] + odd[n] } else { even[7 - n] - odd[7 - n] };
        ((value + (1 << (shift - 1))) as i32 >> shift).clamp(i16::MIN.into(), i16::MAX.into())
            as i16
    })
}
