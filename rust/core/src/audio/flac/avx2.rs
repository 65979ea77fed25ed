//! The predictions of eight lanes with AVX2, which compilers do not reliably find by themselves.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

type Row = [i32; 8];

/// Adds its prediction to each row after the first `ORDER`, if the CPU can. `weights` begin with
/// the oldest sample's.
pub fn restore<const ORDER: usize, const IS_WIDE: bool>(
    weights: &[Row; ORDER],
    shifts: [u32; 8],
    rows: &mut [Row],
) -> bool {
    let has_it = is_x86_feature_detected!("avx2");
    if has_it {
        // SAFETY: the CPU has AVX2.
        unsafe { run::<ORDER, IS_WIDE>(weights, cast(shifts), rows) }
    }
    has_it
}

#[target_feature(enable = "avx2")]
fn run<const ORDER: usize, const IS_WIDE: bool>(
    weights: &[Row; ORDER],
    shifts: __m256i,
    rows: &mut [Row],
) {
    let (zero, odd) = (_mm256_setzero_si256(), |all| _mm256_srli_epi64::<32>(all));
    let even_shifts = _mm256_blend_epi32::<0xaa>(shifts, zero);
    let mut latest: __m256i = cast(rows[ORDER - 1]);
    for at in ORDER..rows.len() {
        let (mut sums, mut odd_sums, before) = (zero, zero, &rows[at - ORDER..at]);
        for (tap, (&weight, &sample)) in weights.iter().zip(before).enumerate() {
            let (weight, sample) =
                (cast(weight), if tap + 1 == ORDER { latest } else { cast(sample) });
            if IS_WIDE {
                sums = _mm256_add_epi64(sums, _mm256_mul_epi32(weight, sample));
                odd_sums = _mm256_add_epi64(odd_sums, _mm256_mul_epi32(odd(weight), odd(sample)));
            } else {
                sums = _mm256_add_epi32(sums, _mm256_mullo_epi32(weight, sample));
            }
        }
        let predicted = if IS_WIDE {
            let upper = _mm256_slli_epi64::<32>(_mm256_srlv_epi64(odd_sums, odd(shifts)));
            _mm256_blend_epi32::<0xaa>(_mm256_srlv_epi64(sums, even_shifts), upper)
        } else {
            _mm256_srav_epi32(sums, shifts)
        };
        latest = _mm256_add_epi32(cast(rows[at]), predicted);
        rows[at] = cast(latest);
    }
}
