//! JPEG through libjpeg-turbo, decoding only the region that is needed.

mod compress;
mod handle;
mod markers;
mod sized;

use std::borrow::Cow;

pub use compress::compress;
use handle::{Failure, Handle, Header};
use markers::Ending;

use super::narrow;
use super::{ImageError, Pixels, Rect, Size, room};
use crate::limits;

pub const VERSION: &str = env!("TURBOJPEG_VERSION");
pub const HAS_SIMD: bool = !env!("TURBOJPEG_SIMD").is_empty();

pub struct Jpeg<'a> {
    pub size: Size,
    data: Cow<'a, [u8]>,
    header: Header,
    is_unmarked: bool,
}

impl<'a> Jpeg<'a> {
    pub fn open(data: &'a [u8]) -> Result<Self, ImageError> {
        // The library would miss a cut that lies below the crop.
        let ending = markers::ending(data);
        let mut data = match ending {
            Ending::Whole => Cow::from(data),
            Ending::Unmarked => [data, &[0xff, 0xd9]].concat().into(),
            Ending::Cut => return Err(ImageError::Cut("JPEG")),
        };
        if let Some(mended) = markers::mended(&data) {
            data = mended.into();
        }
        let header = Handle::new(&data, false, limits::SCANS.get())
            .and_then(|mut handle| handle.read_header(is_harmless));
        let mut header = header.map_err(fault)?;
        let is_unmarked = ending == Ending::Unmarked;
        if is_unmarked {
            // Only decoding all of it shows that nothing but the marker was missing.
            header.mcu_width = None;
        }
        Ok(Jpeg { size: header.size, data, header, is_unmarked })
    }

    pub fn decode(self, region: Rect, buffer: &mut Vec<u8>) -> Result<Pixels<'_>, ImageError> {
        let rect = self.header.mcu_width.map_or(self.size.rect(), |mcu| {
            // Subsampled chroma is interpolated, so a crop's edge columns differ from a full decode.
            let margin = if mcu > 8 { 4 } else { 0 };
            let left = region.left.saturating_sub(margin) / mcu * mcu;
            let right = self.size.width.min(region.left + region.width + margin);
            Rect { left, width: right - left, ..region }
        });
        let channels = self.header.channels;
        let data = room(buffer, rect.size().area() * channels)?;
        // A warning followed by a fatal error still counts as a warning, but the message is the
        // error's. So a tolerant run is good only if its message is the harmless one.
        match self.run(rect, data, true) {
            Err(failure)
                if is_harmless(&failure) && (!self.is_unmarked || failure.ends_with("0xd9")) =>
            {
                self.run(rect, data, false)
                    .or_else(|f| if is_harmless(&f) { Ok(()) } else { Err(f) })
            }
            done => done,
        }
        .map_err(fault)?;
        Ok(match channels {
            4 => Pixels { rect, channels: 3, data: narrow(data, cmyk_to_rgb) },
            _ => Pixels { rect, channels, data },
        })
    }

    fn run(&self, rect: Rect, out: &mut [u8], strict: bool) -> Result<(), Failure> {
        let mut handle = Handle::new(&self.data, strict, limits::SCANS.get())?;
        handle.read_header(|failure| !strict && is_harmless(failure))?;
        if rect != self.size.rect() {
            handle.crop(rect)?;
        }
        handle.decompress(self.header.channels, out)
    }
}

/// Warnings that cost no pixels.
fn is_harmless(message: &str) -> bool {
    [
        "extraneous bytes before marker",
        "unknown JFIF revision",
        "Unknown Adobe color",
        "Invalid SOS parameters",
    ]
    .iter()
    .any(|harmless| message.contains(harmless))
}

fn fault(message: Failure) -> ImageError {
    if message.to_lowercase().contains("premature end") {
        return ImageError::Cut("JPEG");
    }
    if message.contains("has more than") {
        return ImageError::TooManyScans(limits::SCANS.exceeded());
    }
    if message.contains("Insufficient memory") {
        return ImageError::OutOfMemory(crate::runtime::memory::OutOfMemory(None));
    }
    ImageError::Corrupt("JPEG", message)
}

/// Pillow's conversion, for samples that are stored inverted as Adobe does.
fn cmyk_to_rgb([c, m, y, k]: [u8; 4]) -> [u8; 3] {
    [c, m, y].map(|ink| {
        let product = u32::from(255 - ink) * u32::from(k) + 128;
        k - (((product >> 8) + product) >> 8) as u8
    })
}
