//! PNG, through the `png` crate. Alpha is dropped, and 16-bit samples keep their high byte.

use std::io::Cursor;

use png::{Decoder, DecodingError, Reader, Transformations};

use super::narrow;
use super::{ImageError, Pixels, Size, room};

pub struct Png<'a>(Reader<Cursor<&'a [u8]>>);

impl<'a> Png<'a> {
    pub fn open(data: &'a [u8]) -> Result<Self, ImageError> {
        Png::open_with(data, Transformations::normalize_to_color8())
    }

    /// For [`Png::labels`].
    pub fn open_raw(data: &'a [u8]) -> Result<Self, ImageError> {
        Png::open_with(data, Transformations::IDENTITY)
    }

    fn open_with(data: &'a [u8], transformations: Transformations) -> Result<Self, ImageError> {
        let mut decoder = Decoder::new(Cursor::new(data));
        decoder.set_transformations(transformations);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        decoder.read_info().map(Png).map_err(fault)
    }

    pub fn size(&self) -> Size {
        let (width, height) = self.0.info().size();
        Size { height: height as usize, width: width as usize }
    }

    pub fn decode(mut self, buffer: &mut Vec<u8>) -> Result<Pixels<'_>, ImageError> {
        let (size, samples) = (self.size(), self.0.output_color_type().0.samples());
        let data = room(buffer, size.area() * samples)?;
        self.first_frame(data)?;
        let (channels, data) = match samples {
            2 => (1, narrow(data, |[grey, _]| [grey])),
            4 => (3, narrow(data, |[r, g, b, _]| [r, g, b])),
            _ => (samples, data),
        };
        Ok(Pixels { rect: size.rect(), channels, data })
    }

    /// Its size, its samples as they are stored, their bits, and how many make a pixel.
    pub fn labels(mut self) -> Result<(Size, Vec<u8>, usize, usize), ImageError> {
        let (size, (kind, depth), mut samples) = (self.size(), self.0.output_color_type(), vec![]);
        let (depth, channels) = (depth as usize, kind.samples());
        let length = size.height * (size.width * channels * depth).div_ceil(8);
        self.first_frame(room(&mut samples, length)?)?;
        Ok((size, samples, depth, channels))
    }

    fn first_frame(&mut self, data: &mut [u8]) -> Result<(), ImageError> {
        match self.0.next_frame(data).map_err(fault)?.buffer_size() == data.len() {
            true => Ok(()),
            false => Err(ImageError::Corrupt("PNG", "its first frame does not fill it".into())),
        }
    }
}

fn fault(error: DecodingError) -> ImageError {
    match error {
        DecodingError::IoError(_) => ImageError::Cut("PNG"),
        error => ImageError::Corrupt("PNG", error.to_string()),
    }
}
