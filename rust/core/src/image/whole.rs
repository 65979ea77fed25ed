//! A whole decoded image, from which several crops are taken.

use super::kernels::SLACK;
use super::pixels::Rows;
use super::{ImageError, Rect, Size, room};

#[derive(Default)]
pub struct Whole {
    size: Size,
    channels: usize,
    /// Each row as its planes in turn.
    levels: Vec<u8>,
}

impl Whole {
    pub fn memory(&self) -> usize {
        self.levels.len()
    }

    pub fn fill(&mut self, size: Size, rows: &mut impl Rows) -> Result<(), ImageError> {
        (self.size, self.channels) = (size, rows.channels());
        let pitch = self.pitch();
        room(&mut self.levels, size.height * self.channels * pitch)?;
        let mut planes = self.levels.chunks_exact_mut(self.channels * pitch).take(size.height);
        planes.try_for_each(|planes| rows.read_row(planes, pitch))
    }

    pub fn rows(&self, region: Rect) -> WholeRows<'_> {
        let at = region.top * self.channels * self.pitch() + region.left;
        WholeRows { whole: self, at, width: region.width }
    }

    fn pitch(&self) -> usize {
        self.size.width + SLACK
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
