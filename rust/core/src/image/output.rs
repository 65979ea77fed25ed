//! Flips, normalizes and lays out resized pixels, in one pass into the slot.

use bytemuck::Pod;
use half::{bf16, f16};

use super::{Rect, Size};
use crate::array::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Order {
    #[serde(rename = "HWC")]
    Interleaved,
    #[serde(rename = "CHW")]
    Planar,
}

pub struct Output {
    pub channels: usize,
    pub order: Order,
    tables: Tables,
}

/// For each channel, what each level becomes.
enum Tables {
    Bytes(Vec<[u8; 256]>),
    Halves(Vec<[u16; 256]>),
    Floats(Vec<[f32; 256]>),
}

impl Output {
    /// `moments` has each channel's mean and standard deviation.
    pub fn new(dtype: DType, order: Order, moments: &[(f32, f32)]) -> Output {
        fn tables<T>(moments: &[(f32, f32)], convert: impl Fn(f32) -> T) -> Vec<[T; 256]> {
            let table = |&(mean, std)| {
                std::array::from_fn(|level| convert((level as f32 / 255.0 - mean) / std))
            };
            moments.iter().map(table).collect()
        }
        let tables = match dtype {
            DType::Float32 => Tables::Floats(tables(moments, |x| x)),
            DType::Float16 => Tables::Halves(tables(moments, |x| f16::from_f32(x).to_bits())),
            DType::Bfloat16 => Tables::Halves(tables(moments, |x| bf16::from_f32(x).to_bits())),
            _ => Tables::Bytes(vec![std::array::from_fn(|level| level as u8); moments.len()]),
        };
        Output { channels: moments.len(), order, tables }
    }

    /// `pixels`, grey or RGB, go to `target` within an output of `size`. The rest is black.
    pub fn write(&self, pixels: &[u8], mut target: Rect, size: Size, flip: bool, slot: &mut [u8]) {
        if flip {
            target.left = size.width - target.left - target.width;
        }
        let job = Job { pixels, target, size, flip, order: self.order };
        match &self.tables {
            Tables::Bytes(_) if job.is_plain_copy(slot) => slot.copy_from_slice(pixels),
            Tables::Bytes(tables) => job.run(tables, slot),
            Tables::Halves(tables) => job.run(tables, slot),
            Tables::Floats(tables) => job.run(tables, slot),
        }
    }
}

struct Job<'a> {
    pixels: &'a [u8],
    target: Rect,
    size: Size,
    flip: bool,
    order: Order,
}

impl Job<'_> {
    fn is_plain_copy(&self, slot: &[u8]) -> bool {
        let same_shape = self.target == self.size.rect() && slot.len() == self.pixels.len();
        same_shape && !self.flip && self.order == Order::Interleaved
    }

    fn run<T: Pod>(&self, tables: &[[T; 256]], slot: &mut [u8]) {
        let out = bytemuck::cast_slice_mut(slot);
        match (tables, self.pixels.len() / self.target.size().area()) {
            ([table], _) => self.fill(out, |[level]| [table[level as usize]]),
            ([r, g, b], 1) => {
                self.fill(out, |[level]| [r, g, b].map(|table| table[level as usize]))
            }
            ([r, g, b], _) => {
                self.fill(out, |[x, y, z]| [r[x as usize], g[y as usize], b[z as usize]])
            }
            _ => unreachable!("an output has 1 or 3 channels"),
        }
    }

    fn fill<T: Copy, const FROM: usize, const TO: usize>(
        &self,
        out: &mut [T],
        convert: impl Fn([u8; FROM]) -> [T; TO],
    ) {
        let Job { target, size, .. } = *self;
        if target != size.rect() {
            let black = convert([0; FROM]);
            match self.order {
                Order::Interleaved => out.as_chunks_mut().0.fill(black),
                Order::Planar => {
                    out.chunks_mut(size.area()).zip(black).for_each(|(plane, x)| plane.fill(x))
                }
            }
        }
        for (y, row) in self.pixels.as_chunks().0.chunks_exact(target.width).enumerate() {
            let at = (target.top + y) * size.width + target.left;
            let row = row.iter().map(|&pixel| convert(pixel));
            if self.flip { self.put(out, at, row.rev()) } else { self.put(out, at, row) }
        }
    }

    #[inline]
    fn put<T: Copy, const N: usize>(
        &self,
        out: &mut [T],
        at: usize,
        row: impl Iterator<Item = [T; N]>,
    ) {
        let width = self.target.width;
        match self.order {
            Order::Interleaved => {
                out.as_chunks_mut().0[at..].iter_mut().zip(row).for_each(|(out, x)| *out = x)
            }
            Order::Planar => {
                let mut planes = out.chunks_exact_mut(self.size.area());
                let mut lines: [_; N] =
                    std::array::from_fn(|_| &mut planes.next().expect("N planes")[at..at + width]);
                for (x, pixel) in (0..width).zip(row) {
                    lines.iter_mut().zip(pixel).for_each(|(line, value)| line[x] = value);
                }
            }
        }
    }
}
