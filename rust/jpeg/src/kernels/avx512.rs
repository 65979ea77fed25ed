//! Wider forms of the AVX2 kernels, for CPUs that have AVX-512 too.

use std::arch::x86_64::*;

use std::arch::x86_64::{
    __m512i as Vector, _mm512_add_epi16 as add_epi16, _mm512_add_epi32 as add_epi32,
    _mm512_madd_epi16 as madd_epi16, _mm512_mulhrs_epi16 as mulhrs_epi16,
    _mm512_packs_epi16 as packs_epi16, _mm512_packs_epi32 as packs_epi32,
    _mm512_packus_epi16 as packus_epi16, _mm512_set1_epi8 as set1_epi8,
    _mm512_set1_epi16 as set1_epi16, _mm512_set1_epi32 as set1_epi32,
    _mm512_srai_epi32 as srai_epi32, _mm512_sub_epi16 as sub_epi16, _mm512_sub_epi32 as sub_epi32,
    _mm512_unpackhi_epi8 as unpackhi_epi8, _mm512_unpackhi_epi16 as unpackhi_epi16,
    _mm512_unpackhi_epi32 as unpackhi_epi32, _mm512_unpacklo_epi8 as unpacklo_epi8,
    _mm512_unpacklo_epi16 as unpacklo_epi16, _mm512_unpacklo_epi32 as unpacklo_epi32,
    _mm512_xor_si512 as xor,
};

use bytemuck::cast;

use super::colour::{BLUE, GREEN, RED};
use super::idct::{EVEN, INNER, LIMIT, OUTER, SHARED, SHIFTS};
use super::{Pair, Quantization};

super::x86::any_width!("avx512bw", u32);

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
        for (n, twin) in twins_of(x).into_iter().enumerate() {
            let [upper, lower]: [[u8; 32]; 2] = cast(_mm512_permutexvar_epi64(by_row, twin));
            out[2 * n * pitch + 32 * number..][..32].copy_from_slice(&upper);
            out[(2 * n + 1) * pitch + 32 * number..][..32].copy_from_slice(&lower);
        }
    }
    _mm512_test_epi16_mask(large, _mm512_set1_epi16(-2 * LIMIT)) == 0
}
