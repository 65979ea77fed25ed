//! WebP, through libwebp, which stops after the region's last row. An animation gives its first frame.

#![allow(unsafe_code)]

use libwebp_sys::{self as sys, VP8StatusCode, WEBP_CSP_MODE};

use super::Codec;
use crate::image::pixels::{Depth, PixelFormat};
use crate::image::{ImageError, Rect, Size, room};
use crate::runtime::memory::ensure_room;

/// Chroma is interpolated, so the pixels at a crop's edge differ from those of a full decode.
const MARGIN: usize = 2;
const LOSSY: i32 = 1;

pub struct WebP<'a> {
    data: &'a [u8],
    features: sys::WebPBitstreamFeatures,
}

impl<'a> WebP<'a> {
    pub fn open(data: &'a [u8]) -> Result<Self, ImageError> {
        // The library would miss an end that lies below the crop.
        let declared = data[4..].first_chunk().map_or(0, |&size| u32::from_le_bytes(size));
        if (data.len() as u64) < u64::from(declared) + 8 {
            return Err(ImageError::Cut("WebP"));
        }
        WebP::open_header(data)
    }

    /// `data` may lack its pixels.
    pub fn open_header(data: &'a [u8]) -> Result<Self, ImageError> {
        let mut features = config().input;
        // SAFETY: the pointer and length are those of one slice, and `features` is writable.
        check(unsafe { sys::WebPGetFeatures(data.as_ptr(), data.len(), &mut features) })?;
        Ok(WebP { data, features })
    }

    /// Writes `crop` of a still image, or all of it, to the start of `out`, in rows of `pitch` bytes.
    fn decode_still(
        &self,
        data: &[u8],
        crop: Option<Rect>,
        out: &mut [u8],
        pitch: usize,
    ) -> Result<(), ImageError> {
        let mut config = config();
        if let Some(Rect { top, left, height, width }) = crop {
            let options = &mut config.options;
            [options.crop_top, options.crop_left, options.crop_height, options.crop_width] =
                [top, left, height, width].map(|n| n as i32);
            options.use_cropping = 1;
        }
        let has_alpha = self.format().has_alpha();
        config.output.colorspace =
            if has_alpha { WEBP_CSP_MODE::MODE_RGBA } else { WEBP_CSP_MODE::MODE_RGB };
        config.output.is_external_memory = 1;
        config.output.u.RGBA =
            sys::WebPRGBABuffer { rgba: out.as_mut_ptr(), stride: pitch as i32, size: out.len() };
        // SAFETY: both pointers come with the lengths of their slices, and the library checks that
        // its output fits. With external memory it leaves nothing to free.
        check(unsafe { sys::WebPDecode(data.as_ptr(), data.len(), &mut config) })
    }

    /// Its top, its left and its bytes.
    fn first_frame(&self) -> Option<(usize, usize, &'a [u8])> {
        let data = sys::WebPData { bytes: self.data.as_ptr(), size: self.data.len() };
        // SAFETY: the demuxer is checked before use and deleted once. It reads `self.data` in place,
        // so the frame's bytes are a part of that. All zeros are a valid iterator to fill.
        unsafe {
            let demuxer = sys::WebPDemuxInternal(
                &data,
                0,
                std::ptr::null_mut(),
                sys::WebPGetDemuxABIVersion(),
            );
            let mut frame: sys::WebPIterator = std::mem::zeroed();
            let is_found =
                !demuxer.is_null() && sys::WebPDemuxGetFrame(demuxer, 1, &mut frame) != 0;
            sys::WebPDemuxDelete(demuxer);
            is_found.then(|| {
                let bytes = std::slice::from_raw_parts(frame.fragment.bytes, frame.fragment.size);
                (frame.y_offset as usize, frame.x_offset as usize, bytes)
            })
        }
    }
}

impl Codec for WebP<'_> {
    fn size(&self) -> Size {
        Size { height: self.features.height as usize, width: self.features.width as usize }
    }

    fn format(&self) -> PixelFormat {
        PixelFormat {
            channels: if self.features.has_alpha != 0 { 4 } else { 3 },
            depth: Depth::Byte,
        }
    }

    fn bytes_per_pixel(&self) -> usize {
        self.format().bytes() + if self.features.format == LOSSY { 1 } else { 4 }
    }

    fn decode(self: Box<Self>, region: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError> {
        let (size, bytes) = (self.size(), self.format().bytes());
        // The library reports some corruption as a lack of memory, so a real lack must show before.
        ensure_room(size.area() * self.bytes_per_pixel())?;
        if self.features.has_animation != 0 {
            let no_frame =
                || ImageError::Corrupt("WebP", "its animation has no valid frame".into());
            let (top, left, frame) = self.first_frame().ok_or_else(no_frame)?;
            let canvas = room(buffer, size.area() * bytes)?;
            canvas.fill(0);
            let out = canvas.get_mut((top * size.width + left) * bytes..).ok_or_else(no_frame)?;
            return self.decode_still(frame, None, out, size.width * bytes).map(|()| size.rect());
        }
        // A crop begins on an even pixel.
        let [top, left] = [region.top, region.left].map(|start| start.saturating_sub(MARGIN) & !1);
        let height = size.height.min(region.top + region.height + MARGIN) - top;
        let width = size.width.min(region.left + region.width + MARGIN) - left;
        let (rect, out) =
            (Rect { top, left, height, width }, room(buffer, height * width * bytes)?);
        self.decode_still(self.data, Some(rect), out, width * bytes).map(|()| rect)
    }
}

fn config() -> sys::WebPDecoderConfig {
    sys::WebPDecoderConfig::new().expect("the library has the version of its headers")
}

fn check(status: VP8StatusCode) -> Result<(), ImageError> {
    Err(match status {
        VP8StatusCode::VP8_STATUS_OK => return Ok(()),
        VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA | VP8StatusCode::VP8_STATUS_SUSPENDED => {
            ImageError::Cut("WebP")
        }
        _ => ImageError::Corrupt("WebP", "its data is corrupt".into()),
    })
}
