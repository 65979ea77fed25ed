//! JPEG through libjpeg-turbo, decoding only the region that is needed.

mod compress;
mod handle;
mod markers;
mod optimize;
mod sized;

use std::borrow::Cow;

pub use compress::compress;
use handle::{Failure, Handle, Header};
use markers::Ending;
pub use optimize::optimize;

use super::Codec;
use crate::image::pixels::{Depth, PixelFormat, by_255};
use crate::image::{ImageError, Rect, Size, room};
use crate::limits;

pub const VERSION: &str = env!("TURBOJPEG_VERSION");
pub const HAS_SIMD: bool = !env!("TURBOJPEG_SIMD").is_empty();

pub struct Jpeg<'a> {
    data: Cow<'a, [u8]>,
    header: Header,
    is_unmarked: bool,
    skips_faults: bool,
}

impl<'a> Jpeg<'a> {
    pub fn open(data: &'a [u8], skips_faults: bool) -> Result<Self, ImageError> {
        // The library would miss a cut that lies below the crop.
        let ending = markers::ending(data);
        let mut data = match ending {
            Ending::Whole(_) => Cow::from(data),
            Ending::Cut if !skips_faults => return Err(ImageError::Cut("JPEG")),
            _ => [data, &[0xff, 0xd9]].concat().into(),
        };
        if let Some(mended) = markers::mended(&data) {
            data = mended.into();
        }
        let header = Handle::new(&data, false, limits::SCANS.get())
            .and_then(|mut handle| handle.read_header(is_harmless));
        let mut header = header.map_err(fault)?;
        let is_unmarked = ending == Ending::Unmarked;
        // Only decoding all of it shows that nothing but the marker was missing. And the library
        // goes by the ratios of the samplings, so it crops 2x1,2x1,2x1 at the wrong column.
        if is_unmarked || skips_faults || header.mcu_width != markers::sequential_mcu_width(&data) {
            header.mcu_width = None;
        }
        Ok(Jpeg { data, header, is_unmarked, skips_faults })
    }

    fn run(&self, rect: Rect, out: &mut [u8], strict: bool) -> Result<(), Failure> {
        let mut handle = Handle::new(&self.data, strict, limits::SCANS.get())?;
        handle.read_header(|failure| !strict && is_harmless(failure))?;
        if rect != self.size().rect() {
            handle.crop(rect)?;
        }
        handle.decompress(self.header.channels, out)
    }
}

impl Codec for Jpeg<'_> {
    fn size(&self) -> Size {
        self.header.size
    }

    fn format(&self) -> PixelFormat {
        PixelFormat { channels: self.header.channels.min(3), depth: Depth::Byte }
    }

    /// With several scans, the library holds all coefficients.
    fn bytes_per_pixel(&self) -> usize {
        3 * self.header.channels
    }

    fn decode(self: Box<Self>, region: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError> {
        let rect = self.header.mcu_width.map_or(self.size().rect(), |mcu| {
            // Subsampled chroma is interpolated, so a crop's edge columns differ from a full decode.
            let margin = if mcu > 8 { 4 } else { 0 };
            let left = region.left.saturating_sub(margin) / mcu * mcu;
            let right = self.size().width.min(region.left + region.width + margin);
            Rect { left, width: right - left, ..region }
        });
        let channels = self.header.channels;
        let data = room(buffer, rect.size().area() * channels)?;
        if self.skips_faults {
            // Rows after a fatal error are those of Pillow's new image.
            data.fill(if channels == 4 { 255 } else { 0 });
        }
        // A warning followed by a fatal error still counts as a warning, but the message is the
        // error's. So a tolerant run is good only if its message is the harmless one.
        let outcome = match self.run(rect, data, !self.skips_faults) {
            Err(failure)
                if !self.skips_faults
                    && is_harmless(&failure)
                    && (!self.is_unmarked || failure.ends_with("0xd9")) =>
            {
                self.run(rect, data, false)
                    .or_else(|f| if is_harmless(&f) { Ok(()) } else { Err(f) })
            }
            done => done,
        };
        match outcome.map_err(fault) {
            Err(ImageError::Cut(_) | ImageError::Corrupt(..)) if self.skips_faults => {}
            outcome => outcome?,
        }
        if channels == 4 {
            for n in 0..rect.size().area() {
                let pixel = cmyk_to_rgb(data.as_chunks().0[n]);
                data.as_chunks_mut().0[n] = pixel;
            }
        }
        Ok(rect)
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
    [c, m, y].map(|ink| k - by_255(u16::from(255 - ink) * u16::from(k)))
}
