//! Antialiased resizing, through `fast_image_resize`.

use fast_image_resize::images::{CroppedImage, Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};

use super::geometry::{Axis, View};
use super::{Pixels, room};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interpolation {
    Bilinear,
    Bicubic,
    Lanczos,
    Nearest,
}

impl Interpolation {
    /// The filter's radius, in pixels of the coarser image.
    pub fn support(self) -> f64 {
        match self {
            Interpolation::Nearest | Interpolation::Bilinear => 1.0,
            Interpolation::Bicubic => 2.0,
            Interpolation::Lanczos => 3.0,
        }
    }
}

#[derive(Default)]
pub struct Resize {
    resizer: Resizer,
    buffer: Vec<u8>,
}

impl Resize {
    /// `pixels` must cover the view's source.
    pub fn apply(&mut self, pixels: &Pixels, view: &View, interpolation: Interpolation) -> &[u8] {
        let target = view.target();
        let out = room(&mut self.buffer, target.size().area() * pixels.channels);
        let filter = match interpolation {
            Interpolation::Bilinear => FilterType::Bilinear,
            Interpolation::Bicubic => FilterType::CatmullRom,
            Interpolation::Lanczos => FilterType::Lanczos3,
            Interpolation::Nearest => return nearest(pixels, view, out),
        };
        let kind = if pixels.channels == 1 { PixelType::U8 } else { PixelType::U8x3 };
        let (held, source) = (pixels.rect, view.source(interpolation.support()));
        let held_image =
            ImageRef::new(held.width as u32, held.height as u32, pixels.data, kind).expect("sized");
        // A filter must not read past the crop box, even where more was decoded.
        let [left, top, width, height] =
            [source.left - held.left, source.top - held.top, source.width, source.height]
                .map(|n| n as u32);
        let image = CroppedImage::new(&held_image, left, top, width, height).expect("decoded");
        let window = |axis: &Axis, start: usize, length: usize| {
            let low = (axis.first as f64 * axis.scale() - (start - axis.start) as f64).max(0.0);
            (
                low,
                (axis.count as f64 * axis.scale())
                    .min((length as f64 - low) * (1.0 - f64::EPSILON)),
            )
        };
        let (x, w) = window(&view.columns, source.left, source.width);
        let (y, h) = window(&view.rows, source.top, source.height);
        let options =
            ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).crop(x, y, w, h);
        let mut resized =
            Image::from_slice_u8(target.width as u32, target.height as u32, out, kind)
                .expect("sized");
        self.resizer.resize(&image, &mut resized, &options).expect("the window lies in the image");
        out
    }
}

fn nearest<'a>(pixels: &Pixels, view: &View, out: &'a mut [u8]) -> &'a [u8] {
    let picks = |axis: &Axis, held: usize| -> Vec<usize> {
        // Pillow adds the step up pixel by pixel, and its rounding decides the ties.
        let centres =
            std::iter::successors(Some(axis.scale() / 2.0), |centre| Some(centre + axis.scale()));
        let pick = |centre: f64| axis.start + (centre as usize).min(axis.length - 1) - held;
        centres.skip(axis.first).take(axis.count).map(pick).collect()
    };
    let (channels, columns) = (pixels.channels, picks(&view.columns, pixels.rect.left));
    let rows = out.chunks_exact_mut(columns.len() * channels);
    for (out, row) in rows.zip(picks(&view.rows, pixels.rect.top)) {
        let row = &pixels.data[row * pixels.rect.width * channels..];
        for (out, column) in out.chunks_exact_mut(channels).zip(&columns) {
            out.copy_from_slice(&row[column * channels..][..channels]);
        }
    }
    out
}
