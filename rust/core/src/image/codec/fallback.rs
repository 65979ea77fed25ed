//! The caller's decoder, for AVIF, JPEG XL and the variants that no codec here takes.

use std::sync::OnceLock;

use super::Codec;
use crate::format::signature::Signature;
use crate::image::exif::Orientation;
use crate::image::pixels::PixelFormat;
use crate::image::{ImageError, Rect, Size};

pub struct Described {
    pub size: Size,
    pub format: PixelFormat,
    /// Whether `format` has 8 bits and the file has more.
    pub loses_depth: bool,
    /// As EXIF numbers it.
    pub orientation: usize,
    /// Empty unless they were asked for.
    pub pixels: Vec<u8>,
}

/// It takes an image, the name of its format, and whether to decode its pixels. The inner error says
/// what is wrong with the image.
pub type Fallback = fn(&[u8], &str, bool) -> crate::Result<Result<Described, String>>;

pub static FALLBACK: OnceLock<Fallback> = OnceLock::new();

pub struct Foreign<'a> {
    data: &'a [u8],
    kind: Signature,
    header: Described,
}

impl<'a> Foreign<'a> {
    pub fn open(data: &'a [u8], kind: Signature) -> Result<Self, ImageError> {
        Ok(Foreign { data, kind, header: ask(data, kind, false)? })
    }
}

fn ask(data: &[u8], kind: Signature, decodes: bool) -> Result<Described, ImageError> {
    let name = match kind {
        Signature::Avif => "AVIF",
        Signature::Heif => "HEIF",
        Signature::Jxl => "JXL",
        Signature::Jpeg2000 => "JPEG2000",
        Signature::Bmp => "BMP",
        Signature::Pnm => "PPM",
        _ => "TIFF",
    };
    let fallback = FALLBACK.get().ok_or(ImageError::Unknown(Some(name)))?;
    fallback(data, name, decodes)
        .map_err(ImageError::Caller)?
        .map_err(|cause| ImageError::Corrupt(name, cause))
}

impl Codec for Foreign<'_> {
    fn size(&self) -> Size {
        self.header.size
    }

    fn format(&self) -> PixelFormat {
        self.header.format
    }

    fn has_stored_values(&self) -> bool {
        false
    }

    fn loses_depth(&self) -> bool {
        self.header.loses_depth
    }

    fn orientation(&self) -> Option<Orientation> {
        Some(Orientation::numbered(self.header.orientation))
    }

    /// Its own image, a converted one, and two copies of their bytes.
    fn bytes_per_pixel(&self) -> usize {
        8 + 2 * self.format().bytes()
    }

    fn decode(self: Box<Self>, _: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError> {
        let Described { size, format, pixels, .. } = ask(self.data, self.kind, true)?;
        if (size, format, pixels.len())
            != (self.size(), self.format(), size.area() * format.bytes())
        {
            return Err(ImageError::Corrupt("image", "its pixels do not match its header".into()));
        }
        *buffer = pixels;
        Ok(size.rect())
    }
}
