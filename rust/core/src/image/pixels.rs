//! Decoded pixels, and their rows as planes.

use super::geometry::Colour;
use super::{ImageError, Rect};

/// How a sample is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Byte,
    /// 16 bits.
    BigEndian,
    LittleEndian,
}

/// What becomes of an image's alpha.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alpha {
    Drop,
    Keep,
    /// Composited over this colour.
    Over(Colour),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PixelFormat {
    /// 1 to 4: grey, grey and alpha, RGB, or RGBA.
    pub channels: usize,
    pub depth: Depth,
}

impl PixelFormat {
    pub fn bytes(self) -> usize {
        if self.depth == Depth::Byte { self.channels } else { 2 * self.channels }
    }

    pub fn has_alpha(self) -> bool {
        self.channels.is_multiple_of(2)
    }

    /// The red, green, blue and alpha of one pixel, from 0 to 65535.
    #[inline(always)]
    pub fn rgba(self, pixel: &[u8]) -> [u16; 4] {
        let sample = |n: usize| match self.depth {
            Depth::Byte => 257 * u16::from(pixel[n]),
            Depth::BigEndian => u16::from_be_bytes([pixel[2 * n], pixel[2 * n + 1]]),
            Depth::LittleEndian => u16::from_le_bytes([pixel[2 * n], pixel[2 * n + 1]]),
        };
        let [red, green, blue] =
            if self.channels < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
        [red, green, blue, if self.has_alpha() { sample(self.channels - 1) } else { u16::MAX }]
    }
}

/// Interleaved pixels that cover `rect` of an image.
pub struct Pixels<'a> {
    pub rect: Rect,
    pub format: PixelFormat,
    pub data: &'a [u8],
}

/// The rows of a region of an image, from the top, with 8 bits to a sample.
pub trait Rows {
    /// 1 for grey, 3 for RGB, 4 for RGBA.
    fn channels(&self) -> usize;

    /// Writes the next row's planes `pitch` bytes apart, perhaps into their slack too.
    fn read_row(&mut self, planes: &mut [u8], pitch: usize) -> Result<(), ImageError>;
}

impl Pixels<'_> {
    /// Row `y` of `region`, which must lie within `rect`.
    pub fn row(&self, region: Rect, y: usize) -> &[u8] {
        let first =
            (region.top + y - self.rect.top) * self.rect.width + region.left - self.rect.left;
        &self.data[first * self.format.bytes()..][..region.width * self.format.bytes()]
    }

    /// 16-bit samples give their high byte.
    pub fn rows(&self, region: Rect, alpha: Alpha) -> PixelRows<'_> {
        let alpha = if self.format.has_alpha() { alpha } else { Alpha::Drop };
        PixelRows { pixels: self, region, alpha, next: 0 }
    }
}

pub struct PixelRows<'a> {
    pixels: &'a Pixels<'a>,
    region: Rect,
    alpha: Alpha,
    next: usize,
}

impl Rows for PixelRows<'_> {
    fn channels(&self) -> usize {
        match self.alpha {
            Alpha::Drop if self.pixels.format.channels < 3 => 1,
            Alpha::Keep => 4,
            _ => 3,
        }
    }

    #[inline(always)]
    fn read_row(&mut self, planes: &mut [u8], pitch: usize) -> Result<(), ImageError> {
        let (row, format) = (self.pixels.row(self.region, self.next), self.pixels.format);
        self.next += 1;
        match (format.depth, format.channels, self.alpha) {
            (Depth::Byte, 1, _) => planes[..row.len()].copy_from_slice(row),
            (Depth::Byte, 3, _) => split(row, planes, pitch, |rgb: [u8; 3]| rgb),
            (Depth::Byte, 4, Alpha::Drop) => split(row, planes, pitch, |[r, g, b, _]| [r, g, b]),
            (Depth::Byte, 4, Alpha::Over(colour)) => {
                split(row, planes, pitch, |rgba| over(rgba, colour))
            }
            _ => {
                for (x, pixel) in row.chunks_exact(format.bytes()).enumerate() {
                    let mut rgba = format.rgba(pixel).map(|sample| (sample >> 8) as u8);
                    if let Alpha::Over(colour) = self.alpha {
                        [rgba[0], rgba[1], rgba[2]] = over(rgba, colour);
                    }
                    (0..self.channels())
                        .for_each(|channel| planes[channel * pitch + x] = rgba[channel]);
                }
            }
        }
        Ok(())
    }
}

/// Writes what `rgb` makes of each pixel to three planes.
#[inline(always)]
fn split<const N: usize>(
    row: &[u8],
    planes: &mut [u8],
    pitch: usize,
    rgb: impl Fn([u8; N]) -> [u8; 3],
) {
    let (red, rest) = planes.split_at_mut(pitch);
    let (green, blue) = rest.split_at_mut(pitch);
    for (((r, g), b), &pixel) in red.iter_mut().zip(green).zip(blue).zip(row.as_chunks().0) {
        [*r, *g, *b] = rgb(pixel);
    }
}

#[inline(always)]
fn over(rgba: [u8; 4], background: Colour) -> Colour {
    let alpha = u16::from(rgba[3]);
    std::array::from_fn(|n| {
        by_255(u16::from(rgba[n]) * alpha + u16::from(background[n]) * (255 - alpha))
    })
}

/// A product of two levels as a level, rounded.
#[inline(always)]
pub fn by_255(product: u16) -> u8 {
    let sum = product + 128;
    ((sum + (sum >> 8)) >> 8) as u8
}
