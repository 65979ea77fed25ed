//! Encoded bytes to a slot of a batch: decode a region, resize, flip, augment, normalize.

mod arrange;
mod augment;
mod canvas;
mod codec;
mod deep;
mod encode;
mod exif;
mod filter;
mod following;
mod geometry;
mod kernels;
mod labels;
mod output;
mod own_jpeg;
mod pixels;
mod raw;
mod render;
mod resample;
mod resize;
mod sharing;
mod source;
mod transform;
mod whole;

pub use augment::{Affine, AugmentOptions};
pub use codec::turbo::{
    HAS_SIMD as TURBO_HAS_SIMD, VERSION as TURBO_VERSION, optimize as optimize_jpeg,
};
pub use codec::{fallback, is_turned};
pub use encode::Encoder;
pub use exif::UPRIGHT_MARK;
pub use filter::Interpolation;
pub use geometry::{Crop, Placement, Rect, Size};
pub use kernels::name as resize_kernels;
pub use labels::Labels;
pub use own_jpeg::name as jpeg_kernels;
pub use pixels::{Depth, PixelFormat};
pub use raw::{RawSide, pixels_in};
pub use render::{CachedCrop, OwnArray, Rendered, Request, Scratch};
pub use source::size_of_image;
pub use transform::{CropFunction, Frame, ImageOptions, Transform};

use crate::limits::Exceeded;
use crate::runtime::memory::{OutOfMemory, zeroed};

const CACHE_LINE: usize = 64;
/// A thread frees working memory that one image has made larger than this.
const MAX_KEPT_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the image is empty (0 bytes)")]
    Empty,
    #[error("not an image of a known format{}", .0.map_or(String::new(), |what| format!(" but {what}")))]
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
    /// It does not fit the image that it follows.
    #[error("{0}")]
    Mismatch(String),
    #[error("{0}; Image(lenient=True) loads what there is of it")]
    Salvageable(Box<ImageError>),
    /// The caller's function failed, which is no fault of the data.
    #[error(transparent)]
    Caller(crate::Error),
}

impl ImageError {
    /// For a field that has no `lenient`.
    fn without_advice(self) -> ImageError {
        if let ImageError::Salvageable(error) = self { *error } else { self }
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

/// What was done since this was last taken.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub resize: std::time::Duration,
    pub augment: std::time::Duration,
    /// In the caller's function, and waiting for it.
    pub python: std::time::Duration,
    pub own_jpegs: u64,
    pub turbo_jpegs: u64,
    /// Those of our own that `optimize_jpeg` would make faster to decode.
    pub unoptimized_jpegs: u64,
    pub lenient_images: u64,
}
