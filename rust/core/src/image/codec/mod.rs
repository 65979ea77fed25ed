//! Chooses the codec by content, and what to try when that fails.

pub mod fallback;
mod gif;
mod others;
pub mod png;
pub mod turbo;
mod webp;

use super::exif::Orientation;
use super::pixels::{Depth, PixelFormat, Pixels};
use super::{Counters, ImageError, Rect, Size};
use crate::format::signature::Signature;
use crate::limits;
use fallback::Foreign;

/// An image of one codec whose header has been read.
pub trait Codec {
    fn size(&self) -> Size;

    fn format(&self) -> PixelFormat;

    /// Whether its pixels are the numbers in the file, as class ids must be.
    fn has_stored_values(&self) -> bool {
        true
    }

    /// Whether it gives 8 bits of an image that has more.
    fn loses_depth(&self) -> bool {
        false
    }

    /// Its EXIF orientation, unless the bytes tell that.
    fn orientation(&self) -> Option<Orientation> {
        None
    }

    /// About how much memory decoding takes for each pixel, the output included.
    fn bytes_per_pixel(&self) -> usize {
        self.format().bytes()
    }

    /// Decodes `region` at least, into the start of `buffer`, and gives the part that is there.
    fn decode(self: Box<Self>, region: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError>;
}

pub struct Encoded<'a> {
    data: &'a [u8],
    pub codec: Box<dyn Codec + 'a>,
    is_lenient: bool,
    /// Whether `codec` skips faults.
    is_salvaged: bool,
}

impl<'a> Encoded<'a> {
    /// With `is_lenient`, a corrupt image gives what can be had of it.
    pub fn open(data: &'a [u8], is_lenient: bool) -> Result<Self, ImageError> {
        match guarded(|| open(data, false)) {
            Ok(codec) => Ok(Encoded { data, codec, is_lenient, is_salvaged: false }),
            Err(error) => Encoded::salvage(data, is_lenient, error),
        }
    }

    /// What is left to try after `error`: the fallback, and then skipping faults.
    fn salvage(data: &'a [u8], is_lenient: bool, error: ImageError) -> Result<Self, ImageError> {
        if !matches!(error, ImageError::Cut(_) | ImageError::Corrupt(..)) {
            return Err(error);
        }
        // The libraries for these refuse some files that lack no pixel.
        if let Some(kind @ (Signature::Gif | Signature::Bmp | Signature::Pnm)) = Signature::of(data)
            && let Ok(codec) = Foreign::decoded(data, kind, false)
        {
            return Ok(Encoded { data, codec: Box::new(codec), is_lenient, is_salvaged: false });
        }
        match guarded(|| open(data, true)) {
            Ok(codec) if is_lenient => Ok(Encoded { data, codec, is_lenient, is_salvaged: true }),
            Ok(_) => Err(ImageError::Salvageable(Box::new(error))),
            Err(_) => Err(error),
        }
    }

    /// What the caller plans by before decoding.
    fn outline(&self) -> (Size, bool, Orientation) {
        let Encoded { data, codec, .. } = self;
        let orientation = Orientation::to_apply(data, codec.orientation(), true);
        (codec.size(), codec.format().depth == Depth::Byte, orientation)
    }

    /// Decodes `region` at least.
    pub fn decode<'b>(
        self,
        region: Rect,
        buffer: &'b mut Vec<u8>,
        counters: &mut Counters,
    ) -> Result<Pixels<'b>, ImageError> {
        let (outline, format) = (self.outline(), self.codec.format());
        let Encoded { data, codec, is_lenient, is_salvaged } = self;
        match guarded(|| codec.decode(region, buffer)) {
            Ok(rect) => {
                counters.turbo_jpegs += u64::from(Signature::of(data) == Some(Signature::Jpeg));
                counters.lenient_images += u64::from(is_salvaged);
                Ok(Pixels { rect, format, data: buffer })
            }
            Err(error) if is_salvaged => Err(error),
            Err(error) => {
                let cause = error.to_string();
                let again = Encoded::salvage(data, is_lenient, error)?;
                if again.outline() != outline {
                    return Err(ImageError::Corrupt("image", cause));
                }
                again.decode(region, buffer, counters)
            }
        }
    }
}

/// For the formats that are checked to their end when they are opened: the stored size, without that.
pub fn size_in_header(data: &[u8]) -> Option<Size> {
    let size = match Signature::of(data)? {
        Signature::Png => guarded(|| png::Png::open(data, true)).ok()?.size(),
        Signature::Webp => webp::WebP::open_header(data).ok()?.size(),
        _ => return None,
    };
    check_size(size).ok()
}

/// Whether its orientation would turn or mirror it.
pub fn is_turned(data: &[u8]) -> bool {
    let is_foreign =
        matches!(Signature::of(data), Some(Signature::Avif | Signature::Heif | Signature::Jxl));
    let own = is_foreign.then(|| Encoded::open(data, false).ok()?.codec.orientation()).flatten();
    Orientation::to_apply(data, own, true) != Orientation::to_apply(data, own, false)
}

/// A library's decoder that panics on a corrupt image must cost that sample only.
fn guarded<T>(run: impl FnOnce() -> Result<T, ImageError>) -> Result<T, ImageError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(run))
        .unwrap_or_else(|_| Err(ImageError::Corrupt("image", "its decoder panicked".into())))
}

fn open(data: &[u8], skips_faults: bool) -> Result<Box<dyn Codec + '_>, ImageError> {
    let signature = Signature::of(data);
    let native = match signature {
        _ if data.is_empty() => return Err(ImageError::Empty),
        Some(Signature::Jpeg) => Some(Box::new(turbo::Jpeg::open(data, skips_faults)?) as _),
        Some(Signature::Png) => Some(Box::new(png::Png::open(data, skips_faults)?) as _),
        Some(Signature::Webp) if !skips_faults => Some(Box::new(webp::WebP::open(data)?) as _),
        Some(Signature::Gif) => Some(Box::new(gif::Gif::open(data, skips_faults)?) as _),
        Some(Signature::Bmp) => others::bmp(data, skips_faults)?,
        Some(Signature::Pnm) => others::pnm(data, skips_faults)?,
        Some(Signature::Tiff) => others::tiff(data, skips_faults)?,
        Some(own) if own.is_image() => None,
        _ => return Err(ImageError::Unknown(other_format(data))),
    };
    use Signature::{Bmp, Jpeg2000, Pnm, Tiff};
    let codec = match (native, signature) {
        (Some(codec), _) => codec,
        (None, Some(kind)) if !skips_faults => Box::new(Foreign::open(data, kind)?),
        (None, Some(kind @ (Bmp | Pnm | Tiff | Jpeg2000))) => {
            Box::new(Foreign::decoded(data, kind, true)?)
        }
        _ => return Err(ImageError::Unknown(None)),
    };
    check_size(codec.size()).map(|_| codec)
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
        Some(Signature::Video) => "a video or sound",
        Some(Signature::Json) => "JSON; use Json",
        Some(Signature::Html | Signature::Xml) => "HTML or XML",
        _ if data[0].is_ascii_digit() && data.len() < 24 => "a number; use Int or Float",
        _ => return None,
    })
}
