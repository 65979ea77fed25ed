//! Encoded bytes to a slot of a batch: decode a region, resize, flip, augment, normalize.

mod augment;
mod baseline;
mod canvas;
mod codec;
mod encode;
mod exif;
mod filter;
mod geometry;
mod kernels;
mod labels;
mod output;
mod png;
mod render;
mod resample;
mod resize;
mod sharing;
mod transform;
mod turbo;
mod webp;
mod whole;

pub use augment::AugmentOptions;
pub use baseline::name as jpeg_kernels;
pub use encode::Encoder;
pub use filter::Interpolation;
pub use geometry::{Crop, Placement, Rect, Size};
pub use kernels::name as resize_kernels;
pub use labels::Labels;
pub use render::{CachedCrop, OwnArray, Rendered, Request, Scratch};
pub use transform::{CropFunction, Frame, ImageOptions, Transform};
pub use turbo::{HAS_SIMD as TURBO_HAS_SIMD, VERSION as TURBO_VERSION};

use crate::limits::Exceeded;
use crate::runtime::memory::{OutOfMemory, zeroed};

const CACHE_LINE: usize = 64;
/// A thread frees working memory that one image has made larger than this.
const MAX_KEPT_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the image is empty (0 bytes)")]
    Empty,
    #[error("not a JPEG, PNG or WebP image{}", .0.map_or(String::new(), |what| format!(" but {what}")))]
    Unknown(Option<&'static str>),
    #[error("the {0} is truncated")]
    Cut(&'static str),
    #[error("the image has {} x {} pixels, which {}", .0.width, .0.height, .1)]
    TooLarge(Size, Exceeded),
    #[error("the JPEG's number of scans {0}")]
    TooManyScans(Exceeded),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[error("the {0} cannot be decoded: {1}")]
    Corrupt(&'static str, String),
    /// The caller's function failed, which is no fault of the data.
    #[error(transparent)]
    Caller(crate::Error),
}

/// Interleaved 8-bit pixels, grey or RGB, that cover `rect` of an image.
pub struct Pixels<'a> {
    pub rect: Rect,
    pub channels: usize,
    pub data: &'a [u8],
}

/// The rows of a region of an image, from the top.
pub trait Rows {
    /// 1 for grey, 3 for RGB.
    fn channels(&self) -> usize;

    /// Writes the next row's planes `pitch` bytes apart, perhaps into their slack too.
    fn read_row(&mut self, planes: &mut [u8], pitch: usize) -> Result<(), ImageError>;
}

impl Pixels<'_> {
    /// `region` must lie within `rect`.
    fn rows(&self, region: Rect) -> PixelRows<'_> {
        let first = (region.top - self.rect.top) * self.rect.width + region.left - self.rect.left;
        PixelRows { pixels: self, at: first * self.channels, width: region.width }
    }
}

struct PixelRows<'a> {
    pixels: &'a Pixels<'a>,
    at: usize,
    width: usize,
}

impl Rows for PixelRows<'_> {
    fn channels(&self) -> usize {
        self.pixels.channels
    }

    #[inline(always)]
    fn read_row(&mut self, planes: &mut [u8], pitch: usize) -> Result<(), ImageError> {
        let Pixels { rect, channels, data } = self.pixels;
        let row = &data[self.at..][..self.width * channels];
        self.at += rect.width * channels;
        if *channels == 1 {
            planes[..self.width].copy_from_slice(row);
            return Ok(());
        }
        let (red, rest) = planes.split_at_mut(pitch);
        let (green, blue) = rest.split_at_mut(pitch);
        for (((r, g), b), pixel) in red.iter_mut().zip(green).zip(blue).zip(row.as_chunks::<3>().0)
        {
            [*r, *g, *b] = *pixel;
        }
        Ok(())
    }
}

/// The first `length` bytes of `buffer`, which only grows. They hold whatever was there.
fn room(buffer: &mut Vec<u8>, length: usize) -> Result<&mut [u8], OutOfMemory> {
    if buffer.len() < length {
        // Growing in place would copy, and hold both for a while.
        *buffer = Vec::new();
        *buffer = zeroed(length)?;
    }
    Ok(&mut buffer[..length])
}

/// Turns each pixel of `FROM` bytes into one of `TO` bytes, in place.
fn narrow<const FROM: usize, const TO: usize>(
    data: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) -> &mut [u8] {
    let count = data.len() / FROM;
    for n in 0..count {
        let pixel = convert(data.as_chunks().0[n]);
        data.as_chunks_mut().0[n] = pixel;
    }
    &mut data[..count * TO]
}

/// What was done since this was last taken.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub resize: std::time::Duration,
    pub augment: std::time::Duration,
    /// In the caller's function, and waiting for it.
    pub python: std::time::Duration,
    pub own_jpegs: u64,
    pub turbo_jpegs: u64,
}
