//! A whole decoded image, from which several crops are taken, or which had to be turned upright.

use super::exif::Orientation;
use super::kernels::SLACK;
use super::{ImageError, Rect, Rows, Size, room};

#[derive(Default)]
pub struct Whole {
    pub size: Size,
    channels: usize,
    /// Each row as its planes in turn.
    levels: Vec<u8>,
}

impl Whole {
    pub fn memory(&self) -> usize {
        self.levels.len()
    }

    pub fn fill(&mut self, size: Size, rows: &mut impl Rows) -> Result<(), ImageError> {
        let pitch = self.reshape(size, rows.channels())?;
        let mut planes = self.levels.chunks_exact_mut(self.channels * pitch).take(size.height);
        planes.try_for_each(|planes| rows.read_row(planes, pitch))
    }

    pub fn turned(&self, orientation: Orientation) -> Result<Whole, ImageError> {
        let Orientation { transposes, mirrors_rows, mirrors_columns } = orientation;
        let Size { height, width } = self.size;
        let size = if transposes { Size { height: width, width: height } } else { self.size };
        let mut upright = Whole::default();
        let pitch = upright.reshape(size, self.channels)?;
        let down = self.channels * self.pitch();
        let (row_step, column_step) = if transposes { (1, down) } else { (down, 1) };
        // In strips, so that a transposition reads each cache line once.
        const STRIP: usize = 64;
        for first in (0..size.width).step_by(STRIP) {
            for (line, out) in upright.levels.chunks_exact_mut(pitch).enumerate() {
                let (y, channel) = (line / self.channels, line % self.channels);
                let y = if mirrors_rows { size.height - 1 - y } else { y };
                let source = &self.levels[channel * self.pitch() + y * row_step..];
                for (x, out) in (first..size.width.min(first + STRIP)).zip(&mut out[first..]) {
                    *out =
                        source[column_step * if mirrors_columns { size.width - 1 - x } else { x }];
                }
            }
        }
        Ok(upright)
    }

    pub fn rows(&self, region: Rect) -> WholeRows<'_> {
        let at = region.top * self.channels * self.pitch() + region.left;
        WholeRows { whole: self, at, width: region.width }
    }

    fn pitch(&self) -> usize {
        self.size.width + SLACK
    }

    /// Gives the pitch.
    fn reshape(&mut self, size: Size, channels: usize) -> Result<usize, ImageError> {
        (self.size, self.channels) = (size, channels);
        let pitch = self.pitch();
        room(&mut self.levels, size.height * channels * pitch)?;
        Ok(pitch)
    }
}

pub struct WholeRows<'a> {
    whole: &'a Whole,
    at: usize,
    width: usize,
}

impl Rows for WholeRows<'_> {
    fn channels(&self) -> usize {
        self.whole.channels
    }

    #[inline(always)]
    fn read_row(&mut self, planes: &mut [u8], pitch: usize) -> Result<(), ImageError> {
        for plane in planes.chunks_mut(pitch).take(self.whole.channels) {
            plane[..self.width].copy_from_slice(&self.whole.levels[self.at..][..self.width]);
            self.at += self.whole.pitch();
        }
        Ok(())
    }
}
