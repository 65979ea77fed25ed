//! Turns one row of MCUs at a time into samples, in planes small enough to stay in the cache.

use std::ops::Range;

use crate::header::Header;
use crate::kernels::{Kernels, PAIR, Pair, Quantization, SLACK};
use crate::scan::{PAIRS_IN_RUN, Scan};
use crate::{Result, require};

/// Bytes before each row, where the edge sample is repeated for interpolation.
pub const MARGIN: usize = 32;

/// The latest rows of one component, in a ring.
#[derive(Default)]
pub struct Plane {
    bytes: Vec<u8>,
    pitch: usize,
    /// A power of two.
    rows: usize,
}

impl Plane {
    /// Row `y` of the component, from its margin on.
    #[inline(always)]
    pub fn row(&self, y: usize) -> &[u8] {
        &self.bytes[(y & (self.rows - 1)) * self.pitch..]
    }

    fn row_mut(&mut self, y: usize) -> &mut [u8] {
        &mut self.bytes[(y & (self.rows - 1)) * self.pitch..]
    }
}

#[derive(Default)]
pub struct Strips {
    pub planes: [Plane; 3],
    /// Four runs, and room for the last block's view.
    coefficients: Vec<Pair>,
    quantization: [Quantization; 3],
    sampling: (usize, usize),
    channels: usize,
    /// The side of a block in samples: 8, or less when shrinking.
    side: usize,
    mcus_across: usize,
    /// The MCUs of each row that are decoded.
    columns: Range<usize>,
    /// The width of subsampled chroma, counted from `columns`, if they reach the image's edge.
    chroma_edge: Option<usize>,
}

impl Strips {
    pub fn prepare(
        &mut self,
        header: &Header,
        side: usize,
        columns: Range<usize>,
        chroma_width: usize,
    ) {
        let (across, down) = header.sampling;
        for (channel, component) in header.components.iter().enumerate() {
            let (across, down_here) = if channel == 0 { (across, down) } else { (1, 1) };
            let plane = &mut self.planes[channel];
            // An odd number of cache lines, so that rows do not compete for the same sets.
            plane.pitch =
                (MARGIN + columns.len() * across * side + 2 * SLACK).next_multiple_of(64) | 64;
            // Interpolating down needs the rows on both sides of a strip's edge.
            plane.rows = down * down_here * side;
            plane.bytes.resize(plane.bytes.len().max(plane.rows * plane.pitch), 0);
            self.quantization[channel] = Quantization::new(&component.quantization);
        }
        // An image that failed midway leaves coefficients behind.
        self.coefficients.clear();
        self.coefficients.resize(4 * PAIRS_IN_RUN + 1, bytemuck::Zeroable::zeroed());
        (self.sampling, self.channels, self.side) = (header.sampling, header.channels, side);
        self.mcus_across = header.mcus().0;
        self.chroma_edge =
            (columns.end == self.mcus_across).then(|| chroma_width - columns.start * side);
        self.columns = columns;
    }

    /// Decodes MCU row `row`, which must lie after the last.
    #[inline(always)]
    pub fn decode(&mut self, kernels: impl Kernels, scan: &mut Scan, row: usize) -> Result<()> {
        match (self.sampling, self.channels) {
            (_, 1) => self.decode_as::<1, 1, 1>(kernels, scan, row)?,
            ((1, _), _) => self.decode_as::<1, 1, 3>(kernels, scan, row)?,
            ((_, 1), _) => self.decode_as::<2, 1, 3>(kernels, scan, row)?,
            _ => self.decode_as::<2, 2, 3>(kernels, scan, row)?,
        }
        if self.sampling.0 == 2 {
            self.repeat_edges(row);
        }
        scan.check()
    }

    #[inline(always)]
    fn decode_as<const A: usize, const D: usize, const C: usize>(
        &mut self,
        kernels: impl Kernels,
        scan: &mut Scan,
        row: usize,
    ) -> Result<()> {
        let first = row * self.mcus_across + self.columns.start;
        kernels.run(
            #[inline(always)]
            || scan.skip_to::<A, D, C>(first),
        )?;
        let most = 2 * PAIRS_IN_RUN / A;
        for done in (0..self.columns.len()).step_by(most) {
            let count = most.min(self.columns.len() - done);
            let buffer = bytemuck::cast_slice_mut(&mut self.coefficients);
            match self.side {
                1 => kernels.run(
                    #[inline(always)]
                    || scan.read::<A, D, C, false>(count, buffer),
                )?,
                _ => kernels.run(
                    #[inline(always)]
                    || scan.read::<A, D, C, true>(count, buffer),
                )?,
            }
            for run in 0..D + C - 1 {
                let (channel, across, block_row) =
                    if run < D { (0, A, row * D + run) } else { (run - D + 1, 1, row) };
                let pairs =
                    &mut self.coefficients[run * PAIRS_IN_RUN..][..(count * across).div_ceil(2)];
                let (plane, quantization, side) =
                    (&mut self.planes[channel], &self.quantization[channel], self.side);
                let pitch = plane.pitch;
                let out = &mut plane.row_mut(block_row * side)[MARGIN + done * across * side..];
                match side {
                    8 => require(kernels.idct(pairs, quantization, out, pitch))?,
                    4 => shrink::<2>(kernels, pairs, quantization, out, pitch)?,
                    2 => shrink::<4>(kernels, pairs, quantization, out, pitch)?,
                    _ => means(pairs, quantization, out),
                }
            }
        }
        Ok(())
    }

    fn repeat_edges(&mut self, row: usize) {
        for plane in &mut self.planes[1..] {
            for y in row * self.side..(row + 1) * self.side {
                let samples = plane.row_mut(y);
                samples[MARGIN - 1] = samples[MARGIN];
                if let Some(width) = self.chroma_edge {
                    samples[MARGIN + width] = samples[MARGIN + width - 1];
                }
            }
        }
    }
}

/// Transforms `pairs`, and writes the mean of each square of `BY` samples.
#[inline(always)]
fn shrink<const BY: usize>(
    kernels: impl Kernels,
    pairs: &mut [Pair],
    quantization: &Quantization,
    out: &mut [u8],
    pitch: usize,
) -> Result<()> {
    const WIDTH: usize = 16 * PAIRS_IN_RUN;
    let mut samples = [[0; WIDTH]; 8];
    require(kernels.idct(pairs, quantization, samples.as_flattened_mut(), WIDTH))?;
    kernels.run(
        #[inline(always)]
        || {
            for (y, rows) in samples.as_chunks::<BY>().0.iter().enumerate() {
                let columns: [u16; WIDTH] =
                    std::array::from_fn(|x| rows.iter().map(|row| u16::from(row[x])).sum());
                for (out, square) in
                    out[y * pitch..][..WIDTH / BY].iter_mut().zip(columns.as_chunks::<BY>().0)
                {
                    *out = ((square.iter().sum::<u16>() + (BY * BY / 2) as u16) / (BY * BY) as u16)
                        as u8;
                }
            }
        },
    );
    Ok(())
}

/// The mean of a block is an eighth of its DC coefficient.
fn means(pairs: &mut [Pair], quantization: &Quantization, out: &mut [u8]) {
    const { assert!(size_of::<Pair>() == 2 * PAIR) };
    for (pair, out) in pairs.iter_mut().zip(out.as_chunks_mut().0) {
        *out = [0, 8].map(|at| {
            let dc =
                i32::from(std::mem::take(&mut pair.rows[0][at])) * i32::from(quantization.0[0][0]);
            (((dc + 4) >> 3) + 128).clamp(0, 255) as u8
        });
    }
}
