//! The kernels for 64-bit Arm with NEON. Loads and stores go through checked slices.

#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::Pod;

use super::colour::{BLUE, GREEN, RED};
use super::idct::{EVEN, INNER, LIMIT, OUTER, SHARED, SHIFTS};
use super::{Kernels, Pair, Quantization};

#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Neon> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Neon(()))
    }
}

impl Kernels for Neon {
    /// All code is compiled for NEON already. A function of its own keeps the caller's values out
    /// of the registers that `work` needs.
    #[inline(never)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn find(self, bytes: &[u8; 64], byte: u8) -> u64 {
        let quarters: [uint8x16_t; 4] = bytemuck::cast(*bytes);
        let bits: uint8x16_t = bytemuck::cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]);
        // SAFETY: `self` proves NEON.
        unsafe {
            let [a, b, c, d] = quarters.map(|own| vandq_u8(vceqq_u8(own, vdupq_n_u8(byte)), bits));
            let fours = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
        }
    }

    fn idct(
        self,
        pairs: &mut [Pair],
        quantization: &Quantization,
        out: &mut [u8],
        pitch: usize,
    ) -> bool {
        // SAFETY: `self` proves NEON.
        unsafe { idct(pairs, quantization, out, pitch) }
    }

    fn upsample(self, near: &[u8], far: &[u8], rounding: [u8; 2], width: usize, out: &mut [u8]) {
        // SAFETY: `self` proves NEON.
        unsafe { upsample(near, far, rounding, &mut out[..width.next_multiple_of(32)]) }
    }

    fn colour(self, ycbcr: [&[u8]; 3], width: usize, rgb: [&mut [u8]; 3]) {
        // SAFETY: `self` proves NEON.
        unsafe { colour(ycbcr, width.div_ceil(16), rgb) }
    }
}

/// The vector that `values` begin with.
#[inline(always)]
fn load<V: Pod>(values: &[impl Pod]) -> V {
    bytemuck::pod_read_unaligned(&bytemuck::cast_slice(values)[..size_of::<V>()])
}

#[inline(always)]
fn store<V: Pod>(out: &mut [u8], vector: V) {
    out[..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&vector));
}

#[target_feature(enable = "neon")]
fn idct(pairs: &mut [Pair], quantization: &Quantization, out: &mut [u8], pitch: usize) -> bool {
    // Multiplying by lane takes two registers for all the weights. If the compiler knew them, it
    // would give each a register of its own, and spill.
    let weights = std::hint::black_box([[EVEN, SHARED], [OUTER, INNER]])
        .map(|weights| load(weights.as_flattened().as_flattened()));
    let mut large = vdupq_n_s16(0);
    for block in 0..2 * pairs.len() {
        let (pair, left) = (&mut pairs[block / 2], block % 2 * 8);
        let mut rows = [vdupq_n_s16(0); 8];
        for ((row, stored), factors) in rows.iter_mut().zip(&mut pair.rows).zip(&quantization.0) {
            *row = vmulq_s16(load(&stored[left..]), load(&factors[left..]));
            stored[left..][..8].fill(0);
        }
        large = vorrq_s16(large, vaddq_s16(rows[0], vdupq_n_s16(LIMIT)));
        let rows = transform(rows, weights, SHIFTS[0], |low, high| {
            vqshrn_high_n_s32::<{ SHIFTS[0] }>(vqshrn_n_s32::<{ SHIFTS[0] }>(low), high)
        });
        // The upper halves of the sums lack only the last bits of the shift.
        let x = transform(transpose(rows), weights, SHIFTS[1], |low, high| {
            vshrn_high_n_s32::<16>(vshrn_n_s32::<16>(low), high)
        });
        // Each vector is now a column. Narrowing first halves the work of turning them into rows.
        let bytes = |n: usize| {
            const REST: i32 = SHIFTS[1] - 16;
            let both = vqshrn_high_n_s16::<REST>(vqshrn_n_s16::<REST>(x[2 * n]), x[2 * n + 1]);
            veorq_u8(vreinterpretq_u8_s8(both), vdupq_n_u8(128))
        };
        let mut twins = [bytes(0), bytes(1), bytes(2), bytes(3)];
        for _ in 0..3 {
            let [a, b, c, d] = twins;
            twins = [vzip1q_u8(a, c), vzip2q_u8(a, c), vzip1q_u8(b, d), vzip2q_u8(b, d)];
        }
        for (n, twin) in twins.into_iter().enumerate() {
            store(&mut out[2 * n * pitch + 8 * block..], vget_low_u8(twin));
            store(&mut out[(2 * n + 1) * pitch + 8 * block..], vget_high_u8(twin));
        }
    }
    vmaxvq_u16(vreinterpretq_u16_s16(large)) < 2 * LIMIT as u16
}

/// The 8-point inverse DCT of all 8 lanes. `narrow` must drop `shift` bits from each output's low
/// and high lanes. They come rounded, since a rounding shift would not wrap as the plain sum does.
#[inline]
#[target_feature(enable = "neon")]
fn transform(
    x: [int16x8_t; 8],
    [first, second]: [int16x8_t; 2],
    shift: i32,
    narrow: impl Fn(int32x4_t, int32x4_t) -> int16x8_t,
) -> [int16x8_t; 8] {
    // Adds `a` and `b`, times the two weights from `lane` on, to a sum's low and high lanes.
    macro_rules! with_term {
        ($sum:expr, $a:expr, $b:expr, $weights:ident[$lane:literal]) => {{
            let low = vmlal_laneq_s16::<$lane>($sum[0], vget_low_s16($a), $weights);
            let high = vmlal_high_laneq_s16::<$lane>($sum[1], $a, $weights);
            [
                vmlal_laneq_s16::<{ $lane + 1 }>(low, vget_low_s16($b), $weights),
                vmlal_high_laneq_s16::<{ $lane + 1 }>(high, $b, $weights),
            ]
        }};
    }
    type Sum = [int32x4_t; 2];
    let add = |a: Sum, b: Sum| [vaddq_s32(a[0], b[0]), vaddq_s32(a[1], b[1])];
    let subtract = |a: Sum, b: Sum| [vsubq_s32(a[0], b[0]), vsubq_s32(a[1], b[1])];
    let (zero, rounding) = ([vdupq_n_s32(0); 2], [vdupq_n_s32(1 << (shift - 1)); 2]);
    let base = |x| add([vshll_n_s16::<13>(vget_low_s16(x)), vshll_high_n_s16::<13>(x)], rounding);

    let (sum, difference) = (base(vaddq_s16(x[0], x[4])), base(vsubq_s16(x[0], x[4])));
    let terms = [with_term!(zero, x[2], x[6], first[0]), with_term!(zero, x[2], x[6], first[2])];
    let (sum73, sum51) = (vaddq_s16(x[7], x[3]), vaddq_s16(x[5], x[1]));
    let shared =
        [with_term!(zero, sum73, sum51, first[4]), with_term!(zero, sum73, sum51, first[6])];
    let butterfly = |even, odd| {
        let (plus, minus) = (add(even, odd), subtract(even, odd));
        (narrow(plus[0], plus[1]), narrow(minus[0], minus[1]))
    };
    let (y0, y7) = butterfly(add(sum, terms[0]), with_term!(shared[1], x[7], x[1], second[2]));
    let (y3, y4) = butterfly(subtract(sum, terms[0]), with_term!(shared[0], x[7], x[1], second[0]));
    let (y1, y6) =
        butterfly(add(difference, terms[1]), with_term!(shared[0], x[5], x[3], second[6]));
    let (y2, y5) =
        butterfly(subtract(difference, terms[1]), with_term!(shared[1], x[5], x[3], second[4]));
    [y0, y1, y2, y3, y4, y5, y6, y7]
}

#[inline]
#[target_feature(enable = "neon")]
fn transpose(mut x: [int16x8_t; 8]) -> [int16x8_t; 8] {
    // Interleaving the first four rows with the last four, three times over, is a transposition.
    for _ in 0..3 {
        let old = x;
        for n in 0..4 {
            x[2 * n] = vzip1q_s16(old[n], old[n + 4]);
            x[2 * n + 1] = vzip2q_s16(old[n], old[n + 4]);
        }
    }
    x
}

#[target_feature(enable = "neon")]
fn upsample(near: &[u8], far: &[u8], rounding: [u8; 2], out: &mut [u8]) {
    let (near, far) = (&near[..out.len() / 2 + 2], &far[..out.len() / 2 + 2]);
    let three = vdupq_n_u8(3);
    let rounding = rounding.map(|rounding| vdupq_n_u16(rounding.into()));
    for (at, out) in (0..).step_by(16).zip(out.as_chunks_mut::<32>().0) {
        let (near, far) = (&near[at..at + 18], &far[at..at + 18]);
        // Adding the rounding here costs no more than widening alone.
        let columns = |at: usize, rounding| {
            let (near, far) = (load(&near[at..]), load(&far[at..]));
            [
                vmlal_u8(
                    vaddw_u8(rounding, vget_low_u8(far)),
                    vget_low_u8(near),
                    vget_low_u8(three),
                ),
                vmlal_high_u8(vaddw_high_u8(rounding, far), near, three),
            ]
        };
        let own = columns(1, vdupq_n_u16(0));
        let blend = |[low, high]: [uint16x8_t; 2]| {
            let (low, high) = (vmlaq_n_u16(low, own[0], 3), vmlaq_n_u16(high, own[1], 3));
            vshrn_high_n_u16::<4>(vshrn_n_u16::<4>(low), high)
        };
        let (even, odd) = (blend(columns(0, rounding[0])), blend(columns(2, rounding[1])));
        store(out, vzip1q_u8(even, odd));
        store(&mut out[16..], vzip2q_u8(even, odd));
    }
}

#[target_feature(enable = "neon")]
fn colour(ycbcr: [&[u8]; 3], vectors: usize, rgb: [&mut [u8]; 3]) {
    let [luma, cb, cr] = ycbcr.map(|row| &row.as_chunks::<16>().0[..vectors]);
    let [red, green, blue] = rgb.map(|row| &mut row.as_chunks_mut::<16>().0[..vectors]);
    let convert = |luma, cb, cr| {
        let centred = |chroma| vreinterpretq_s16_u16(vsubl_u8(chroma, vdup_n_u8(128)));
        let (luma, cb, cr) = (vreinterpretq_s16_u16(vmovl_u8(luma)), centred(cb), centred(cr));
        let scaled = |chroma, fraction| vaddq_s16(chroma, vqrdmulhq_n_s16(chroma, fraction));
        let low = vmlal_n_s16(vmull_n_s16(vget_low_s16(cb), GREEN[0]), vget_low_s16(cr), GREEN[1]);
        let high = vmlal_high_n_s16(vmull_high_n_s16(cb, GREEN[0]), cr, GREEN[1]);
        [
            vaddq_s16(luma, scaled(cr, RED)),
            vaddq_s16(luma, vrshrn_high_n_s32::<15>(vrshrn_n_s32::<15>(low), high)),
            vaddq_s16(luma, scaled(cb, BLUE)),
        ]
    };
    for n in 0..vectors {
        let (y, b, r) = (load(&luma[n]), load(&cb[n]), load(&cr[n]));
        let low = convert(vget_low_u8(y), vget_low_u8(b), vget_low_u8(r));
        let high = convert(vget_high_u8(y), vget_high_u8(b), vget_high_u8(r));
        let levels = |channel: usize| vqmovun_high_s16(vqmovun_s16(low[channel]), high[channel]);
        store(&mut red[n], levels(0));
        store(&mut green[n], levels(1));
        store(&mut blue[n], levels(2));
    }
}
