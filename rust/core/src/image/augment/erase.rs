//! RandomErasing, which overwrites a box of the normalized output.

use super::{Size, require};
use crate::Result;
use crate::image::Rect;
use crate::image::output::Output;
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
        let max = if output.dtype.size() == 1 { 255.0 } else { 65535.0 };
        let is_level = |&x: &f32| x.fract() == 0.0 && (0.0..=max).contains(&x);
        require(
            is_float || value.is_some_and(|value| value.iter().all(is_level)),
            &format!(
                "for a {} image, RandomErasing's value must be a level from 0 to {max}",
                output.dtype.name()
            ),
        )?;
        Ok(Erasing { p, options })
    }

    /// `slot` is an image of `size`, as `output` writes it.
    pub fn apply(&self, output: &Output, size: Size, mut rng: Rng, slot: &mut [u8]) {
        let drawn = (rng.unit() < self.p).then(|| self.draw(size, &mut rng)).flatten();
        // A box without columns may begin past the last one.
        let Some(rect) = drawn.filter(|rect| rect.width > 0) else { return };
        let (channels, element) = (output.moments.len(), output.dtype.size());
        let (channel_step, pixel_step) = output.steps(size);
        let mut normals = normals(rng);
        for channel in 0..channels {
            let value = self.options.value.as_ref().map(|value| value[channel % value.len()]);
            for y in rect.top..rect.top + rect.height {
                let first = channel * channel_step + (y * size.width + rect.left) * pixel_step;
                for out in slot[first * element..].chunks_mut(pixel_step * element).take(rect.width)
                {
                    output.store(value.unwrap_or_else(&mut normals), out);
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
pub fn normals(mut rng: Rng) -> impl FnMut() -> f32 {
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
