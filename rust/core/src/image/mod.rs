//! Encoded bytes to a slot of a batch: decode a region, resize, flip, normalize.

mod codec;
mod geometry;
mod output;
mod png;
mod resize;
mod transform;
mod turbo;
mod webp;

pub use geometry::{Crop, Rect, Size};
pub use resize::Interpolation;
pub use transform::{Options, Scratch, Times, Transform};
pub use turbo::{HAS_SIMD as TURBO_HAS_SIMD, VERSION as TURBO_VERSION};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the image is empty (0 bytes)")]
    Empty,
    #[error("not a JPEG, PNG or WebP image{}", .0.map_or(String::new(), |what| format!(" but {what}")))]
    Unknown(Option<&'static str>),
    #[error("the {0} is cut short")]
    Cut(&'static str),
    #[error("the image has {} x {} pixels, which exceeds the limit of {limit}", size.width, size.height)]
    TooLarge { size: Size, limit: u64 },
    #[error("the {0} cannot be decoded: {1}")]
    Damaged(&'static str, String),
}

/// Interleaved 8-bit pixels, grey or RGB, that cover `rect` of an image.
pub struct Pixels<'a> {
    pub rect: Rect,
    pub channels: usize,
    pub data: &'a mut [u8],
}

/// The first `length` bytes of `buffer`, which only grows. They hold whatever was there.
fn room(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        // Fresh zero pages cost nothing until they are touched; growing in place would copy.
        *buffer = vec![0; length];
    }
    &mut buffer[..length]
}
