//! The kernels for x86-64 with AVX2.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Kernels, Moments, UNIT, avx512};
use crate::image::filter::{Filter, PRECISION};

#[derive(Clone, Copy)]
pub struct Avx2 {
    has_avx512: bool,
}

impl Avx2 {
    pub const NAME: &str = "avx2";

    pub fn detect() -> Option<Avx2> {
        is_x86_feature_detected!("avx2").then(|| Avx2 { has_avx512: avx512::is_detected() })
    }
}

/// Output pixels go in groups of eight, one to each 32-bit lane, and their taps in pairs.
#[derive(Default)]
pub struct Across {
    groups: Vec<Group>,
    /// For each group and pair of taps, the two weights of each lane.
    weights: Vec<[[i16; 2]; 8]>,
    pairs: usize,
    /// Whether every four neighbouring lanes find a pair within the same 16 bytes.
    is_dense: bool,
    /// No load goes past this many bytes.
    reach: usize,
    /// With `is_wide`, this takes the place of all the above.
    wide: avx512::Across,
    is_wide: bool,
}

struct Group {
    starts: [u32; 8],
    /// Spreads each half's 16 bytes into its lanes' pairs, as 16-bit numbers.
    shuffle: [[u8; 4]; 8],
}

#[cfg(test)]
impl Avx2 {
    pub fn without_avx512(self) -> Avx2 {
        Avx2 { has_avx512: false }
    }
}

impl Kernels for Avx2 {
    type Across = Across;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves AVX2.
        unsafe { with_avx2(work) }
    }

    #[inline(always)]
    fn down(self, rows: &[u8], starts: &[usize], weights: &[i16], width: usize, out: &mut [u8]) {
        // SAFETY: `self` proves AVX2, and says whether there is AVX-512.
        unsafe {
            let out = &mut out[..width.next_multiple_of(if self.has_avx512 { 64 } else { 32 })];
            match starts.len() {
                2 if self.has_avx512 => avx512::down::<2>(rows, starts, weights, out),
                4 if self.has_avx512 => avx512::down::<4>(rows, starts, weights, out),
                6 if self.has_avx512 => avx512::down::<6>(rows, starts, weights, out),
                2 => down::<2>(rows, starts, weights, out),
                4 => down::<4>(rows, starts, weights, out),
                6 => down::<6>(rows, starts, weights, out),
                _ => down::<ANY>(rows, starts, weights, out),
            }
        }
    }

    fn prepare(self, filter: &Filter, across: &mut Across) {
        across.is_wide = self.has_avx512 && across.wide.prepare(filter);
        if across.is_wide {
            return;
        }
        let Across { groups, weights, .. } = across;
        groups.clear();
        weights.clear();
        let (mut is_dense, last) = (true, filter.spans.len() - 1);
        for first in (0..filter.spans.len().next_multiple_of(32)).step_by(8) {
            let outputs: [_; 8] = std::array::from_fn(|lane| last.min(first + lane));
            let starts = outputs.map(|output| filter.spans[output].0 as u32);
            let offsets: [_; 8] =
                std::array::from_fn(|lane| starts[lane].wrapping_sub(starts[lane & 4]));
            is_dense &= offsets.iter().all(|&offset| offset <= 14);
            groups.push(Group {
                starts,
                shuffle: offsets.map(|at| [at as u8, 128, (at as u8).wrapping_add(1), 128]),
            });
            let pairs = outputs.map(|output| filter.weights_of(output).as_chunks::<2>().0);
            weights.extend((0..filter.taps / 2).map(|pair| pairs.map(|weights| weights[pair])));
        }
        let furthest = groups.iter().flat_map(|group| group.starts).max().unwrap_or(0);
        (across.pairs, across.is_dense) = (filter.taps / 2, is_dense);
        across.reach = furthest as usize + filter.taps + 16;
    }

    fn across(self, _: &Filter, across: &Across, line: &[u8], out: &mut [u8]) {
        // SAFETY: `self` proves AVX2, and `prepare` sets `is_wide` only where there is AVX-512.
        unsafe {
            match (across.is_dense, across.pairs) {
                _ if across.is_wide => across.wide.apply(line, out),
                (false, _) => across.apply::<false, ANY>(line, out),
                (true, 1) => across.apply::<true, 1>(line, out),
                (true, 2) => across.apply::<true, 2>(line, out),
                (true, 3) => across.apply::<true, 3>(line, out),
                (true, _) => across.apply::<true, ANY>(line, out),
            }
        }
    }

    #[inline(always)]
    fn streamer<'a>(self) -> impl FnMut(&[u8], Moments, &'a mut [f32]) {
        let fence = Fence;
        #[inline(always)]
        move |levels, moments, out| {
            let _owned = &fence;
            if self.has_avx512
                && let [a, b, c] = moments
                && (a, b) == (b, c)
                && let Ok(vectors) = bytemuck::try_cast_slice_mut(out)
            {
                // SAFETY: `self` proves AVX-512, and the fence is seen to as below.
                return unsafe { stream_wide(levels, a, vectors) };
            }
            let (head, vectors, tail) = bytemuck::pod_align_to_mut(out);
            let (before, rest) = levels.split_at(head.len());
            let (middle, after) = rest.split_at(8 * vectors.len());
            let from = |at: usize| std::array::from_fn(|n| moments[(at + n) % 3]);
            if !head.is_empty() || !tail.is_empty() {
                self.normalize_in_turn(before, moments, head);
                self.normalize_in_turn(after, from(before.len() + middle.len()), tail);
            }
            // SAFETY: `self` proves AVX2. The closure keeps `out` borrowed for as long as it lives,
            // and it owns the fence.
            unsafe {
                match moments {
                    [a, b, c] if a == b && b == c => stream(middle, [a], vectors),
                    _ => stream(middle, from(before.len()), vectors),
                }
            }
        }
    }
}

/// When dropped, completes this thread's non-temporal stores.
struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: every x86-64 CPU has SSE.
        unsafe { _mm_sfence() }
    }
}

/// Normalizes with non-temporal stores, which do not read the old contents from memory first.
///
/// # Safety
///
/// Nothing may touch `out` until this thread has dropped a [`Fence`].
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn stream<const N: usize>(levels: &[u8], moments: [(f32, f32); N], out: &mut [__m256]) {
    let mut turns = [(_mm256_setzero_ps(), _mm256_setzero_ps()); N];
    for (turn, vectors) in turns.iter_mut().enumerate() {
        let (mut means, mut stds) = ([0.0; 8], [0.0; 8]);
        for lane in 0..8 {
            (means[lane], stds[lane]) = moments[(8 * turn + lane) % N];
        }
        *vectors = (cast(means), cast(stds));
    }
    for (out, &levels) in out.iter_mut().zip(levels.as_chunks::<8>().0) {
        let (mean, std) = turns[0];
        turns = std::array::from_fn(|turn| turns[(turn + 1) % N]);
        let levels = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(cast([levels, [0; 8]])));
        let part = |n: usize| _mm256_mul_ps(levels, _mm256_set1_ps(UNIT[n]));
        let centred = _mm256_sub_ps(_mm256_add_ps(part(0), part(1)), mean);
        let floats = _mm256_div_ps(centred, std);
        // SAFETY: the pointer is that of a whole, aligned vector, and the caller sees to the fence.
        unsafe { _mm256_stream_ps(std::ptr::from_mut(out).cast(), floats) }
    }
}

/// # Safety
///
/// As for [`stream`].
#[target_feature(enable = "avx512f")]
unsafe fn stream_wide(levels: &[u8], (mean, std): (f32, f32), out: &mut [__m512]) {
    for (out, &levels) in out.iter_mut().zip(levels.as_chunks::<16>().0) {
        let levels = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(cast(levels)));
        let part = |n: usize| _mm512_mul_ps(levels, _mm512_set1_ps(UNIT[n]));
        let centred = _mm512_sub_ps(_mm512_add_ps(part(0), part(1)), _mm512_set1_ps(mean));
        let floats = _mm512_div_ps(centred, _mm512_set1_ps(std));
        // SAFETY: the pointer is that of a whole, aligned vector, and the caller sees to the fence.
        unsafe { _mm512_stream_ps(std::ptr::from_mut(out).cast(), floats) }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn rounding() -> __m256i {
    _mm256_set1_epi32(1 << (PRECISION - 1))
}

#[inline]
#[target_feature(enable = "avx2")]
fn narrow(low: __m256i, high: __m256i) -> __m256i {
    const SHIFT: i32 = PRECISION as i32;
    _mm256_packs_epi32(_mm256_srai_epi32::<SHIFT>(low), _mm256_srai_epi32::<SHIFT>(high))
}

/// For a count that is not known when compiling. The common ones are, so that their loops unroll.
const ANY: usize = 0;

#[inline]
#[target_feature(enable = "avx2")]
fn down<const TAPS: usize>(rows: &[u8], starts: &[usize], weights: &[i16], out: &mut [u8]) {
    let taps = if TAPS == ANY { starts.len() } else { TAPS };
    let (starts, weights) = (&starts[..taps], &weights[..taps]);
    let zero = _mm256_setzero_si256();
    assert!(starts.iter().all(|&start| rows[start..].len() >= out.len()));
    for (x, out) in (0..).step_by(32).zip(out.as_chunks_mut::<32>().0) {
        let mut sums = [rounding(); 4];
        for (starts, &weights) in starts.as_chunks::<2>().0.iter().zip(weights.as_chunks::<2>().0) {
            // SAFETY: x + 32 is at most `out.len()`, and every row has that many bytes.
            let load =
                |start: usize| unsafe { _mm256_loadu_si256(rows.as_ptr().add(start + x).cast()) };
            let (a, b) = (load(starts[0]), load(starts[1]));
            let (low, high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
            let pairs = [
                _mm256_unpacklo_epi8(low, zero),
                _mm256_unpackhi_epi8(low, zero),
                _mm256_unpacklo_epi8(high, zero),
                _mm256_unpackhi_epi8(high, zero),
            ];
            let weights = _mm256_set1_epi32(cast(weights));
            for (sum, pairs) in sums.iter_mut().zip(pairs) {
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, weights));
            }
        }
        *out = cast(_mm256_packus_epi16(narrow(sums[0], sums[1]), narrow(sums[2], sums[3])));
    }
}

impl Across {
    #[target_feature(enable = "avx2")]
    fn apply<const DENSE: bool, const PAIRS: usize>(&self, line: &[u8], out: &mut [u8]) {
        let pairs = if PAIRS == ANY { self.pairs } else { PAIRS };
        assert!(line.len() >= self.reach && pairs == self.pairs);
        let sum = |group: &Group, weights: &[[[i16; 2]; 8]]| {
            let mut sum = rounding();
            for (pair, &weights) in weights.iter().enumerate() {
                // SAFETY: a load is of at most 16 bytes, at a start plus fewer than the taps, which
                // is within `reach`.
                let pixels = unsafe {
                    let base = line.as_ptr().add(2 * pair);
                    if DENSE {
                        let [low, high] =
                            [0, 4].map(|lane| base.add(group.starts[lane] as usize).cast());
                        _mm256_shuffle_epi8(_mm256_loadu2_m128i(high, low), cast(group.shuffle))
                    } else {
                        let quads = _mm256_i32gather_epi32::<1>(base.cast(), cast(group.starts));
                        let spread = [0u8, 4, 8, 12, 0, 4, 8, 12].map(|at| [at, 128, at + 1, 128]);
                        _mm256_shuffle_epi8(quads, cast(spread))
                    }
                };
                sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pixels, cast(weights)));
            }
            sum
        };
        let fours = self.groups.as_chunks::<4>().0.iter().zip(self.weights.chunks_exact(4 * pairs));
        for ((groups, weights), out) in fours.zip(out.as_chunks_mut::<32>().0) {
            let sum = |n: usize| sum(&groups[n], &weights[n * pairs..][..pairs]);
            let bytes = _mm256_packus_epi16(narrow(sum(0), sum(1)), narrow(sum(2), sum(3)));
            *out = cast(_mm256_permutevar8x32_epi32(bytes, cast([0, 4, 1, 5, 2, 6, 3, 7])));
        }
    }
}
