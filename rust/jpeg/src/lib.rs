//! Decodes a region of an 8-bit Huffman JPEG into planar rows, bit for bit as libjpeg-turbo's
//! accurate decoder would.
//!
//! It takes grey, 4:4:4, 4:2:2 and 4:2:0, progressive or in one interleaved scan. For anything else, and
//! at the first sign of corruption, it gives [`Unsupported`], and the caller asks a general decoder, which
//! has the last word on what is an error. docs/internals/jpeg.md explains the method.

mod bits;
mod blocks;
mod decoder;
mod header;
mod huffman;
mod kernels;
mod progressive;
mod scan;
mod strips;
mod tables;
mod unstuff;

pub use decoder::{Decoder, Region, Rows, Shrink};
pub use header::Header;
pub use kernels::{Cpu, SLACK};

/// This decoder does not take the image. Any rows that it has given are void.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported;

pub type Result<T> = std::result::Result<T, Unsupported>;

fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(Unsupported) }
}
