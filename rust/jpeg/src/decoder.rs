//! A region's rows: which strips they need, and their way from YCbCr to RGB.

use std::ops::Range;
use std::sync::Arc;

use crate::blocks::Coder;
use crate::header::Header;
use crate::kernels::{Cpu, Kernels, SLACK, with_kernels};
use crate::progressive::Progressive;
use crate::scan::Scan;
use crate::strips::{Entropy, MARGIN, Strips};
use crate::tables::{AcTable, DcTable, Skips, Tables};
use crate::unstuff::Unstuffed;
use crate::{Result, Unsupported, require};

/// In pixels of the image after any shrinking.
#[derive(Clone, Debug)]
pub struct Region {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Makes each side so many times shorter, rounding up. Each component is averaged by itself, so
/// this is near libjpeg's scaled decoding but not equal to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shrink {
    None = 1,
    Half = 2,
    Quarter = 4,
    Eighth = 8,
}

/// One thread's tables and working memory, kept from image to image.
#[derive(Default)]
pub struct Decoder {
    tables: Tables,
    in_use: Vec<(Arc<DcTable>, Arc<AcTable>)>,
    data: Unstuffed,
    progressive: Progressive,
    strips: Strips,
    chroma: [Vec<u8>; 2],
}

impl Decoder {
    /// Panics unless `region` is a part of the image, and not empty.
    pub fn rows<'a>(
        &'a mut self,
        cpu: Cpu,
        header: &Header,
        shrink: Shrink,
        region: Region,
    ) -> Result<Rows<'a>> {
        let (side, (across, down)) = (8 / shrink as usize, header.sampling);
        let [width, height] =
            [header.width, header.height].map(|length| length.div_ceil(shrink as usize));
        assert!(!region.rows.is_empty() && region.rows.end <= height);
        assert!(!region.columns.is_empty() && region.columns.end <= width);

        let columns = mcus_under(&region.columns, across, side, width);
        let strips = mcus_under(&region.rows, down, side, height);
        let Decoder { tables, in_use, data, progressive, .. } = self;
        data.reset(header.first_scan.data.len());
        let entropy = if header.is_progressive {
            with_kernels!(cpu, kernels => progressive.prepare(kernels, header, data, &columns, side == 1))?;
            Entropy::Progressive(progressive, data)
        } else {
            let (scan, (mcus_across, mcus_down)) = (&header.first_scan, header.mcus());
            let interval = scan.interval_length(mcus_across * mcus_down);
            let mut starts = strips.clone().map(|row| row * mcus_across + columns.start).peekable();
            // Whether it overlaps the first of the region's rows that does not end before it.
            let is_wanted = |number: usize| {
                while starts.next_if(|start| start + columns.len() <= number * interval).is_some() {
                }
                starts.peek().is_some_and(|&start| start < (number + 1) * interval)
            };
            let rest = with_kernels!(cpu, kernels => data.append(kernels, scan.data, is_wanted))?;
            // With the end marker, a truncated file shows whatever the region.
            require(
                rest[1] == 0xd9 && data.intervals() == (mcus_across * mcus_down).div_ceil(interval),
            )?;
            in_use.clear();
            for own in &scan.components {
                in_use.push(tables.get(own.dc.ok_or(Unsupported)?, own.ac.ok_or(Unsupported)?)?);
            }
            let skips = strips.start > 0 || columns.len() < mcus_across || shrink == Shrink::Eighth;
            let coders = [0, 1, 2].map(|channel: usize| {
                let (dc, ac) = &in_use[channel.min(header.channels - 1)];
                Coder { dc, ac, skips: if skips { ac.skips() } else { &Skips::NONE } }
            });
            Entropy::Sequential(Scan::new(data, coders, interval))
        };

        let left = region.columns.start - columns.start * across * side;
        self.strips.prepare(header, side, columns, width.div_ceil(across));
        let room = if across == 2 { region.columns.len() + 2 * SLACK } else { 0 };
        self.chroma.iter_mut().for_each(|row| row.resize(row.len().max(room), 0));
        Ok(Rows {
            cpu,
            entropy,
            strips: &mut self.strips,
            chroma: &mut self.chroma,
            channels: header.channels,
            sampling: header.sampling,
            side,
            last_chroma_row: (height - 1) / down,
            left,
            width: region.columns.len(),
            rows: region.rows,
            next_strip: strips.start,
        })
    }

    /// The bytes that it holds on to.
    pub fn memory(&self) -> usize {
        self.data.memory()
    }
}

/// The MCUs that `pixels` depend on, in a direction in which luma has `factor` blocks of `side`.
fn mcus_under(pixels: &Range<usize>, factor: usize, side: usize, length: usize) -> Range<usize> {
    // Subsampled chroma is interpolated from the sample that the next pixel lies in.
    let reach = factor - 1;
    pixels.start.saturating_sub(reach) / (factor * side)
        ..length.min(pixels.end + reach).div_ceil(factor * side)
}

pub struct Rows<'a> {
    cpu: Cpu,
    entropy: Entropy<'a>,
    strips: &'a mut Strips,
    chroma: &'a mut [Vec<u8>; 2],
    channels: usize,
    sampling: (usize, usize),
    side: usize,
    last_chroma_row: usize,
    /// Where the region begins in the luma plane.
    left: usize,
    width: usize,
    /// Those still to come.
    rows: Range<usize>,
    next_strip: usize,
}

impl Rows<'_> {
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The chroma row that the next row lies in, and the one that it leans towards.
    fn chroma_rows(&self) -> (usize, usize) {
        match (self.rows.start, self.sampling.1) {
            (y, 1) => (y, y),
            (y, _) => (
                y / 2,
                if y % 2 == 0 {
                    (y / 2).saturating_sub(1)
                } else {
                    self.last_chroma_row.min(y / 2 + 1)
                },
            ),
        }
    }

    /// Whether the next row needs entropy decoding first.
    #[inline]
    pub fn needs_strip(&self) -> bool {
        let (near, far) = self.chroma_rows();
        near.max(far) >= self.next_strip * self.side
    }

    /// Decodes the strips that the next row needs. `read` does this by itself; it stands apart so
    /// that the stage can be timed.
    pub fn decode_strips(&mut self) -> Result<()> {
        while self.needs_strip() {
            with_kernels!(self.cpu, kernels => self.strips.decode(kernels, &mut self.entropy, self.next_strip))?;
            self.next_strip += 1;
        }
        Ok(())
    }

    /// Writes the next row: a grey plane, or red, green and blue planes `pitch` bytes apart. Each
    /// needs [`SLACK`] bytes beyond the region's width, which may be overwritten.
    pub fn read(&mut self, planes: &mut [u8], pitch: usize) -> Result<()> {
        assert!(!self.rows.is_empty());
        self.decode_strips()?;
        with_kernels!(self.cpu, kernels => self.convert(kernels, planes, pitch));
        self.rows.start += 1;
        Ok(())
    }

    #[inline(always)]
    fn convert(&mut self, kernels: impl Kernels, planes: &mut [u8], pitch: usize) {
        let [luma, chroma @ ..] = &self.strips.samples.planes;
        let (luma, width) = (&luma.row(self.rows.start)[MARGIN + self.left..], self.width);
        if self.channels == 1 {
            return planes[..width].copy_from_slice(&luma[..width]);
        }
        let (near, far) = self.chroma_rows();
        let [cb, cr] = if self.sampling.0 == 1 {
            chroma.each_ref().map(|plane| &plane.row(near)[MARGIN + self.left..])
        } else {
            let (start, odd) = (MARGIN + self.left / 2 - 1, self.left % 2);
            let rounding = if self.sampling.1 == 2 { [8, 7] } else { [4, 8] };
            for (plane, out) in chroma.iter().zip(self.chroma.iter_mut()) {
                kernels.upsample(
                    &plane.row(near)[start..],
                    &plane.row(far)[start..],
                    rounding,
                    odd + width,
                    out,
                );
            }
            self.chroma.each_ref().map(|row| &row[odd..])
        };
        let (red, rest) = planes.split_at_mut(pitch);
        let (green, blue) = rest.split_at_mut(pitch);
        kernels.colour([luma, cb, cr], width, [red, green, blue]);
    }
}
