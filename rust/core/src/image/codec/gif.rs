//! The first frame of a GIF, through the `gif` crate, on its screen as Pillow puts it there.

use gif::{ColorOutput, DecodeOptions, Decoder, DecodingError, Frame, MemoryLimit};

use super::Codec;
use crate::image::pixels::{Depth, PixelFormat};
use crate::image::{ImageError, Rect, Size, room};
use crate::runtime::memory::zeroed;

pub struct Gif<'a> {
    decoder: Decoder<&'a [u8]>,
    frame: Frame<'static>,
    skips_faults: bool,
}

impl<'a> Gif<'a> {
    pub fn open(data: &'a [u8], skips_faults: bool) -> Result<Self, ImageError> {
        let mut options = DecodeOptions::new();
        options.set_color_output(ColorOutput::Indexed);
        // The caller checks the pixel limit.
        options.set_memory_limit(MemoryLimit::Unlimited);
        options.allow_unknown_blocks(true);
        let data = if skips_faults { without_partial_block(data).unwrap_or(data) } else { data };
        let mut decoder = options.read_info(data).map_err(fault)?;
        let frame = decoder.next_frame_info().map_err(fault)?.cloned();
        let frame = frame.ok_or_else(|| ImageError::Corrupt("GIF", "it has no frame".into()))?;
        Ok(Gif { decoder, frame, skips_faults })
    }

    /// An index beyond the palette is black.
    fn colours(&self) -> [[u8; 4]; 256] {
        let palette = self.frame.palette.as_deref().or(self.decoder.global_palette());
        let palette = palette.unwrap_or_default().as_chunks().0;
        std::array::from_fn(|index| {
            let [r, g, b] = palette.get(index).copied().unwrap_or_default();
            [r, g, b, if self.frame.transparent == Some(index as u8) { 0 } else { 255 }]
        })
    }
}

impl Codec for Gif<'_> {
    /// The screen grows to hold the frame.
    fn size(&self) -> Size {
        let Frame { top, left, height, width, .. } = self.frame;
        let side = |screen: u16, start: u16, length: u16| {
            usize::from(screen).max(usize::from(start) + usize::from(length))
        };
        Size {
            height: side(self.decoder.height(), top, height),
            width: side(self.decoder.width(), left, width),
        }
    }

    fn has_stored_values(&self) -> bool {
        false
    }

    fn format(&self) -> PixelFormat {
        PixelFormat { channels: 4, depth: Depth::Byte }
    }

    fn decode(mut self: Box<Self>, region: Rect, buffer: &mut Vec<u8>) -> Result<Rect, ImageError> {
        let Frame { top, left, height, width, transparent, .. } = self.frame;
        let [top, left, height, width] = [top, left, height, width].map(usize::from);
        let (blank, mut indices) = (transparent.unwrap_or(0), zeroed(height * width)?);
        indices.fill(blank);
        match self.decoder.read_into_buffer(&mut indices) {
            Err(error) if !self.skips_faults => return Err(fault(error)),
            _ => {}
        }
        let (colours, out) = (self.colours(), room(buffer, 4 * region.size().area())?);
        for (y, row) in (region.top..).zip(out.as_chunks_mut().0.chunks_exact_mut(region.width)) {
            let own = y.checked_sub(top).and_then(|y| indices.get(y * width..(y + 1) * width));
            for (x, out) in (region.left..).zip(row) {
                let index = own.unwrap_or_default().get(x.wrapping_sub(left));
                *out = colours[usize::from(index.copied().unwrap_or(blank))];
            }
        }
        Ok(region)
    }
}

fn fault(error: DecodingError) -> ImageError {
    match error {
        DecodingError::Io(_) | DecodingError::UnexpectedEof => ImageError::Cut("GIF"),
        error => ImageError::Corrupt("GIF", error.to_string()),
    }
}

/// Pillow decodes only whole blocks of a truncated frame.
fn without_partial_block(data: &[u8]) -> Option<&[u8]> {
    let palette_bytes = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let mut at = 13 + palette_bytes(*data.get(10)?);
    loop {
        at += if *data.get(at)? == b',' { 11 + palette_bytes(*data.get(at + 9)?) } else { 2 };
        while let length @ 1.. = usize::from(*data.get(at)?) {
            if at + length >= data.len() {
                return Some(&data[..at]);
            }
            at += 1 + length;
        }
        at += 1;
    }
}
