//! BMP, PPM and TIFF, through the `image` crate, in the variants for which that has Pillow's pixels.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::codecs::pnm::PnmDecoder;
use image::codecs::tiff::TiffDecoder;
use image::{ColorType, ImageDecoder, ImageResult, Limits};

use super::Codec;
use super::fallback::name_of;
use crate::format::signature::Signature;
use crate::image::exif::tag_in;
use crate::image::pixels::{Depth, PixelFormat};
use crate::image::{ImageError, Rect, Size, room};
use crate::runtime::memory::zeroed;

/// `None` for a variant that is left to the fallback.
type Opened<'a> = Result<Option<Box<dyn Codec + 'a>>, ImageError>;

type Decoder<'a> = Box<dyn ImageDecoder + 'a>;

struct Other<'a> {
    kind: Signature,
    data: &'a [u8],
    open: fn(&[u8]) -> ImageResult<Decoder<'_>>,
    size: Size,
    format: PixelFormat,
    skips_faults: bool,
}

pub fn bmp(data: &[u8], skips_faults: bool) -> Opened<'_> {
    const PLAIN: u8 = 0;
    // The bits of a pixel, and the compression. Pillow rounds 16 bits otherwise, and fills in what
    // run lengths leave out.
    let is_usual = matches!(data.get(28..31), None | Some([1 | 4 | 8 | 24, 0, PLAIN] | [32, 0, _]));
    open(
        Signature::Bmp,
        data,
        |data| Ok(Box::new(BmpDecoder::new(Cursor::new(data))?)),
        is_usual,
        skips_faults,
    )
}

pub fn pnm(data: &[u8], skips_faults: bool) -> Opened<'_> {
    let (is_bitmap, is_text) = (matches!(data[1], b'1' | b'4'), data[1] < b'4');
    let max = PnmDecoder::new(data).map(|own| own.header().maximal_sample());
    let is_usual = (is_bitmap || matches!(max, Ok(255 | 65535))) && !(skips_faults && is_text);
    open(Signature::Pnm, data, |data| Ok(Box::new(PnmDecoder::new(data)?)), is_usual, skips_faults)
}

pub fn tiff(data: &[u8], skips_faults: bool) -> Opened<'_> {
    const COMPRESSION: usize = 259;
    const PHOTOMETRIC: usize = 262;
    const FILL_ORDER: usize = 266;
    const PLANAR: usize = 284;
    const PREDICTOR: usize = 317;
    const TILE_WIDTH: usize = 322;
    const EXTRA_SAMPLES: usize = 338;
    let is = |tag, usual: &[usize]| tag_in(data, tag).is_none_or(|value| usual.contains(&value));
    let (is_chunky, has_strips) = (is(PLANAR, &[1]), is(TILE_WIDTH, &[]));
    // A predictor counts with LZW and deflate, and not without compression or with PackBits.
    let is_usually_stored = match skips_faults {
        true => is(COMPRESSION, &[1]) && is(PREDICTOR, &[1]) && is_chunky && has_strips,
        false if is(COMPRESSION, &[1, 32773]) => is(PREDICTOR, &[1]),
        false => is(COMPRESSION, &[5, 8, 32946]),
    };
    // The colours are grey or RGB, any alpha is not premultiplied, and bits are in their usual order.
    let is_usual = data[2..4].contains(&42)
        && is_usually_stored
        && (is_chunky || has_strips)
        && is(PHOTOMETRIC, &[1, 2])
        && is(EXTRA_SAMPLES, &[2])
        && is(FILL_ORDER, &[1]);
    open(
        Signature::Tiff,
        data,
        |data| Ok(Box::new(TiffDecoder::new(Cursor::new(data))?)),
        is_usual,
        skips_faults,
    )
}

fn open<'a>(
    kind: Signature,
    data: &'a [u8],
    open: fn(&[u8]) -> ImageResult<Decoder<'_>>,
    is_usual: bool,
    skips_faults: bool,
) -> Opened<'a> {
    let decoder = match open(data).map_err(|error| fault(kind, error)) {
        Ok(decoder) if is_usual => decoder,
        Err(error @ ImageError::Cut(_)) => return Err(error),
        _ => return Ok(None),
    };
    let depth = match decoder.color_type() {
        ColorType::L8 | ColorType::La8 | ColorType::Rgb8 | ColorType::Rgba8 => Depth::Byte,
        ColorType::Rgb32F | ColorType::Rgba32F => return Ok(None),
        _ if cfg!(target_endian = "big") => Depth::BigEndian,
        _ => Depth::LittleEndian,
    };
    let format = PixelFormat { channels: decoder.color_type().channel_count().into(), depth };
    let (width, height) = decoder.dimensions();
    let size = Size { height: height as usize, width: width as usize };
    Ok(Some(Box::new(Other { kind, data, open, size, format, skips_faults })))
}

impl Other<'_> {
    fn read(&self, data: &[u8], out: &mut [u8]) -> Result<(), ImageError> {
        let read = (self.open)(data).and_then(|mut decoder| {
            // The pixel limit has been checked.
            decoder.set_limits(Limits::no_limits())?;
            decoder.read_image_boxed(out)
        });
        read.map_err(|error| fault(self.kind, error))
    }

    /// As in Pillow, a row that is not all there is zeros. Such a row is one that changes with the
    /// bytes that the file is filled up with.
    fn read_truncated(&self, out: &mut [u8]) -> Result<(), ImageError> {
        let (mut padded, mut other) =
            (zeroed(self.data.len() + 2 * out.len() + 4 * self.size.height)?, zeroed(out.len())?);
        padded[..self.data.len()].copy_from_slice(self.data);
        self.read(&padded, out)?;
        padded[self.data.len()..].fill(255);
        self.read(&padded, &mut other)?;
        let pitch = self.size.width * self.format.bytes();
        // In a BMP, zeros may stand for a palette's colour. Its top row is usually the last one stored.
        let is_top_missing =
            self.kind == Signature::Bmp && out[..3.min(pitch)] != other[..3.min(pitch)];
        let blank = if is_top_missing { out[..pitch].to_vec() } else { vec![0; pitch] };
        let rows = out.chunks_exact_mut(pitch).zip(other.chunks_exact(pitch));
        rows.filter(|(own, other)| own != other).for_each(|(row, _)| row.copy_from_slice(&blank));
        Ok(())
    }
}

impl Codec for Other<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn format(&self) -> PixelFormat {
        self.format
    }

    /// A palette has been looked up, and a single bit widened to 255.
    fn has_stored_values(&self) -> bool {
        const BITS_PER_SAMPLE: usize = 258;
        match self.kind {
            Signature::Bmp => self.data[28] > 8 || has_plain_greys(self.data),
            Signature::Pnm => !matches!(self.data[1], b'1' | b'4'),
            _ => self.format.channels > 1 || tag_in(self.data, BITS_PER_SAMPLE) >= Some(8),
        }
    }

    /// The TIFF decoder has a buffer of its own.
    fn bytes_per_pixel(&self) -> usize {
        2 * self.format.bytes()
    }

    fn decode(self: Box<Self>, _: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError> {
        let out = room(buffer, self.size.area() * self.format.bytes())?;
        if self.skips_faults { self.read_truncated(out) } else { self.read(self.data, out) }?;
        Ok(self.size.rect())
    }
}

/// Whether it is a BMP of 8 bits whose palette makes each index that level of grey.
fn has_plain_greys(bmp: &[u8]) -> bool {
    let number_at =
        |at: usize| u32::from_le_bytes([bmp[at], bmp[at + 1], bmp[at + 2], bmp[at + 3]]);
    let palette = bmp.get(14 + number_at(14) as usize..number_at(10) as usize).unwrap_or_default();
    let mut colours = palette.as_chunks::<4>().0.iter().zip(0..=255u8);
    bmp[28] == 8 && !palette.is_empty() && colours.all(|(colour, level)| colour[..3] == [level; 3])
}

fn fault(kind: Signature, error: image::ImageError) -> ImageError {
    let name = name_of(kind);
    match error {
        image::ImageError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            ImageError::Cut(name)
        }
        error => ImageError::Corrupt(name, error.to_string()),
    }
}
