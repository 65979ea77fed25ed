//! Chooses the codec by content.

use super::{ImageError, Pixels, Rect, Size, png, turbo, webp};
use crate::limits;

/// An image whose header has been read.
pub enum Encoded<'a> {
    Jpeg(turbo::Jpeg<'a>),
    Png(Box<png::Png<'a>>),
    WebP(Box<webp::WebP<'a>>),
}

impl<'a> Encoded<'a> {
    pub fn open(data: &'a [u8]) -> Result<Self, ImageError> {
        let encoded = match data {
            [] => return Err(ImageError::Empty),
            [0xff, 0xd8, ..] => Encoded::Jpeg(turbo::Jpeg::open(data)?),
            [0x89, b'P', b'N', b'G', ..] => Encoded::Png(Box::new(png::Png::open(data)?)),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
                Encoded::WebP(Box::new(webp::WebP::open(data)?))
            }
            _ => return Err(ImageError::Unknown(other_format(data))),
        };
        check_size(encoded.size())?;
        Ok(encoded)
    }

    pub fn size(&self) -> Size {
        match self {
            Encoded::Jpeg(jpeg) => jpeg.size,
            Encoded::Png(png) => png.size(),
            Encoded::WebP(webp) => webp.size(),
        }
    }

    /// Decodes `region` at least.
    pub fn decode(self, region: Rect, buffer: &mut Vec<u8>) -> Result<Pixels<'_>, ImageError> {
        match self {
            Encoded::Jpeg(jpeg) => jpeg.decode(region, buffer),
            Encoded::Png(png) => png.decode(buffer),
            Encoded::WebP(webp) => webp.decode(buffer),
        }
    }
}

pub fn check_size(size: Size) -> Result<Size, ImageError> {
    match size.height as u64 * size.width as u64 {
        0 => Err(ImageError::Corrupt("image", "it has no pixels".into())),
        pixels => limits::PIXELS
            .check(pixels)
            .map(|()| size)
            .map_err(|exceeded| ImageError::TooLarge(size, exceeded)),
    }
}

fn other_format(data: &[u8]) -> Option<&'static str> {
    Some(match data {
        [b'G', b'I', b'F', b'8', ..] => "a GIF",
        [b'B', b'M', ..] => "a BMP",
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "a TIFF",
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => "AVIF, HEIC or a video",
        [0x93, b'N', b'U', b'M', ..] => "a .npy array; use Array",
        [b'{' | b'[', ..] => "JSON; use Json",
        [b'0'..=b'9', ..] if data.len() < 24 => "a number; use Int or Float",
        [b'<', ..] => "HTML or XML",
        _ => return None,
    })
}

/// Turns each pixel of `FROM` bytes into one of `TO` bytes, in place.
pub fn narrow<const FROM: usize, const TO: usize>(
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
