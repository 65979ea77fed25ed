//! A crop as 8-bit planes: what augmentations work on, and what the memory cache keeps.

use super::Size;
use crate::runtime::memory::{OutOfMemory, zeroed};

#[derive(Clone, Default)]
pub struct Canvas {
    pub size: Size,
    /// One plane after another: grey, or red, green, blue and perhaps alpha.
    pub levels: Vec<u8>,
}

impl Canvas {
    /// The levels are whatever was there.
    pub fn reshape(&mut self, size: Size, channels: usize) -> Result<(), OutOfMemory> {
        let length = size.area() * channels;
        if self.levels.capacity() < length {
            self.levels = zeroed(length)?;
        }
        self.levels.resize(length, 0);
        self.size = size;
        Ok(())
    }

    pub fn copy_from(&mut self, other: &Canvas) -> Result<(), OutOfMemory> {
        self.reshape(other.size, other.channels())?;
        self.levels.copy_from_slice(&other.levels);
        Ok(())
    }

    pub fn channels(&self) -> usize {
        self.levels.len() / self.size.area()
    }

    pub fn planes(&self) -> std::slice::ChunksExact<'_, u8> {
        self.levels.chunks_exact(self.size.area())
    }

    pub fn planes_mut(&mut self) -> std::slice::ChunksExactMut<'_, u8> {
        self.levels.chunks_exact_mut(self.size.area())
    }

    /// `None` if it is grey.
    #[inline(always)]
    pub fn colours(&mut self) -> Option<impl Iterator<Item = [&mut u8; 3]>> {
        let mut planes = self.planes_mut();
        let (red, green, blue) = (planes.next()?, planes.next()?, planes.next()?);
        Some(red.iter_mut().zip(green).zip(blue).map(|((r, g), b)| [r, g, b]))
    }

    #[inline(always)]
    pub fn mirror(&mut self) {
        for row in self.levels.chunks_exact_mut(self.size.width) {
            row.reverse();
        }
    }

    pub fn turn_over(&mut self) {
        let Size { height, width } = self.size;
        for plane in self.planes_mut() {
            let (top, bottom) = plane.split_at_mut(height / 2 * width);
            let pairs = top.chunks_exact_mut(width).zip(bottom.rchunks_exact_mut(width));
            pairs.for_each(|(upper, lower)| upper.swap_with_slice(lower));
        }
    }

    /// Has `change` work on the pixels with their channels interleaved.
    pub fn interleaved<E: From<OutOfMemory>>(
        &mut self,
        change: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let (channels, mut pixels) = (self.channels(), zeroed(self.levels.len())?);
        for (channel, plane) in self.planes().enumerate() {
            for (pixel, &level) in pixels.chunks_exact_mut(channels).zip(plane) {
                pixel[channel] = level;
            }
        }
        let pixels = change(pixels)?;
        for (channel, plane) in self.planes_mut().enumerate() {
            for (pixel, level) in pixels.chunks_exact(channels).zip(plane) {
                *level = pixel[channel];
            }
        }
        Ok(())
    }
}
