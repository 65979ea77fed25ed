//! Wider forms of the AVX2 kernels, for CPUs that have AVX-512 with VBMI too.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use crate::image::filter::{Filter, PRECISION};

const LANES: usize = 16;

pub fn is_detected() -> bool {
    is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi")
}

/// Output pixels go in groups of sixteen, which find all their taps within 64 bytes.
#[derive(Default)]
pub struct Across {
    starts: Vec<usize>,
    /// For each group: where its lanes' first taps are among those bytes, then the weights of each
    /// pair of taps.
    vectors: Vec<__m512i>,
    pairs: usize,
}

impl Across {
    /// `false` if the filter shrinks too much for this.
    pub fn prepare(&mut self, filter: &Filter) -> bool {
        self.starts.clear();
        self.vectors.clear();
        self.pairs = filter.taps / 2;
        for (spans, weights) in
            filter.spans.chunks(LANES).zip(filter.weights.chunks(LANES * filter.taps))
        {
            let (start, mut places) = (spans[0].0, [[0u8; 4]; LANES]);
            if spans[spans.len() - 1].0 - start + filter.taps > 64 {
                return false;
            }
            for (place, span) in places.iter_mut().zip(spans) {
                *place = [(span.0 - start) as u8, 0, (span.0 - start + 1) as u8, 0];
            }
            self.starts.push(start);
            self.vectors.push(cast(places));
            self.vectors.extend((0..self.pairs).map(|pair| {
                let (mut lanes, own) =
                    ([[0i16; 2]; LANES], weights.as_chunks::<2>().0.chunks_exact(self.pairs));
                lanes.iter_mut().zip(own).for_each(|(lane, pairs)| *lane = pairs[pair]);
                cast::<_, __m512i>(lanes)
            }));
        }
        true
    }

    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub fn apply(&self, line: &[u8], out: &mut [u8]) {
        match self.pairs {
            1 => self.apply_with(1, line, out),
            2 => self.apply_with(2, line, out),
            3 => self.apply_with(3, line, out),
            pairs => self.apply_with(pairs, line, out),
        }
    }

    /// Inlined, so that the loops over the common numbers of `pairs` unroll.
    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    fn apply_with(&self, pairs: usize, line: &[u8], out: &mut [u8]) {
        const LOW_BYTES: u64 = 0x5555_5555_5555_5555;
        let groups = self.starts.iter().zip(self.vectors.chunks_exact(1 + pairs));
        for ((&start, vectors), out) in groups.zip(out.as_chunks_mut::<LANES>().0) {
            let (pixels, mut places, mut sum) =
                (pod_read_unaligned(&line[start..start + 64]), vectors[0], rounding());
            for &weights in &vectors[1..] {
                let taps = _mm512_maskz_permutexvar_epi8(LOW_BYTES, places, pixels);
                sum = _mm512_add_epi32(sum, _mm512_madd_epi16(taps, weights));
                places = _mm512_add_epi8(places, _mm512_set1_epi8(2));
            }
            let levels =
                _mm512_max_epi32(_mm512_srai_epi32::<PRECISION>(sum), _mm512_setzero_si512());
            *out = cast(_mm512_cvtusepi32_epi8(levels));
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn rounding() -> __m512i {
    _mm512_set1_epi32(1 << (PRECISION - 1))
}

/// For a number of taps that is known when compiling.
#[inline]
#[target_feature(enable = "avx512bw")]
pub fn down<const TAPS: usize>(rows: &[u8], starts: &[usize], weights: &[i16], out: &mut [u8]) {
    let (out, weights, zero) =
        (out.as_chunks_mut::<64>().0, &weights[..TAPS], _mm512_setzero_si512());
    let mut own: [&[[u8; 64]]; TAPS] = [&[]; TAPS];
    for (own, &start) in own.iter_mut().zip(&starts[..TAPS]) {
        *own = &rows[start..].as_chunks().0[..out.len()];
    }
    let narrow = |low, high| {
        _mm512_packs_epi32(
            _mm512_srai_epi32::<PRECISION>(low),
            _mm512_srai_epi32::<PRECISION>(high),
        )
    };
    for (x, out) in out.iter_mut().enumerate() {
        let mut sums = [rounding(); 4];
        for ([a, b], &weights) in own.as_chunks::<2>().0.iter().zip(weights.as_chunks::<2>().0) {
            let (a, b, weights) = (cast(a[x]), cast(b[x]), _mm512_set1_epi32(cast(weights)));
            let (low, high) = (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b));
            let pairs = [
                _mm512_unpacklo_epi8(low, zero),
                _mm512_unpackhi_epi8(low, zero),
                _mm512_unpacklo_epi8(high, zero),
                _mm512_unpackhi_epi8(high, zero),
            ];
            for (sum, pairs) in sums.iter_mut().zip(pairs) {
                *sum = _mm512_add_epi32(*sum, _mm512_madd_epi16(pairs, weights));
            }
        }
        *out = cast(_mm512_packus_epi16(narrow(sums[0], sums[1]), narrow(sums[2], sums[3])));
    }
}
