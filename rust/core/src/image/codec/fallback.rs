//! The caller's decoder, for AVIF, JPEG XL and the variants that no codec here takes.

use std::sync::OnceLock;

use super::{Codec, check_size};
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

/// What is asked of the fallback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Header,
    Pixels,
    /// Whatever pixels there are, even of a corrupt image.
    Remains,
}

/// It takes an image and the name of its format. The inner error says what is wrong with the image.
pub type Fallback = fn(&[u8], &str, Wanted) -> crate::Result<Result<Described, String>>;

pub static FALLBACK: OnceLock<Fallback> = OnceLock::new();

pub struct Foreign<'a> {
    data: &'a [u8],
    kind: Signature,
    header: Described,
}

impl<'a> Foreign<'a> {
    pub fn open(data: &'a [u8], kind: Signature) -> Result<Self, ImageError> {
        Ok(Foreign { data, kind, header: ask(data, kind, Wanted::Header)? })
    }

    /// With its pixels, so that decoding cannot fail later.
    pub fn decoded(
        data: &'a [u8],
        kind: Signature,
        skips_faults: bool,
    ) -> Result<Self, ImageError> {
        let mut image = Foreign::open(data, kind)?;
        check_size(image.size())?;
        image.header.pixels =
            image.pixels(if skips_faults { Wanted::Remains } else { Wanted::Pixels })?;
        Ok(image)
    }

    fn pixels(&self, wanted: Wanted) -> Result<Vec<u8>, ImageError> {
        let Described { size, format, pixels, .. } = ask(self.data, self.kind, wanted)?;
        if (size, format, pixels.len())
            != (self.size(), self.format(), size.area() * format.bytes())
        {
            return Err(ImageError::Corrupt("image", "its pixels do not match its header".into()));
        }
        Ok(pixels)
    }
}

/// As Pillow names it.
pub(super) fn name_of(kind: Signature) -> &'static str {
    match kind {
        Signature::Avif => "AVIF",
        Signature::Heif => "HEIF",
        Signature::Jxl => "JXL",
        Signature::Jpeg2000 => "JPEG2000",
        Signature::Gif => "GIF",
        Signature::Bmp => "BMP",
        Signature::Pnm => "PPM",
        _ => "TIFF",
    }
}

fn ask(data: &[u8], kind: Signature, wanted: Wanted) -> Result<Described, ImageError> {
    let name = name_of(kind);
    let fallback = FALLBACK.get().ok_or(ImageError::Unknown(Some(name)))?;
    fallback(data, name, wanted)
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
        let (rect, is_decoded) = (self.size().rect(), !self.header.pixels.is_empty());
        *buffer = if is_decoded { self.header.pixels } else { self.pixels(Wanted::Pixels)? };
        Ok(rect)
    }
}
