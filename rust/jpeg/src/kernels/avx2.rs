//! The kernels for x86-64 with AVX2. Loads and stores go through checked slices.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::colour::{BLUE, GREEN, RED};
use super::idct::{EVEN, INNER, LIMIT, OUTER, SHARED, SHIFTS};
use super::{Kernels, Pair, Quantization, avx512};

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
        // Each vector is now a column. Narrowing first halves the work of turning them into rows.
        let bytes = |a, b| _mm256_xor_si256(_mm256_packs_epi16(a, b), _mm256_set1_epi8(-128));
        let (c04, c15, c26, c37) =
            (bytes(x[0], x[4]), bytes(x[1], x[5]), bytes(x[2], x[6]), bytes(x[3], x[7]));
        let (c01, c45) = (_mm256_unpacklo_epi8(c04, c15), _mm256_unpackhi_epi8(c04, c15));
        let (c23, c67) = (_mm256_unpacklo_epi8(c26, c37), _mm256_unpackhi_epi8(c26, c37));
        let (top_left, top_right) =
            (_mm256_unpacklo_epi16(c01, c23), _mm256_unpacklo_epi16(c45, c67));
        let (low_left, low_right) =
            (_mm256_unpackhi_epi16(c01, c23), _mm256_unpackhi_epi16(c45, c67));
        let twins = [
            _mm256_unpacklo_epi32(top_left, top_right),
            _mm256_unpackhi_epi32(top_left, top_right),
            _mm256_unpacklo_epi32(low_left, low_right),
            _mm256_unpackhi_epi32(low_left, low_right),
        ];
        for (n, twin) in twins.into_iter().enumerate() {
            let [upper, lower]: [[u8; 16]; 2] =
                cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(twin));
            out[2 * n * pitch + 16 * number..][..16].copy_from_slice(&upper);
            out[(2 * n + 1) * pitch + 16 * number..][..16].copy_from_slice(&lower);
        }
    }
    _mm256_testz_si256(large, _mm256_set1_epi16(-2 * LIMIT)) == 1
}

/// The 8-point inverse DCT of all 16 lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn transform<const SHIFT: i32>(x: [__m256i; 8]) -> [__m256i; 8] {
    let (sum, difference) = (_mm256_add_epi16(x[0], x[4]), _mm256_sub_epi16(x[0], x[4]));
    let (sum73, sum51) = (_mm256_add_epi16(x[7], x[3]), _mm256_add_epi16(x[5], x[1]));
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
    let (mut low, high) = (half!(_mm256_unpacklo_epi16), half!(_mm256_unpackhi_epi16));
    for (low, high) in low.iter_mut().zip(high) {
        *low = _mm256_packs_epi32(*low, high);
    }
    low
}

/// The transform of half the lanes, in 32 bits, from its inputs interleaved in twos.
#[inline]
#[target_feature(enable = "avx2")]
fn widened<const SHIFT: i32>([base, x26, sums, x71, x53]: [__m256i; 5]) -> [__m256i; 8] {
    let term =
        |inputs, weights: [i16; 2]| _mm256_madd_epi16(inputs, _mm256_set1_epi32(cast(weights)));
    let (add, subtract) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let rounding = _mm256_set1_epi32(1 << (SHIFT - 1));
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
        out[n] = _mm256_srai_epi32::<SHIFT>(add(even[n], odd[n]));
        out[7 - n] = _mm256_srai_epi32::<SHIFT>(subtract(even[n], odd[n]));
    }
    out
}

/// Transposes the 8 x 8 matrix in each half.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose(mut x: [__m256i; 8]) -> [__m256i; 8] {
    // Interleaving the first four rows with the last four, three times over, is a transposition.
    for _ in 0..3 {
        let old = x;
        for n in 0..4 {
            x[2 * n] = _mm256_unpacklo_epi16(old[n], old[n + 4]);
            x[2 * n + 1] = _mm256_unpackhi_epi16(old[n], old[n + 4]);
        }
    }
    x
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

#[target_feature(enable = "avx2")]
fn colour([luma, cb, cr]: [&[[u8; 32]]; 3], [red, green, blue]: [&mut [[u8; 32]]; 3]) {
    let (zero, centre) = (_mm256_setzero_si256(), _mm256_set1_epi16(128));
    let convert = |luma, cb, cr| {
        let (cb, cr) = (_mm256_sub_epi16(cb, centre), _mm256_sub_epi16(cr, centre));
        let scaled = |chroma, fraction| {
            _mm256_add_epi16(chroma, _mm256_mulhrs_epi16(chroma, _mm256_set1_epi16(fraction)))
        };
        let mixed = |both| {
            let sum = _mm256_madd_epi16(both, _mm256_set1_epi32(cast(GREEN)));
            _mm256_srai_epi32::<15>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 14)))
        };
        let green = _mm256_packs_epi32(
            mixed(_mm256_unpacklo_epi16(cb, cr)),
            mixed(_mm256_unpackhi_epi16(cb, cr)),
        );
        [
            _mm256_add_epi16(luma, scaled(cr, RED)),
            _mm256_add_epi16(luma, green),
            _mm256_add_epi16(luma, scaled(cb, BLUE)),
        ]
    };
    for n in 0..luma.len() {
        let (y, b, r) = (cast(luma[n]), cast(cb[n]), cast(cr[n]));
        let low = convert(
            _mm256_unpacklo_epi8(y, zero),
            _mm256_unpacklo_epi8(b, zero),
            _mm256_unpacklo_epi8(r, zero),
        );
        let high = convert(
            _mm256_unpackhi_epi8(y, zero),
            _mm256_unpackhi_epi8(b, zero),
            _mm256_unpackhi_epi8(r, zero),
        );
        red[n] = cast(_mm256_packus_epi16(low[0], high[0]));
        green[n] = cast(_mm256_packus_epi16(low[1], high[1]));
        blue[n] = cast(_mm256_packus_epi16(low[2], high[2]));
    }
}
