//! The kernels for x86-64 with AVX2. Loads and stores go through checked slices.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use std::arch::x86_64::{
    __m256i as Vector, _mm256_add_epi16 as add_epi16, _mm256_add_epi32 as add_epi32,
    _mm256_madd_epi16 as madd_epi16, _mm256_mulhrs_epi16 as mulhrs_epi16,
    _mm256_packs_epi16 as packs_epi16, _mm256_packs_epi32 as packs_epi32,
    _mm256_packus_epi16 as packus_epi16, _mm256_set1_epi8 as set1_epi8,
    _mm256_set1_epi16 as set1_epi16, _mm256_set1_epi32 as set1_epi32,
    _mm256_srai_epi32 as srai_epi32, _mm256_sub_epi16 as sub_epi16, _mm256_sub_epi32 as sub_epi32,
    _mm256_unpackhi_epi8 as unpackhi_epi8, _mm256_unpackhi_epi16 as unpackhi_epi16,
    _mm256_unpackhi_epi32 as unpackhi_epi32, _mm256_unpacklo_epi8 as unpacklo_epi8,
    _mm256_unpacklo_epi16 as unpacklo_epi16, _mm256_unpacklo_epi32 as unpacklo_epi32,
    _mm256_xor_si256 as xor,
};

use bytemuck::cast;

use super::colour::{BLUE, GREEN, RED};
use super::idct::{EVEN, INNER, LIMIT, OUTER, SHARED, SHIFTS};
use super::{Kernels, Pair, Quantization, avx512};

super::x86::any_width!("avx2", i32);

#[derive(Clone, Copy, Debug)]
pub struct Avx2 {
    has_avx512: bool,
}

impl Avx2 {
    pub fn detect() -> Option<Avx2> {
        let has_all = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("movbe")
            && is_x86_feature_detected!("popcnt");
        has_all.then(|| Avx2 { has_avx512: avx512::is_detected() })
    }

    pub fn without_avx512(self) -> Avx2 {
        Avx2 { has_avx512: false }
    }
}

impl Kernels for Avx2 {
    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,movbe,popcnt")]
        fn with_features<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves these features.
        unsafe { with_features(work) }
    }

    #[inline(always)]
    fn find(self, bytes: &[u8; 64], byte: u8) -> u64 {
        let [low, high]: [__m256i; 2] = cast(*bytes);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let wanted = _mm256_set1_epi8(byte as i8);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted));
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted));
            u64::from(low as u32) | u64::from(high as u32) << 32
        }
    }

    fn idct(
        self,
        pairs: &mut [Pair],
        quantization: &Quantization,
        out: &mut [u8],
        pitch: usize,
    ) -> bool {
        let (quads, rest) =
            if self.has_avx512 { pairs.as_chunks_mut() } else { (&mut [][..], pairs) };
        let done = 32 * quads.len();
        // SAFETY: `self` proves AVX2, and there are quads only if it proves AVX-512.
        unsafe {
            (quads.is_empty() || avx512::idct(quads, quantization, out, pitch))
                & (rest.is_empty() || idct(rest, quantization, &mut out[done..], pitch))
        }
    }

    fn upsample(self, near: &[u8], far: &[u8], rounding: [u8; 2], width: usize, out: &mut [u8]) {
        // SAFETY: `self` proves AVX2.
        unsafe { upsample(near, far, rounding, &mut out[..width.next_multiple_of(32)]) }
    }

    fn colour(self, ycbcr: [&[u8]; 3], width: usize, rgb: [&mut [u8]; 3]) {
        if self.has_avx512 {
            let vectors = width.div_ceil(64);
            let ycbcr = ycbcr.map(|row| &row.as_chunks().0[..vectors]);
            let rgb = rgb.map(|row| &mut row.as_chunks_mut().0[..vectors]);
            // SAFETY: `self` proves AVX-512.
            return unsafe { avx512::colour(ycbcr, rgb) };
        }
        // Cut here, since `map` would not be inlined with a closure that is compiled for AVX2.
        let vectors = width.div_ceil(32);
        let ycbcr = ycbcr.map(|row| &row.as_chunks().0[..vectors]);
        let rgb = rgb.map(|row| &mut row.as_chunks_mut().0[..vectors]);
        // SAFETY: `self` proves AVX2.
        unsafe { colour(ycbcr, rgb) }
    }
}

#[target_feature(enable = "avx2")]
fn idct(pairs: &mut [Pair], quantization: &Quantization, out: &mut [u8], pitch: usize) -> bool {
    // One aligned local makes the compiler align all that it spills. Otherwise spills may straddle
    // cache lines or pages, depending on where the thread's stack lies.
    std::hint::black_box(_mm256_setzero_si256());
    let mut large = _mm256_setzero_si256();
    // A loop for each pass: in one, the chain of both is too long for the CPU to overlap the pairs.
    for pair in pairs.iter_mut() {
        let mut rows: [__m256i; 8] = cast(pair.rows);
        for (row, &factors) in rows.iter_mut().zip(&quantization.0) {
            *row = _mm256_mullo_epi16(*row, cast(factors));
        }
        large = _mm256_or_si256(large, _mm256_add_epi16(rows[0], _mm256_set1_epi16(LIMIT)));
        pair.rows = cast(transpose(transform::<{ SHIFTS[0] }>(rows)));
    }
    for (number, pair) in pairs.iter_mut().enumerate() {
        let x = transform::<{ SHIFTS[1] }>(cast(std::mem::take(&mut pair.rows)));
        for (n, twin) in twins_of(x).into_iter().enumerate() {
            let [upper, lower]: [[u8; 16]; 2] =
                cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(twin));
            out[2 * n * pitch + 16 * number..][..16].copy_from_slice(&upper);
            out[(2 * n + 1) * pitch + 16 * number..][..16].copy_from_slice(&lower);
        }
    }
    _mm256_testz_si256(large, _mm256_set1_epi16(-2 * LIMIT)) == 1
}

#[target_feature(enable = "avx2")]
fn upsample(near: &[u8], far: &[u8], rounding: [u8; 2], out: &mut [u8]) {
    let (near, far) = (&near[..out.len() / 2 + 2], &far[..out.len() / 2 + 2]);
    let thrice = |x| _mm256_add_epi16(_mm256_add_epi16(x, x), x);
    let widen = |row: &[u8], at: usize| {
        _mm256_cvtepu8_epi16(bytemuck::pod_read_unaligned(&row[at..at + 16]))
    };
    let column = |at| _mm256_add_epi16(thrice(widen(near, at)), widen(far, at));
    for (at, out) in (0..).step_by(16).zip(out.as_chunks_mut::<32>().0) {
        let own = thrice(column(at + 1));
        let blend = |neighbour, rounding: u8| {
            _mm256_srli_epi16::<4>(_mm256_add_epi16(
                _mm256_add_epi16(own, neighbour),
                _mm256_set1_epi16(rounding.into()),
            ))
        };
        let (even, odd) = (blend(column(at), rounding[0]), blend(column(at + 2), rounding[1]));
        *out = cast(_mm256_or_si256(even, _mm256_slli_epi16::<8>(odd)));
    }
}
