//! RandomErasing, which overwrites a box of the normalized output.

use super::{Size, require};
use crate::Result;
use crate::array::DType;
use crate::image::Rect;
use crate::image::output::{Order, Output};
use crate::sampler::Rng;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EraseOptions {
    scale: [f64; 2],
    ratio: [f64; 2],
    /// One, or one for each channel. Without it, each value is drawn from a normal distribution.
    value: Option<Vec<f32>>,
}

impl EraseOptions {
    pub fn validate(&self) -> Result<()> {
        let EraseOptions { scale, ratio, .. } = self;
        require(
            0.0 <= scale[0] && scale[0] <= scale[1] && scale[1] <= 1.0,
            "scale must be (least, most), with 0 <= least <= most <= 1",
        )?;
        require(
            0.0 < ratio[0] && ratio[0] <= ratio[1],
            "ratio must be (least, most), with 0 < least <= most",
        )
    }
}

pub struct Erasing {
    p: f64,
    options: EraseOptions,
}

impl Erasing {
    pub fn new(p: f64, options: EraseOptions, output: &Output) -> Result<Erasing> {
        let (value, is_float) = (options.value.as_ref(), output.dtype.is_float());
        require(
            value.is_none_or(|value| [1, output.moments.len()].contains(&value.len())),
            "RandomErasing's value must be one number, or one for each channel",
        )?;
        require(
            is_float || value.is_some_and(|value| value.iter().all(|&x| f32::from(x as u8) == x)),
            "for a uint8 image, RandomErasing's value must be a level from 0 to 255",
        )?;
        Ok(Erasing { p, options })
    }

    /// `slot` is an image of `size`, as `output` writes it.
    pub fn apply(&self, output: &Output, size: Size, mut rng: Rng, slot: &mut [u8]) {
        let drawn = (rng.unit() < self.p).then(|| self.draw(size, &mut rng)).flatten();
        // A box without columns may begin past the last one.
        let Some(rect) = drawn.filter(|rect| rect.width > 0) else { return };
        let (channels, element) = (output.moments.len(), output.dtype.size());
        let (channel_step, pixel_step) = match output.order {
            Order::Planar => (size.area(), 1),
            Order::Interleaved => (1, channels),
        };
        let mut normals = normals(rng);
        for channel in 0..channels {
            let value = self.options.value.as_ref().map(|value| value[channel % value.len()]);
            for y in rect.top..rect.top + rect.height {
                let first = channel * channel_step + (y * size.width + rect.left) * pixel_step;
                for out in slot[first * element..].chunks_mut(pixel_step * element).take(rect.width)
                {
                    store(value.unwrap_or_else(&mut normals), output.dtype, out);
                }
            }
        }
    }

    fn draw(&self, size: Size, rng: &mut Rng) -> Option<Rect> {
        let EraseOptions { scale, ratio, .. } = self.options;
        (0..10).find_map(|_| {
            let area = size.area() as f64 * rng.between(scale[0], scale[1]);
            let aspect = rng.between(ratio[0].ln(), ratio[1].ln()).exp();
            let [height, width] =
                [area * aspect, area / aspect].map(|x| x.sqrt().round_ties_even() as usize);
            (height < size.height && width < size.width).then(|| Rect {
                top: rng.below((size.height - height + 1) as u64) as usize,
                left: rng.below((size.width - width + 1) as u64) as usize,
                height,
                width,
            })
        })
    }
}

/// By Marsaglia's polar method, which gives two at a time.
fn normals(mut rng: Rng) -> impl FnMut() -> f32 {
    let mut second = None;
    move || {
        while second.is_none() {
            let bits = rng.bits();
            let [x, y] = [bits, bits >> 32].map(|half| half as i32 as f32 / i32::MAX as f32);
            let square = x * x + y * y;
            if 0.0 < square && square < 1.0 {
                let stretch = (-2.0 * square.ln() / square).sqrt();
                second = Some(y * stretch);
                return x * stretch;
            }
        }
        second.take().expect("it was drawn")
    }
}

#[inline]
fn store(value: f32, dtype: DType, out: &mut [u8]) {
    match dtype {
        DType::Uint8 => out[0] = value as u8,
        DType::Float16 => out[..2].copy_from_slice(&half::f16::from_f32(value).to_le_bytes()),
        DType::Bfloat16 => out[..2].copy_from_slice(&half::bf16::from_f32(value).to_le_bytes()),
        _ => out[..4].copy_from_slice(&value.to_le_bytes()),
    }
}
