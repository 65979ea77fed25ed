//! Resizes an image of 16-bit samples without losing their depth.

use super::filter::{Filter, PRECISION};
use super::pixels::{Alpha, Pixels};
use super::resize::{Filters, GREY_WEIGHTS};
use super::{ImageError, Rect};
use crate::runtime::memory::ensure_room;

const MAX: f32 = u16::MAX as f32;

/// Red, green, blue and alpha.
type Pixel = [f32; 4];

/// The crop row by row, from `region` of `pixels`. With `is_grey`, red stands for the pixel's grey.
pub fn resize(
    pixels: &Pixels,
    region: Rect,
    filters: &Filters,
    alpha: Alpha,
    is_grey: bool,
) -> Result<Vec<[u16; 4]>, ImageError> {
    let (Filters { rows, columns, .. }, format) = (filters, pixels.format);
    let (count, is_weighted) =
        (columns.spans.len(), alpha == Alpha::Keep && format.has_alpha() && filters.blends());
    ensure_room(count * (8 * rows.spans.len() + 16 * rows.taps) + 16 * region.width)?;
    let read = |pixel: &[u8]| {
        let mut pixel = format.rgba(pixel).map(f32::from);
        let share = pixel[3] / MAX;
        for channel in 0..3 {
            pixel[channel] = match alpha {
                Alpha::Over(colour) => {
                    pixel[channel] * share + 257.0 * f32::from(colour[channel]) * (1.0 - share)
                }
                _ if is_weighted => pixel[channel] * share,
                _ => pixel[channel],
            };
        }
        if is_grey && (format.channels > 2 || matches!(alpha, Alpha::Over(_))) {
            pixel[0] = (0..3).map(|n| pixel[n] * GREY_WEIGHTS[n] as f32 / 65536.0).sum();
        }
        pixel
    };
    let (mut line, mut ring) = (Vec::new(), vec![[0.0; 4]; rows.taps * count]);
    let (mut crop, mut next) = (Vec::with_capacity(rows.spans.len() * count), 0);
    for (y, &(first, taps)) in rows.spans.iter().enumerate() {
        for own in next.max(first)..first + taps {
            line.clear();
            line.extend(pixels.row(region, own).chunks_exact(format.bytes()).map(read));
            for (x, out) in ring[own % rows.taps * count..][..count].iter_mut().enumerate() {
                *out = blend(columns, x, |at| line[at]);
            }
        }
        next = next.max(first + taps);
        crop.extend((0..count).map(|x| {
            let mut pixel = blend(rows, y, |at| ring[at % rows.taps * count + x]);
            if is_weighted && pixel[3] > 0.0 {
                (0..3).for_each(|channel| pixel[channel] *= MAX / pixel[3]);
            }
            pixel.map(|sample| (sample + 0.5) as u16)
        }));
    }
    Ok(crop)
}

#[inline(always)]
fn blend(filter: &Filter, output: usize, source: impl Fn(usize) -> Pixel) -> Pixel {
    let ((first, taps), mut sum) = (filter.spans[output], [0.0; 4]);
    for (at, &weight) in (first..first + taps).zip(filter.weights_of(output)) {
        let (pixel, weight) = (source(at), f32::from(weight) / (1 << PRECISION) as f32);
        (0..4).for_each(|channel| sum[channel] += weight * pixel[channel]);
    }
    sum.map(|sample: f32| sample.clamp(0.0, MAX))
}
