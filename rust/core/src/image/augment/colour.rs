//! Brightness, contrast, saturation and hue.

use super::{Canvas, require, rounded, truncated};
use crate::Result;
use crate::runtime::cpu::vectorized;
use crate::sampler::Rng;

/// The least and most of each factor.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jitter {
    brightness: [f64; 2],
    contrast: [f64; 2],
    saturation: [f64; 2],
    hue: [f64; 2],
}

impl Jitter {
    pub fn validate(&self) -> Result<()> {
        let Jitter { brightness, contrast, saturation, hue } = *self;
        for (name, [least, most]) in
            [("brightness", brightness), ("contrast", contrast), ("saturation", saturation)]
        {
            let message =
                format!("{name} must be at least 0, or (least, most) with 0 <= least <= most");
            require(0.0 <= least && least <= most, &message)?;
        }
        require(
            -0.5 <= hue[0] && hue[0] <= hue[1] && hue[1] <= 0.5,
            "hue must be from 0 to 0.5, or (least, most) with -0.5 <= least <= most <= 0.5",
        )
    }

    pub fn apply(&self, canvas: &mut Canvas, rng: &mut Rng) {
        type Change = fn(&mut Canvas, f32);
        let mut changes: [(Change, _, f64); 4] = [
            (brightness, self.brightness, 1.0),
            (contrast, self.contrast, 1.0),
            (saturation, self.saturation, 1.0),
            (hue, self.hue, 0.0),
        ];
        rng.shuffle(&mut changes);
        for (change, [least, most], neutral) in changes {
            if [least, most] != [neutral; 2] {
                change(canvas, rng.between(least, most) as f32);
            }
        }
    }
}

#[inline(always)]
fn grey(red: u8, green: u8, blue: u8) -> f32 {
    (f32::from(red) * 0.2989 + f32::from(green) * 0.587 + f32::from(blue) * 0.114).floor()
}

pub fn brightness(canvas: &mut Canvas, factor: f32) {
    stretch(canvas, factor, 0.0);
}

pub fn contrast(canvas: &mut Canvas, factor: f32) {
    let mut sum = 0u64;
    vectorized(
        #[inline(always)]
        || {
            if let Some(pixels) = canvas.colours() {
                for [r, g, b] in pixels {
                    sum += u64::from(rounded(grey(*r, *g, *b)));
                }
            }
        },
    );
    if canvas.channels() == 1 {
        sum = canvas.levels.iter().map(|&level| u64::from(level)).sum();
    }
    stretch(canvas, factor, (sum as f64 / canvas.size.area() as f64) as f32);
}

/// Multiplies each level's distance from `centre`.
fn stretch(canvas: &mut Canvas, factor: f32, centre: f32) {
    let offset = centre * (1.0 - factor);
    vectorized(
        #[inline(always)]
        || {
            for level in &mut canvas.levels {
                *level = truncated(f32::from(*level) * factor + offset);
            }
        },
    );
}

pub fn saturation(canvas: &mut Canvas, factor: f32) {
    each_pixel(
        canvas,
        #[inline(always)]
        move |r, g, b| {
            let offset = grey(r, g, b) * (1.0 - factor);
            let level = |level: u8| truncated(f32::from(level) * factor + offset);
            [level(r), level(g), level(b)]
        },
    );
}

/// Turns the hue by `turns` of the circle, which keeps each pixel's greatest and least level.
fn hue(canvas: &mut Canvas, turns: f32) {
    let greater = |a: f32, b: f32| if a > b { a } else { b };
    let lesser = |a: f32, b: f32| if a < b { a } else { b };
    each_pixel(
        canvas,
        #[inline(always)]
        move |r, g, b| {
            let (r, g, b) = (f32::from(r), f32::from(g), f32::from(b));
            let most = greater(r, greater(g, b));
            let range = most - lesser(r, lesser(g, b));
            // In sixths of the circle, with red at 0, green at 2 and blue at 4.
            let (base, lean) = if most == g { (2.0, b - r) } else { (4.0, r - g) };
            let (base, lean) = if most == r { (0.0, g - b) } else { (base, lean) };
            let hue = base + lean / greater(range, 1.0) + 6.0 * turns;
            let level = |primary: f32| {
                let around = hue - primary + 3.0;
                let distance = (around - 6.0 * (around * (1.0 / 6.0)).floor() - 3.0).abs();
                let level = most - range * greater(lesser(distance - 1.0, 1.0), 0.0);
                // torchvision's way back from floats.
                truncated(level * (255.999 / 255.0))
            };
            [level(0.0), level(2.0), level(4.0)]
        },
    );
}

#[inline(always)]
fn each_pixel(canvas: &mut Canvas, change: impl Fn(u8, u8, u8) -> [u8; 3]) {
    vectorized(
        #[inline(always)]
        || {
            if let Some(pixels) = canvas.colours() {
                for [r, g, b] in pixels {
                    [*r, *g, *b] = change(*r, *g, *b);
                }
            }
        },
    );
}
