//! Resizes planar rows as they are decoded, so that no stage leaves the cache.
//!
//! Rows are combined first, which vectorizes as it stands; the costlier pass across then runs only
//! on the output's rows.

use super::filter::Filter;
use super::geometry::View;
use super::kernels::{Kernels, SLACK};
use super::{CACHE_LINE, ImageError, Interpolation, Rect, Rows, room};

/// The two filters of a view.
#[derive(Default)]
pub struct Filters {
    rows: Filter,
    columns: Filter,
}

impl Filters {
    /// Gives the part of the image that is needed, once that is `shrink` times smaller.
    pub fn prepare(&mut self, view: &View, interpolation: Interpolation, shrink: usize) -> Rect {
        self.rows.prepare(&view.rows, interpolation, shrink);
        self.columns.prepare(&view.columns, interpolation, shrink);
        let (rows, columns) = (&self.rows.source, &self.columns.source);
        Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }
}

pub struct Resizer<K: Kernels> {
    across: K::Across,
    /// The latest source rows, each as its planes in turn.
    ring: Vec<u8>,
    starts: Vec<usize>,
    lines: Vec<u8>,
    resized: Vec<u8>,
}

impl<K: Kernels> Default for Resizer<K> {
    fn default() -> Self {
        let (across, ring, starts, lines, resized) = Default::default();
        Resizer { across, ring, starts, lines, resized }
    }
}

impl<K: Kernels> Resizer<K> {
    pub fn memory(&self) -> usize {
        self.ring.len()
    }

    /// Reads the rows of the filters' source, and gives each output row's planes to `emit`.
    /// With `grey`, colour becomes one plane.
    #[inline(always)]
    pub fn run(
        &mut self,
        kernels: K,
        Filters { rows, columns }: &Filters,
        source: &mut impl Rows,
        grey: bool,
        mut emit: impl FnMut(usize, &mut [&mut [u8]]),
    ) -> Result<(), ImageError> {
        let (width, count, held) = (columns.source.len(), columns.spans.len(), source.channels());
        let channels = if grey { 1 } else { held };
        let [pitch, resized_pitch] = [width + columns.taps, count]
            .map(|length| (length + SLACK).next_multiple_of(CACHE_LINE));
        let ring = aligned(&mut self.ring, rows.taps * held * pitch)?;
        let lines = aligned(&mut self.lines, channels * pitch)?;
        let resized = aligned(&mut self.resized, 3 * resized_pitch)?;
        if !columns.is_identity {
            kernels.prepare(columns, &mut self.across);
        }
        let place = |row: usize| row % rows.taps * held * pitch;
        let mut read = 0;
        for (y, &(first, taps)) in rows.spans.iter().enumerate() {
            while read < first + taps {
                let planes = &mut ring[place(read)..][..held * pitch];
                source.read_row(planes, pitch)?;
                if channels < held {
                    to_grey(planes, pitch);
                }
                read += 1;
            }
            self.starts.clear();
            self.starts.extend((first..first + taps.next_multiple_of(2)).map(place));
            // Each pass takes all channels, so that the next does not wait for what was just stored.
            let mut combined = &ring[self.starts[0]..];
            if taps > 1 {
                for (channel, line) in lines.chunks_exact_mut(pitch).take(channels).enumerate() {
                    let plane = &ring[channel * pitch..];
                    kernels.down(plane, &self.starts, rows.weights_of(y), width, line);
                }
                combined = lines;
            }
            let outputs = resized.chunks_exact_mut(resized_pitch).take(channels);
            for (line, out) in combined.chunks_exact(pitch).zip(outputs) {
                if columns.is_identity {
                    out[..count].copy_from_slice(&line[..count]);
                } else {
                    kernels.across(columns, &self.across, line, out);
                }
            }
            let mut outputs = resized.chunks_exact_mut(resized_pitch);
            let mut planes: [_; 3] =
                std::array::from_fn(|_| &mut outputs.next().expect("three")[..count]);
            emit(y, &mut planes[..channels]);
        }
        Ok(())
    }
}

/// Pillow's RGB to L, into the first plane.
#[inline(always)]
fn to_grey(planes: &mut [u8], pitch: usize) {
    let (red, rest) = planes.split_at_mut(pitch);
    for (r, (&g, &b)) in red.iter_mut().zip(rest.iter().zip(&rest[pitch..])) {
        *r = ((u32::from(*r) * 19595 + u32::from(g) * 38470 + u32::from(b) * 7471 + 0x8000) >> 16)
            as u8;
    }
}

/// `length` bytes of `buffer` that begin a cache line, so that no vector straddles two.
fn aligned(buffer: &mut Vec<u8>, length: usize) -> Result<&mut [u8], ImageError> {
    let bytes = room(buffer, length + CACHE_LINE)?;
    let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    Ok(&mut bytes[start..][..length])
}
