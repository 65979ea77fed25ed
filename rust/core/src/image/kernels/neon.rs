//! The kernels for 64-bit Arm with NEON.

#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::Kernels;
use crate::image::filter::{Filter, PRECISION};

#[derive(Clone, Copy)]
pub struct Neon(());

impl Neon {
    pub const NAME: &str = "neon";

    pub fn detect() -> Option<Neon> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Neon(()))
    }
}

/// Output pixels go in groups of eight. If a group's pixels begin close together, each has a lane,
/// and a table look-up fetches one tap for them all. Otherwise the lanes hold one pixel's taps.
#[derive(Default)]
pub struct Across {
    groups: Vec<Group>,
    /// For each group, the pixels' weights for each tap or, if they are far apart, each pixel's
    /// weights for each eight taps.
    weights: Vec<[i16; 8]>,
    /// How many of `weights` a group has.
    steps: usize,
    /// The most that a pixel begins after the first of its group.
    spread: usize,
}

/// Pixels are far apart from this spread on: the table is at most two vectors.
const FAR: usize = 32;

struct Group {
    starts: [u32; 8],
    /// Picks each pixel's byte from the table, and for its upper byte a place outside, which is 0.
    shuffle: [[u8; 2]; 8],
}

impl Kernels for Neon {
    type Across = Across;

    /// All code is compiled for NEON already.
    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn down(self, rows: &[u8], starts: &[usize], weights: &[i16], width: usize, out: &mut [u8]) {
        // SAFETY: `self` proves NEON.
        unsafe { down(rows, starts, weights, &mut out[..width.next_multiple_of(32)]) }
    }

    fn prepare(self, filter: &Filter, across: &mut Across) {
        let Across { groups, weights, steps, spread } = across;
        let last = filter.spans.len() - 1;
        let members = |group: usize| std::array::from_fn(|lane| last.min(8 * group + lane));
        groups.clear();
        *spread = 0;
        for group in 0..=last / 8 {
            let starts = members(group).map(|output| filter.spans[output].0 as u32);
            let offsets = starts.map(|start| start.wrapping_sub(starts[0]) as usize);
            *spread = offsets.into_iter().fold(*spread, usize::max);
            groups.push(Group { starts, shuffle: offsets.map(|at| [at as u8, u8::MAX]) });
        }
        weights.clear();
        *steps = if *spread < FAR { filter.taps } else { filter.taps.next_multiple_of(8) };
        for group in 0..groups.len() {
            let pixels = members(group).map(|output| filter.weights_of(output));
            if *spread < FAR {
                weights.extend((0..filter.taps).map(|tap| pixels.map(|weights| weights[tap])));
                continue;
            }
            for first in (0..filter.taps).step_by(8) {
                weights.extend(pixels.map(|weights| {
                    std::array::from_fn(|lane| weights.get(first + lane).copied().unwrap_or(0))
                }));
            }
        }
    }

    fn across(self, _: &Filter, across: &Across, line: &[u8], out: &mut [u8]) {
        // SAFETY: `self` proves NEON.
        unsafe {
            match (across.spread, across.steps) {
                (..16, 2) => across.near::<16>(2, line, out),
                (..16, 4) => across.near::<16>(4, line, out),
                (..16, taps) => across.near::<16>(taps, line, out),
                (16..FAR, taps) => across.near::<FAR>(taps, line, out),
                (FAR.., _) => across.far(line, out),
            }
        }
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn load(bytes: &[u8]) -> uint8x16_t {
    // SAFETY: the slice has the 16 bytes that are read.
    unsafe { vld1q_u8(bytes[..16].as_ptr()) }
}

#[inline]
#[target_feature(enable = "neon")]
fn load_half(bytes: &[u8]) -> uint8x8_t {
    // SAFETY: the slice has the 8 bytes that are read.
    unsafe { vld1_u8(bytes[..8].as_ptr()) }
}

#[inline]
#[target_feature(enable = "neon")]
fn load_weights(weights: &[i16; 8]) -> int16x8_t {
    // SAFETY: the array has the 8 numbers that are read.
    unsafe { vld1q_s16(weights.as_ptr()) }
}

/// Eight 32-bit sums.
type Sums = [int32x4_t; 2];

#[inline]
#[target_feature(enable = "neon")]
fn store_levels(out: &mut [u8; 8], [low, high]: Sums) {
    const SHIFT: i32 = PRECISION as i32;
    let levels = vqmovn_u16(vqrshrun_high_n_s32::<SHIFT>(vqrshrun_n_s32::<SHIFT>(low), high));
    // SAFETY: the array has the 8 bytes that are written.
    unsafe { vst1_u8(out.as_mut_ptr(), levels) }
}

#[target_feature(enable = "neon")]
fn down(rows: &[u8], starts: &[usize], weights: &[i16], out: &mut [u8]) {
    assert!(starts.iter().all(|&start| rows[start..].len() >= out.len()));
    for (x, out) in (0..).step_by(32).zip(out.as_chunks_mut::<32>().0) {
        let mut sums = [[vdupq_n_s32(0); 2]; 4];
        for (starts, weights) in starts.as_chunks::<2>().0.iter().zip(weights.as_chunks::<2>().0) {
            // SAFETY: x + 32 is at most `out.len()`, and every row has that many bytes.
            let [a, b] =
                starts.map(|start| unsafe { rows.get_unchecked(start + x..start + x + 32) });
            let weights = vcreate_s16(u64::from(bytemuck::cast::<_, u32>(*weights)));
            sums = add_row::<1>(add_row::<0>(sums, a, weights), b, weights);
        }
        for (out, sums) in out.as_chunks_mut().0.iter_mut().zip(sums) {
            store_levels(out, sums);
        }
    }
}

/// Adds 32 pixels, times the weight in `LANE`.
#[inline]
#[target_feature(enable = "neon")]
fn add_row<const LANE: i32>(sums: [Sums; 4], row: &[u8], weights: int16x4_t) -> [Sums; 4] {
    let add = |[low, high]: Sums, pixels| {
        let pixels = vreinterpretq_s16_u16(pixels);
        [
            vmlal_lane_s16::<LANE>(low, vget_low_s16(pixels), weights),
            vmlal_high_lane_s16::<LANE>(high, pixels, weights),
        ]
    };
    let (left, right) = (load(row), load(&row[16..]));
    [
        add(sums[0], vmovl_u8(vget_low_u8(left))),
        add(sums[1], vmovl_high_u8(left)),
        add(sums[2], vmovl_u8(vget_low_u8(right))),
        add(sums[3], vmovl_high_u8(right)),
    ]
}

impl Across {
    /// For a spread below `TABLE` bytes.
    #[inline]
    #[target_feature(enable = "neon")]
    fn near<const TABLE: usize>(&self, taps: usize, line: &[u8], out: &mut [u8]) {
        let groups = self.groups.iter().zip(self.weights.chunks_exact(taps));
        for ((group, weights), out) in groups.zip(out.as_chunks_mut().0) {
            let tables = line[group.starts[0] as usize..][..taps + TABLE - 1].windows(TABLE);
            let (shuffle, mut sums) = (load(group.shuffle.as_flattened()), [vdupq_n_s32(0); 2]);
            for (table, weights) in tables.zip(weights) {
                let pixels = match TABLE {
                    16 => vqtbl1q_u8(load(table), shuffle),
                    _ => vqtbl2q_u8(uint8x16x2_t(load(table), load(&table[16..])), shuffle),
                };
                let (pixels, weights) = (vreinterpretq_s16_u8(pixels), load_weights(weights));
                sums = [
                    vmlal_s16(sums[0], vget_low_s16(pixels), vget_low_s16(weights)),
                    vmlal_high_s16(sums[1], pixels, weights),
                ];
            }
            store_levels(out, sums);
        }
    }

    #[target_feature(enable = "neon")]
    fn far(&self, line: &[u8], out: &mut [u8]) {
        let groups = self.groups.iter().zip(self.weights.chunks_exact(self.steps));
        for ((group, weights), out) in groups.zip(out.as_chunks_mut().0) {
            let mut sums = [vdupq_n_s32(0); 8];
            for (first, weights) in (0..).step_by(8).zip(weights.as_chunks::<8>().0) {
                let line = &line[first..];
                for ((sum, start), weights) in sums.iter_mut().zip(group.starts).zip(weights) {
                    let pixels = load_half(&line[start as usize..start as usize + 8]);
                    let (pixels, weights) =
                        (vreinterpretq_s16_u16(vmovl_u8(pixels)), load_weights(weights));
                    *sum = vmlal_s16(*sum, vget_low_s16(pixels), vget_low_s16(weights));
                    *sum = vmlal_high_s16(*sum, pixels, weights);
                }
            }
            let totals = |n: usize| {
                vpaddq_s32(vpaddq_s32(sums[n], sums[n + 1]), vpaddq_s32(sums[n + 2], sums[n + 3]))
            };
            store_levels(out, [totals(0), totals(4)]);
        }
    }
}
