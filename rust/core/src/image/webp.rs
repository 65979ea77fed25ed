//! WebP, through the `image-webp` crate. Alpha is dropped, and an animation gives its first frame.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::narrow;
use super::{ImageError, Pixels, Size, room};
use crate::limits;
use crate::runtime::memory::ensure_room;

pub struct WebP<'a>(WebPDecoder<Cursor<&'a [u8]>>);

impl<'a> WebP<'a> {
    pub fn open(data: &'a [u8]) -> Result<Self, ImageError> {
        // The lossy decoder makes up what is missing at the end.
        let declared = data[4..].first_chunk().map_or(0, |&size| u32::from_le_bytes(size));
        if (data.len() as u64) < u64::from(declared) + 8 {
            return Err(ImageError::Cut("WebP"));
        }
        let mut decoder = WebPDecoder::new(Cursor::new(data)).map_err(fault)?;
        decoder.set_memory_limit(
            usize::try_from(limits::PIXELS.get().saturating_mul(4)).unwrap_or(usize::MAX),
        );
        Ok(WebP(decoder))
    }

    pub fn size(&self) -> Size {
        let (width, height) = self.0.dimensions();
        Size { height: height as usize, width: width as usize }
    }

    pub fn decode(mut self, buffer: &mut Vec<u8>) -> Result<Pixels<'_>, ImageError> {
        let (size, alpha) = (self.size(), self.0.has_alpha());
        // The decoder has planes of its own.
        ensure_room(size.area().saturating_mul(12))?;
        let data = room(buffer, size.area() * if alpha { 4 } else { 3 })?;
        self.0.read_image(data).map_err(fault)?;
        let data = if alpha { narrow(data, |[r, g, b, _]| [r, g, b]) } else { data };
        Ok(Pixels { rect: size.rect(), channels: 3, data })
    }
}

fn fault(error: DecodingError) -> ImageError {
    match error {
        DecodingError::IoError(_) => ImageError::Cut("WebP"),
        error => ImageError::Corrupt("WebP", error.to_string()),
    }
}
