//! Turns one row of MCUs at a time into samples, in planes small enough to stay in the cache.

use std::ops::Range;

use crate::header::Header;
use crate::kernels::{Kernels, PAIR, Pair, Quantization, SLACK};
use crate::progressive::Progressive;
use crate::scan::{PAIRS_IN_RUN, Scan};
use crate::unstuff::Unstuffed;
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

/// Where the coefficients come from.
pub enum Entropy<'a> {
    Sequential(Scan<'a>),
    Progressive(&'a mut Progressive, &'a Unstuffed),
}

#[derive(Default)]
pub struct Samples {
    pub planes: [Plane; 3],
    quantization: [Quantization; 3],
    /// The rows of luma blocks in an MCU.
    luma_rows: usize,
    /// The side of a block in samples: 8, or less when shrinking.
    side: usize,
}

#[derive(Default)]
pub struct Strips {
    pub samples: Samples,
    /// Four runs, and room for the last block's view.
    coefficients: Vec<Pair>,
    sampling: (usize, usize),
    channels: usize,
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
        for (channel, quantization) in header.quantization.iter().enumerate() {
            let (across, down_here) = if channel == 0 { (across, down) } else { (1, 1) };
            let plane = &mut self.samples.planes[channel];
            // An odd number of cache lines, so that rows do not compete for the same sets.
            plane.pitch =
                (MARGIN + columns.len() * across * side + 2 * SLACK).next_multiple_of(64) | 64;
            // Interpolating down needs the rows on both sides of a strip's edge.
            plane.rows = down * down_here * side;
            plane.bytes.resize(plane.bytes.len().max(plane.rows * plane.pitch), 0);
            self.samples.quantization[channel] = Quantization::new(quantization);
        }
        // An image that failed midway leaves coefficients behind.
        self.coefficients.clear();
        self.coefficients.resize(4 * PAIRS_IN_RUN + 1, bytemuck::Zeroable::zeroed());
        (self.sampling, self.channels) = (header.sampling, header.channels);
        (self.samples.luma_rows, self.samples.side) = (down, side);
        self.mcus_across = header.mcus().0;
        self.chroma_edge =
            (columns.end == self.mcus_across).then(|| chroma_width - columns.start * side);
        self.columns = columns;
    }

    /// Decodes MCU row `row`, which must lie after the last.
    #[inline(always)]
    pub fn decode(
        &mut self,
        kernels: impl Kernels,
        entropy: &mut Entropy,
        row: usize,
    ) -> Result<()> {
        match entropy {
            Entropy::Sequential(scan) => match (self.sampling, self.channels) {
                (_, 1) => self.decode_as::<1, 1, 1>(kernels, scan, row),
                ((1, _), _) => self.decode_as::<1, 1, 3>(kernels, scan, row),
                ((_, 1), _) => self.decode_as::<2, 1, 3>(kernels, scan, row),
                _ => self.decode_as::<2, 2, 3>(kernels, scan, row),
            }?,
            Entropy::Progressive(scans, data) => {
                scans.read(kernels, data, row)?;
                for run in 0..self.sampling.1 + self.channels - 1 {
                    for (number, pairs) in
                        scans.coefficients(run).chunks_mut(PAIRS_IN_RUN).enumerate()
                    {
                        self.samples.transform(
                            kernels,
                            pairs,
                            (row, run),
                            2 * PAIRS_IN_RUN * number,
                        )?;
                    }
                }
            }
        }
        if self.sampling.0 == 2 {
            self.samples.repeat_edges(row, self.chroma_edge);
        }
        Ok(())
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
            let buffer = &mut self.coefficients[..];
            match self.samples.side {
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
                let across = if run < D { A } else { 1 };
                let pairs =
                    &mut self.coefficients[run * PAIRS_IN_RUN..][..(count * across).div_ceil(2)];
                self.samples.transform(kernels, pairs, (row, run), done * across)?;
            }
        }
        scan.check()
    }
}

impl Samples {
    /// Turns at most a run of `pairs` into samples, and zeroes them. They begin at block `first` of
    /// row `run` of the blocks in MCU row `row`.
    #[inline(always)]
    fn transform(
        &mut self,
        kernels: impl Kernels,
        pairs: &mut [Pair],
        (row, run): (usize, usize),
        first: usize,
    ) -> Result<()> {
        let (down, side) = (self.luma_rows, self.side);
        let (channel, block_row) =
            if run < down { (0, row * down + run) } else { (run - down + 1, row) };
        let (plane, quantization) = (&mut self.planes[channel], &self.quantization[channel]);
        let pitch = plane.pitch;
        let out = &mut plane.row_mut(block_row * side)[MARGIN + first * side..];
        match side {
            8 => require(kernels.idct(pairs, quantization, out, pitch))?,
            4 => shrink::<2>(kernels, pairs, quantization, out, pitch)?,
            2 => shrink::<4>(kernels, pairs, quantization, out, pitch)?,
            _ => means(pairs, quantization, out),
        }
        Ok(())
    }

    fn repeat_edges(&mut self, row: usize, chroma_edge: Option<usize>) {
        for plane in &mut self.planes[1..] {
            for y in row * self.side..(row + 1) * self.side {
                let samples = plane.row_mut(y);
                samples[MARGIN - 1] = samples[MARGIN];
                if let Some(width) = chroma_edge {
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
