//! PNG, through the `png` crate. Inflating stops after the region's last row.

use std::io::Cursor;

use png::{BitDepth, Decoder, DecodingError, Reader, Transformations};

use super::Codec;
use crate::image::pixels::{Depth, PixelFormat};
use crate::image::{ImageError, Rect, Size, room};

pub struct Png<'a> {
    reader: Reader<Cursor<&'a [u8]>>,
    skips_faults: bool,
}

impl<'a> Png<'a> {
    pub fn open(data: &'a [u8], skips_faults: bool) -> Result<Self, ImageError> {
        Png::open_with(data, Transformations::EXPAND, skips_faults)
    }

    /// For [`Png::labels`].
    pub fn open_raw(data: &'a [u8]) -> Result<Self, ImageError> {
        Png::open_with(data, Transformations::IDENTITY, false)
    }

    fn open_with(
        data: &'a [u8],
        transformations: Transformations,
        skips_faults: bool,
    ) -> Result<Self, ImageError> {
        let mut decoder = Decoder::new(Cursor::new(data));
        decoder.set_transformations(transformations);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        decoder.ignore_checksums(true);
        let reader = decoder.read_info().map_err(fault)?;
        if reader.info().palette.as_ref().is_some_and(|palette| palette.len() % 3 != 0) {
            return Err(ImageError::Corrupt("PNG", "its palette ends within a colour".into()));
        }
        if !skips_faults {
            check_chunks(data)?;
        }
        Ok(Png { reader, skips_faults })
    }

    /// Its samples as they are stored, their bits, and how many make a pixel.
    pub fn labels(mut self) -> Result<(Vec<u8>, usize, usize), ImageError> {
        let (size, (kind, depth), mut samples) =
            (self.size(), self.reader.output_color_type(), vec![]);
        let (depth, channels) = (depth as usize, kind.samples());
        let length = size.height * (size.width * channels * depth).div_ceil(8);
        self.first_frame(room(&mut samples, length)?)?;
        Ok((samples, depth, channels))
    }

    fn first_frame(&mut self, data: &mut [u8]) -> Result<(), ImageError> {
        let written = self.reader.next_frame(data).map_err(fault)?.buffer_size();
        if written == data.len() { Ok(()) } else { Err(unfilled()) }
    }

    /// Makes all of `data` the colour that zeros stand for, as Pillow leaves what is missing.
    fn clear(&self, data: &mut [u8]) {
        let (info, mut pixel) = (self.reader.info(), [0; 8]);
        if let (png::ColorType::Indexed, Some(&[r, g, b, ..])) =
            (info.color_type, info.palette.as_deref())
        {
            let alpha = info.trns.as_deref().and_then(<[u8]>::first).copied();
            pixel[..4].copy_from_slice(&[r, g, b, alpha.unwrap_or(255)]);
        }
        let pixel = &pixel[..self.format().bytes()];
        data.chunks_exact_mut(pixel.len()).for_each(|own| own.copy_from_slice(pixel));
    }
}

impl Codec for Png<'_> {
    fn size(&self) -> Size {
        let (width, height) = self.reader.info().size();
        Size { height: height as usize, width: width as usize }
    }

    fn format(&self) -> PixelFormat {
        let (kind, depth) = self.reader.output_color_type();
        let depth = if depth == BitDepth::Sixteen { Depth::BigEndian } else { Depth::Byte };
        PixelFormat { channels: kind.samples(), depth }
    }

    fn decode(mut self: Box<Self>, region: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError> {
        let (size, pitch) = (self.size(), self.size().width * self.format().bytes());
        let info = self.reader.info();
        if info.interlaced || info.is_animated() || self.skips_faults {
            let data = room(buffer, size.height * pitch)?;
            if self.skips_faults {
                self.clear(data);
                _ = self.first_frame(data);
            } else {
                self.first_frame(data)?;
            }
            return Ok(size.rect());
        }
        let data = room(buffer, region.height * pitch)?;
        for y in 0..region.top + region.height {
            let row = &mut data[y.saturating_sub(region.top) * pitch..][..pitch];
            self.reader.read_row(row).map_err(fault)?.ok_or_else(unfilled)?;
        }
        Ok(Rect { left: 0, width: size.width, ..region })
    }
}

/// Checks the CRCs of all that makes the pixels, so that a fault shows whatever the region.
fn check_chunks(data: &[u8]) -> Result<(), ImageError> {
    let (mut rest, mut has_pixels) = (&data[8..], false);
    loop {
        let (length, named) = rest.split_first_chunk().ok_or(ImageError::Cut("PNG"))?;
        let name = named.first_chunk().ok_or(ImageError::Cut("PNG"))?;
        if has_pixels && name != b"IDAT" {
            return Ok(());
        }
        has_pixels |= name == b"IDAT";
        let split =
            named.split_at_checked((u32::from_be_bytes(*length) as usize).saturating_add(4));
        let (chunk, after) = split.ok_or(ImageError::Cut("PNG"))?;
        let (crc, after) = after.split_first_chunk().ok_or(ImageError::Cut("PNG"))?;
        if [b"IHDR", b"PLTE", b"tRNS", b"IDAT"].contains(&name)
            && crc_fast::crc32_iso_hdlc(chunk) != u32::from_be_bytes(*crc)
        {
            let cause = format!("its {} chunk fails its CRC", name.escape_ascii());
            return Err(ImageError::Corrupt("PNG", cause));
        }
        rest = after;
    }
}

fn unfilled() -> ImageError {
    ImageError::Corrupt("PNG", "its first frame does not fill it".into())
}

fn fault(error: DecodingError) -> ImageError {
    match error {
        DecodingError::IoError(_) => ImageError::Cut("PNG"),
        // The crate shows a chunk as Rust's structure, and keeps the parts of its errors private.
        error if error.to_string().contains('{') => {
            ImageError::Corrupt("PNG", "a chunk is malformed, repeated or out of place".into())
        }
        error => ImageError::Corrupt("PNG", error.to_string()),
    }
}
