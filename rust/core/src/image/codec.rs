//! Chooses the codec by content.

use super::{ImageError, Pixels, Rect, Size, png, turbo, webp};
use crate::format::signature::Signature;
use crate::limits;

/// An image whose header has been read.
pub enum Encoded<'a> {
    Jpeg(turbo::Jpeg<'a>),
    Png(Box<png::Png<'a>>),
    WebP(Box<webp::WebP<'a>>),
}

impl<'a> Encoded<'a> {
    pub fn open(data: &'a [u8]) -> Result<Self, ImageError> {
        let encoded = match Signature::of(data) {
            _ if data.is_empty() => return Err(ImageError::Empty),
            Some(Signature::Jpeg) => Encoded::Jpeg(turbo::Jpeg::open(data)?),
            Some(Signature::Png) => Encoded::Png(Box::new(png::Png::open(data)?)),
            Some(Signature::Webp) => Encoded::WebP(Box::new(webp::WebP::open(data)?)),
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
    Some(match Signature::of(data) {
        Some(Signature::Gif) => "a GIF",
        Some(Signature::Bmp) => "a BMP",
        Some(Signature::Tiff) => "a TIFF",
        Some(Signature::IsoMedia) => "AVIF, HEIC or a video",
        Some(Signature::Npy) => "a .npy array; use Array",
        Some(Signature::Json) => "JSON; use Json",
        Some(Signature::Html | Signature::Xml) => "HTML or XML",
        _ if data[0].is_ascii_digit() && data.len() < 24 => "a number; use Int or Float",
        _ => return None,
    })
}
