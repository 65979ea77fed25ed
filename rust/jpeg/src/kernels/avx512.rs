//! Wider forms of the AVX2 kernels, for CPUs that have AVX-512 too.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::colour::{BLUE, GREEN, RED};
use super::idct::{EVEN, INNER, LIMIT, OUTER, SHARED, SHIFTS};
use super::{Pair, Quantization};

/// VBMI is not used, but the CPUs before it slow their clocks for 512-bit work.
pub fn is_detected() -> bool {
    is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi")
}

/// Takes two pairs at a time.
#[target_feature(enable = "avx512bw")]
pub fn idct(
    quads: &mut [[Pair; 2]],
    quantization: &Quantization,
    out: &mut [u8],
    pitch: usize,
) -> bool {
    let (mut large, by_row) = (_mm512_setzero_si512(), cast([0u64, 2, 4, 6, 1, 3, 5, 7]));
    for (number, [left, right]) in quads.iter_mut().enumerate() {
        let mut rows = [large; 8];
        for (n, row) in rows.iter_mut().enumerate() {
            let both = _mm512_inserti64x4::<1>(
                _mm512_castsi256_si512(cast(left.rows[n])),
                cast(right.rows[n]),
            );
            *row = _mm512_mullo_epi16(both, _mm512_broadcast_i64x4(cast(quantization.0[n])));
        }
        (left.rows, right.rows) = Default::default();
        large = _mm512_or_si512(large, _mm512_add_epi16(rows[0], _mm512_set1_epi16(LIMIT)));
        let x =
            transform::<{ SHIFTS[1] as u32 }>(transpose(transform::<{ SHIFTS[0] as u32 }>(rows)));
        let bytes = |a, b| _mm512_xor_si512(_mm512_packs_epi16(a, b), _mm512_set1_epi8(-128));
        let (c04, c15, c26, c37) =
            (bytes(x[0], x[4]), bytes(x[1], x[5]), bytes(x[2], x[6]), bytes(x[3], x[7]));
        let (c01, c45) = (_mm512_unpacklo_epi8(c04, c15), _mm512_unpackhi_epi8(c04, c15));
        let (c23, c67) = (_mm512_unpacklo_epi8(c26, c37), _mm512_unpackhi_epi8(c26, c37));
        let (top_left, top_right) =
            (_mm512_unpacklo_epi16(c01, c23), _mm512_unpacklo_epi16(c45, c67));
        let (low_left, low_right) =
            (_mm512_unpackhi_epi16(c01, c23), _mm512_unpackhi_epi16(c45, c67));
        let twins = [
            _mm512_unpacklo_epi32(top_left, top_right),
            _mm512_unpackhi_epi32(top_left, top_right),
            _mm512_unpacklo_epi32(low_left, low_right),
            _mm512_unpackhi_epi32(low_left, low_right),
        ];
        for (n, twin) in twins.into_iter().enumerate() {
            let [upper, lower]: [[u8; 32]; 2] = cast(_mm512_permutexvar_epi64(by_row, twin));
            out[2 * n * pitch + 32 * number..][..32].copy_from_slice(&upper);
            out[(2 * n + 1) * pitch + 32 * number..][..32].copy_from_slice(&lower);
        }
    }
    _mm512_test_epi16_mask(large, _mm512_set1_epi16(-2 * LIMIT)) == 0
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn transform<const SHIFT: u32>(x: [__m512i; 8]) -> [__m512i; 8] {
    let (sum, difference) = (_mm512_add_epi16(x[0], x[4]), _mm512_sub_epi16(x[0], x[4]));
    let (sum73, sum51) = (_mm512_add_epi16(x[7], x[3]), _mm512_add_epi16(x[5], x[1]));
    macro_rules! half {
        ($unpack:ident) => {
            widened::<SHIFT>([
                $unpack(sum, difference),
                $unpack(x[2], x[6]),
                $unpack(sum73, sum51),
                $unpack(x[7], x[1]),
                $unpack(x[5], x[3]),
            ])
        };
    }
    let (mut low, high) = (half!(_mm512_unpacklo_epi16), half!(_mm512_unpackhi_epi16));
    for (low, high) in low.iter_mut().zip(high) {
        *low = _mm512_packs_epi32(*low, high);
    }
    low
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn widened<const SHIFT: u32>([base, x26, sums, x71, x53]: [__m512i; 5]) -> [__m512i; 8] {
    let term =
        |inputs, weights: [i16; 2]| _mm512_madd_epi16(inputs, _mm512_set1_epi32(cast(weights)));
    let (add, subtract) = (|a, b| _mm512_add_epi32(a, b), |a, b| _mm512_sub_epi32(a, b));
    let rounding = _mm512_set1_epi32(1 << (SHIFT - 1));
    let (sum, difference) =
        (add(term(base, [1 << 13, 0]), rounding), add(term(base, [0, 1 << 13]), rounding));
    let (wide, narrow) = (term(x26, EVEN[0]), term(x26, EVEN[1]));
    let even = [
        add(sum, wide),
        add(difference, narrow),
        subtract(difference, narrow),
        subtract(sum, wide),
    ];
    let shared = [term(sums, SHARED[0]), term(sums, SHARED[1])];
    let odd = [
        add(term(x71, OUTER[1]), shared[1]),
        add(term(x53, INNER[1]), shared[0]),
        add(term(x53, INNER[0]), shared[1]),
        add(term(x71, OUTER[0]), shared[0]),
    ];
    let mut out = [rounding; 8];
    for n in 0..4 {
        out[n] = _mm512_srai_epi32::<SHIFT>(add(even[n], odd[n]));
        out[7 - n] = _mm512_srai_epi32::<SHIFT>(subtract(even[n], odd[n]));
    }
    out
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn transpose(mut x: [__m512i; 8]) -> [__m512i; 8] {
    for _ in 0..3 {
        let old = x;
        for n in 0..4 {
            x[2 * n] = _mm512_unpacklo_epi16(old[n], old[n + 4]);
            x[2 * n + 1] = _mm512_unpackhi_epi16(old[n], old[n + 4]);
        }
    }
    x
}

#[target_feature(enable = "avx512bw")]
pub fn colour([luma, cb, cr]: [&[[u8; 64]]; 3], [red, green, blue]: [&mut [[u8; 64]]; 3]) {
    let (zero, centre) = (_mm512_setzero_si512(), _mm512_set1_epi16(128));
    let convert = |luma, cb, cr| {
        let (cb, cr) = (_mm512_sub_epi16(cb, centre), _mm512_sub_epi16(cr, centre));
        let scaled = |chroma, fraction| {
            _mm512_add_epi16(chroma, _mm512_mulhrs_epi16(chroma, _mm512_set1_epi16(fraction)))
        };
        let mixed = |both| {
            let sum = _mm512_madd_epi16(both, _mm512_set1_epi32(cast(GREEN)));
            _mm512_srai_epi32::<15>(_mm512_add_epi32(sum, _mm512_set1_epi32(1 << 14)))
        };
        let green = _mm512_packs_epi32(
            mixed(_mm512_unpacklo_epi16(cb, cr)),
            mixed(_mm512_unpackhi_epi16(cb, cr)),
        );
        [
            _mm512_add_epi16(luma, scaled(cr, RED)),
            _mm512_add_epi16(luma, green),
            _mm512_add_epi16(luma, scaled(cb, BLUE)),
        ]
    };
    for n in 0..luma.len() {
        let (y, b, r) = (cast(luma[n]), cast(cb[n]), cast(cr[n]));
        let low = convert(
            _mm512_unpacklo_epi8(y, zero),
            _mm512_unpacklo_epi8(b, zero),
            _mm512_unpacklo_epi8(r, zero),
        );
        let high = convert(
            _mm512_unpackhi_epi8(y, zero),
            _mm512_unpackhi_epi8(b, zero),
            _mm512_unpackhi_epi8(r, zero),
        );
        red[n] = cast(_mm512_packus_epi16(low[0], high[0]));
        green[n] = cast(_mm512_packus_epi16(low[1], high[1]));
        blue[n] = cast(_mm512_packus_epi16(low[2], high[2]));
    }
}
