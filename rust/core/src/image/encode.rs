//! Pixels to JPEG or PNG.

use super::Size;
use crate::array::{DType, Layout};

#[derive(Clone, Copy)]
pub enum Encoder {
    Jpeg { quality: u8 },
    Png,
}

impl Encoder {
    pub fn for_suffix(suffix: &[u8], quality: u8) -> Option<Encoder> {
        match suffix {
            b"jpg" | b"jpeg" => Some(Encoder::Jpeg { quality }),
            b"png" => Some(Encoder::Png),
            _ => None,
        }
    }

    /// An array of two axes, such as a mask, is kept exactly or not at all.
    pub fn takes(self, layout: &Layout) -> bool {
        let fits = match (self, layout.dtype) {
            (Encoder::Jpeg { .. }, DType::Uint8) => matches!(layout.shape[..], [_, _, 1 | 3]),
            (Encoder::Png, DType::Uint8 | DType::Uint16) => {
                matches!(layout.shape[..], [_, _] | [_, _, 1 | 3 | 4])
            }
            _ => false,
        };
        fits && layout.count() > 0
    }

    /// `pixels` has `layout`.
    pub fn encode(self, layout: &Layout, pixels: &[u8]) -> Result<Vec<u8>, String> {
        let (&[height, width, ..], true) = (&layout.shape[..], self.takes(layout)) else {
            return Err(format!("its codec does not take an image of {layout}"));
        };
        let channels = layout.shape.get(2).copied().unwrap_or(1);
        if let Encoder::Jpeg { quality } = self {
            return super::codec::turbo::compress(
                pixels,
                Size { height, width },
                channels,
                quality,
            );
        }
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(match channels {
            1 => png::ColorType::Grayscale,
            3 => png::ColorType::Rgb,
            _ => png::ColorType::Rgba,
        });
        let swapped: Vec<u8>;
        let pixels = if layout.dtype == DType::Uint16 {
            encoder.set_depth(png::BitDepth::Sixteen);
            swapped = pixels.as_chunks().0.iter().flat_map(|&[low, high]| [high, low]).collect();
            &swapped
        } else {
            pixels
        };
        let written = encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(pixels).and(writer.finish()));
        written.map(|()| file).map_err(|error| error.to_string())
    }
}
