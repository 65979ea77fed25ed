//! Resizes planar rows as they are decoded, so that no stage leaves the cache.
//!
//! Rows are combined first, which vectorizes as it stands; the costlier pass across then runs only
//! on the output's rows. Filters that overshoot are clipped between the passes, so for them the order
//! matters, and is a [`FirstPass`].

use super::exif::Orientation;
use super::filter::Filter;
use super::geometry::View;
use super::kernels::{Kernels, SLACK};
use super::pixels::{Rows, by_255};
use super::{CACHE_LINE, ImageError, Interpolation, Rect, Size, room};

/// Pillow's shares of red, green and blue in grey, of 65536.
pub const GREY_WEIGHTS: [u32; 3] = [19595, 38470, 7471];

/// The direction in which an upright image is resized first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FirstPass {
    /// As in Pillow from version 13: down if the height loses over twice as many pixels as the width.
    Auto,
    Horizontal,
}

impl FirstPass {
    fn is_across(self, view: &View) -> bool {
        let [down, across] =
            [view.rows, view.columns].map(|own| own.length as i64 - own.resized as i64);
        self == FirstPass::Horizontal || down <= 0 || down <= 2 * across
    }
}

/// The two filters of a view, for the image as it is stored.
#[derive(Default)]
pub struct Filters {
    pub rows: Filter,
    pub columns: Filter,
    is_across_first: bool,
    is_nearest: bool,
}

impl Filters {
    /// For an upright `image`. Gives the part of the stored one that is needed, once that is `shrink`
    /// times smaller.
    pub fn prepare(
        &mut self,
        view: &View,
        (interpolation, first_pass): (Interpolation, FirstPass),
        shrink: usize,
        image: Size,
        Orientation { transposes, mirrors_rows, mirrors_columns }: Orientation,
    ) -> Rect {
        self.rows.prepare(&view.rows, interpolation, shrink, mirrors_rows.then_some(image.height));
        self.columns.prepare(
            &view.columns,
            interpolation,
            shrink,
            mirrors_columns.then_some(image.width),
        );
        if transposes {
            std::mem::swap(&mut self.rows, &mut self.columns);
        }
        let overshoots = matches!(interpolation, Interpolation::Bicubic | Interpolation::Lanczos);
        self.is_across_first =
            overshoots && first_pass.is_across(view) != transposes && !self.columns.is_identity;
        self.is_nearest = interpolation == Interpolation::Nearest;
        let (rows, columns) = (&self.rows.source, &self.columns.source);
        Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }

    /// Whether an output pixel is made from several, which then count by their alpha.
    pub fn blends(&self) -> bool {
        !(self.is_nearest || self.rows.is_identity && self.columns.is_identity)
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
    /// For an output of 1 or 4 channels there are as many, and otherwise those of the source.
    #[inline(always)]
    pub fn run(
        &mut self,
        kernels: K,
        filters: &Filters,
        source: &mut impl Rows,
        wanted: usize,
        mut emit: impl FnMut(usize, &mut [&mut [u8]]),
    ) -> Result<(), ImageError> {
        let &Filters { ref rows, ref columns, is_across_first, .. } = filters;
        let (width, count, given) = (columns.source.len(), columns.spans.len(), source.channels());
        let (channels, is_weighted) =
            (if wanted == 3 { given } else { wanted }, given == 4 && filters.blends());
        let [source_pitch, resized_pitch] = [width + columns.taps, count]
            .map(|length| (length + SLACK).next_multiple_of(CACHE_LINE));
        // Those of the rows that are combined.
        let (pitch, length) =
            if is_across_first { (resized_pitch, count) } else { (source_pitch, width) };
        let held = given.max(channels);
        let ring = aligned(&mut self.ring, rows.taps * held * pitch)?;
        let lines = aligned(&mut self.lines, held * pitch.max(source_pitch))?;
        let resized = aligned(&mut self.resized, 4 * resized_pitch)?;
        if !columns.is_identity {
            kernels.prepare(columns, &mut self.across);
        }
        let place = |row: usize| row % rows.taps * held * pitch;
        let mut read = 0;
        for (y, &(first, taps)) in rows.spans.iter().enumerate() {
            while read < first + taps {
                let own = &mut ring[place(read)..][..held * pitch];
                let planes =
                    if is_across_first { &mut lines[..held * source_pitch] } else { &mut *own };
                source.read_row(planes, source_pitch)?;
                match (given, channels) {
                    (3, 1) => to_grey(planes, source_pitch),
                    (1 | 3, 4) => to_opaque(planes, source_pitch, given),
                    _ if is_weighted => premultiply(planes, source_pitch),
                    _ => {}
                }
                if is_across_first {
                    let outputs = own.chunks_exact_mut(pitch).take(channels);
                    for (line, out) in lines.chunks_exact(source_pitch).zip(outputs) {
                        kernels.across(columns, &self.across, line, out);
                    }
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
                    kernels.down(plane, &self.starts, rows.weights_of(y), length, line);
                }
                combined = lines;
            }
            let outputs = resized.chunks_exact_mut(resized_pitch).take(channels);
            for (line, out) in combined.chunks_exact(pitch).zip(outputs) {
                if columns.is_identity || is_across_first {
                    out[..count].copy_from_slice(&line[..count]);
                } else {
                    kernels.across(columns, &self.across, line, out);
                }
            }
            if is_weighted {
                unpremultiply(resized, resized_pitch);
            }
            let mut outputs = resized.chunks_exact_mut(resized_pitch);
            let mut planes: [_; 4] =
                std::array::from_fn(|_| &mut outputs.next().expect("four")[..count]);
            emit(y, &mut planes[..channels]);
        }
        Ok(())
    }
}

/// Pillow's RGB to L, into the first plane.
#[inline(always)]
fn to_grey(planes: &mut [u8], pitch: usize) {
    let ((red, rest), [of_red, of_green, of_blue]) = (planes.split_at_mut(pitch), GREY_WEIGHTS);
    for (r, (&g, &b)) in red.iter_mut().zip(rest.iter().zip(&rest[pitch..])) {
        *r = ((u32::from(*r) * of_red + u32::from(g) * of_green + u32::from(b) * of_blue + 0x8000)
            >> 16) as u8;
    }
}

/// Makes RGBA of the `given` planes.
#[inline(always)]
fn to_opaque(planes: &mut [u8], pitch: usize, given: usize) {
    (given..3).for_each(|channel| planes.copy_within(..pitch, channel * pitch));
    planes[3 * pitch..].fill(255);
}

#[inline(always)]
fn premultiply(planes: &mut [u8], pitch: usize) {
    let (colours, alpha) = planes.split_at_mut(3 * pitch);
    for plane in colours.chunks_exact_mut(pitch) {
        for (level, &alpha) in plane.iter_mut().zip(&*alpha) {
            *level = by_255(u16::from(*level) * u16::from(alpha));
        }
    }
}

/// Rounds down, as Pillow does.
#[inline(always)]
fn unpremultiply(planes: &mut [u8], pitch: usize) {
    let (colours, alpha) = planes.split_at_mut(3 * pitch);
    for plane in colours.chunks_exact_mut(pitch) {
        for (level, &alpha) in plane.iter_mut().zip(&*alpha).filter(|(_, alpha)| **alpha > 0) {
            *level = (255.0 * f32::from(*level) / f32::from(alpha)) as u8;
        }
    }
}

/// `length` bytes of `buffer` that begin a cache line, so that no vector straddles two.
fn aligned(buffer: &mut Vec<u8>, length: usize) -> Result<&mut [u8], ImageError> {
    let bytes = room(buffer, length + CACHE_LINE)?;
    let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    Ok(&mut bytes[start..][..length])
}
