//! Where decoded frames go: a row for each channel, or one for their mean.

use std::ops::Range;

use super::{AudioError, Result};
use crate::limits::DECOMPRESSED_BYTES;
use crate::runtime::cpu::vectorized;
use crate::runtime::memory::OutOfMemory;

/// Frames before the clip's start and after its end are silent.
pub struct Planes {
    samples: Vec<f32>,
    /// The number of the first frame, and how many each row has.
    start: i64,
    width: usize,
    /// Those of them that the clip has.
    pub(super) wanted: Range<i64>,
    /// The clip's, and whether each has its own row.
    channels: usize,
    is_apart: bool,
}

impl Planes {
    pub(super) fn new(
        range: Range<i64>,
        length: u64,
        channels: usize,
        rows: usize,
    ) -> Result<Planes> {
        if rows != channels && rows != 1 && channels != 1 {
            return Err(AudioError::Refused(format!(
                "its {channels} channels cannot become {rows}; channels=1 gives their mean"
            )));
        }
        let (width, is_apart) = ((range.end - range.start) as usize, rows == channels);
        let samples = silence(width, if is_apart { rows } else { 1 })?;
        let wanted = range.start.max(0)..range.end.min(length as i64);
        Ok(Planes { samples, start: range.start, width, wanted, channels, is_apart })
    }

    /// Without end, so that one channel fills any number of rows.
    pub(super) fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.samples.chunks_exact(self.width.max(1)).cycle()
    }

    /// Takes what is wanted of one channel's `samples`, which begin with frame `first`. Each frame's
    /// channels come in order, and once.
    #[inline]
    pub(super) fn put<T>(
        &mut self,
        channel: usize,
        first: i64,
        samples: &[T],
        float: impl Fn(&T) -> f32,
    ) {
        let from = first.max(self.wanted.start);
        let samples = samples.get((from - first) as usize..).unwrap_or_default();
        self.put_each(channel, from, samples.iter().map(float))
    }

    /// Likewise, where `first` is not before what is wanted.
    #[inline]
    pub(super) fn put_each(
        &mut self,
        channel: usize,
        first: i64,
        samples: impl Iterator<Item = f32>,
    ) {
        if first >= self.wanted.end {
            return;
        }
        let row = &mut self.samples[if self.is_apart { channel * self.width } else { 0 }..];
        let row = &mut row[(first - self.start) as usize..(self.wanted.end - self.start) as usize];
        let (pairs, count) = (row.iter_mut().zip(samples), self.channels as f32);
        let (is_first, is_last) = (self.is_apart || channel == 0, channel + 1 == self.channels);
        vectorized(
            #[inline(always)]
            || match (is_first, is_last) {
                (true, _) => pairs.for_each(|(out, sample)| *out = sample),
                (_, true) => pairs.for_each(|(out, sample)| *out = (*out + sample) / count),
                _ => pairs.for_each(|(out, sample)| *out += sample),
            },
        )
    }
}

pub fn silence(frames: usize, rows: usize) -> Result<Vec<f32>> {
    let bytes = frames.saturating_mul(rows).saturating_mul(size_of::<f32>());
    let too_long = |why| AudioError::Refused(format!("decoded, its size of {bytes} bytes {why}"));
    DECOMPRESSED_BYTES.check(bytes as u64).map_err(too_long)?;
    Ok(bytemuck::allocation::try_zeroed_vec(frames * rows)
        .map_err(|()| OutOfMemory(Some(bytes)))?)
}
