//! An image whose size is known: encoded, or pixels as they are.

use super::codec::{Encoded, check_size, size_in_header};
use super::exif::Orientation;
use super::own_jpeg::OwnJpeg;
use super::pixels::{Alpha, Depth, PixelFormat, Pixels};
use super::{Counters, ImageError, Rect, Size};
use crate::array::{DType, Layout};
use crate::runtime::memory::{Lease, ensure_room};

/// How a transform reads its images.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reading {
    pub exif_transpose: bool,
    pub is_lenient: bool,
    pub alpha: Alpha,
}

pub struct Source<'a> {
    /// As it is stored.
    pub size: Size,
    /// What makes it upright, if that is wanted.
    pub orientation: Orientation,
    pub data: &'a [u8],
    pub reading: Reading,
    pub own: Option<OwnJpeg<'a>>,
    /// Where our decoder does not take it, until it has been decoded.
    general: Option<Encoded<'a>>,
    pub format: PixelFormat,
    pub is_raw: bool,
}

/// `data` is encoded, or pixels of the layout `raw`.
pub fn size_of_image(
    data: &[u8],
    raw: Option<&Layout>,
    exif_transpose: bool,
    is_lenient: bool,
) -> Result<Size, ImageError> {
    let reading = Reading { exif_transpose, is_lenient, alpha: Alpha::Drop };
    if let Some((layout, pixels)) = super::raw::pixels_in(data, raw, None, &[])? {
        return Source::raw(&pixels, &layout, reading).map(|own| own.size);
    }
    match size_in_header(data) {
        Some(size) => Ok(Orientation::to_apply(data, None, exif_transpose).upright(size)),
        None => Source::open(data, reading).map(|own| own.orientation.upright(own.size)),
    }
}

impl<'a> Source<'a> {
    pub fn open(data: &'a [u8], reading: Reading) -> Result<Self, ImageError> {
        let own = OwnJpeg::open(data);
        let (size, format, general) = match own.as_ref().map(|own| (own.size(), own.format())) {
            Some((Ok(size), format)) => (size, format, None),
            _ => {
                let encoded = Encoded::open(data, reading.is_lenient)?;
                (encoded.codec.size(), encoded.codec.format(), Some(encoded))
            }
        };
        let from_codec = general.as_ref().and_then(|encoded| encoded.codec.orientation());
        let orientation = Orientation::to_apply(data, from_codec, reading.exif_transpose);
        Ok(Source { size, orientation, data, reading, own, general, format, is_raw: false })
    }

    pub fn raw(data: &'a [u8], layout: &Layout, reading: Reading) -> Result<Self, ImageError> {
        let depth = if layout.dtype == DType::Uint8 { Depth::Byte } else { Depth::LittleEndian };
        let (height, width, channels) = match (layout.dtype, &layout.shape[..]) {
            (DType::Uint8 | DType::Uint16, &[height, width]) => (height, width, 1),
            (DType::Uint8 | DType::Uint16, &[height, width, channels @ (1 | 3 | 4)]) => {
                (height, width, channels)
            }
            _ => {
                let cause = format!(
                    "it is {layout}, not uint8 or uint16 of (H, W), or of (H, W, C) with 1, 3 or 4 channels; use Array"
                );
                return Err(ImageError::Corrupt("array", cause));
            }
        };
        let (size, format) = (check_size(Size { height, width })?, PixelFormat { channels, depth });
        let (orientation, own, general) = Default::default();
        Ok(Source { size, orientation, data, reading, own, general, format, is_raw: true })
    }

    pub fn loses_depth(&self) -> bool {
        self.general.as_ref().is_some_and(|encoded| encoded.codec.loses_depth())
    }

    /// Gives `region` at least, without our own JPEG decoder. That may wait for `lease` to grow.
    pub fn pixels<'b>(
        &mut self,
        region: Rect,
        buffer: &'b mut Vec<u8>,
        lease: &mut Lease,
        counters: &mut Counters,
    ) -> Result<Pixels<'b>, ImageError>
    where
        'a: 'b,
    {
        if self.is_raw {
            return Ok(Pixels { rect: self.size.rect(), format: self.format, data: self.data });
        }
        let encoded = self
            .general
            .take()
            .map_or_else(|| Encoded::open(self.data, self.reading.is_lenient), Ok)?;
        ensure_room(self.size.filter_bytes())?;
        lease.grow(self.size.area() * encoded.codec.bytes_per_pixel());
        encoded.decode(region, buffer, counters)
    }
}
