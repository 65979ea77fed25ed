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
        layout.dtype == DType::Uint8
            && matches!((self, &layout.shape[..]), (_, [_, _, 1 | 3]) | (Encoder::Png, [_, _]))
            && layout.count() > 0
    }

    /// `pixels` has `layout`.
    pub fn encode(self, layout: &Layout, pixels: &[u8]) -> Result<Vec<u8>, String> {
        let (&[height, width, ..], true) = (&layout.shape[..], self.takes(layout)) else {
            return Err(format!("an image must be uint8 and HWC to be encoded, not {layout}"));
        };
        let channels = layout.shape.get(2).copied().unwrap_or(1);
        if let Encoder::Jpeg { quality } = self {
            return super::turbo::compress(pixels, Size { height, width }, channels, quality);
        }
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(if channels == 1 {
            png::ColorType::Grayscale
        } else {
            png::ColorType::Rgb
        });
        let written = encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(pixels).and(writer.finish()));
        written.map(|()| file).map_err(|error| error.to_string())
    }
}
