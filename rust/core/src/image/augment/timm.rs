//! timm's RandAugment, which has other operations and magnitudes than torchvision's.

use serde::Deserialize;

use super::erase::normals;
use super::pillow_warp::{Resample, warp};
use super::warp::Affine;
use super::{Canvas, Workspace, blur, colour, require, tone};
use crate::Result;
use crate::image::geometry::Colour;
use crate::sampler::Rng;

/// The magnitude at which an operation has its full strength.
const FULL: f64 = 10.0;

#[derive(Clone, Copy, Debug, Deserialize)]
enum Op {
    AutoContrast,
    Equalize,
    Invert,
    Rotate,
    Posterize,
    PosterizeIncreasing,
    PosterizeOriginal,
    Solarize,
    SolarizeIncreasing,
    SolarizeAdd,
    Color,
    ColorIncreasing,
    Contrast,
    ContrastIncreasing,
    Brightness,
    BrightnessIncreasing,
    Sharpness,
    SharpnessIncreasing,
    ShearX,
    ShearY,
    TranslateXRel,
    TranslateYRel,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimmRandAugment {
    ops: Vec<Op>,
    /// With these, no operation is drawn twice.
    weights: Option<Vec<f64>>,
    num_ops: u8,
    /// That a drawn operation is made.
    op_probability: f64,
    magnitude: f64,
    /// Without it, the magnitude is uniform from 0.
    magnitude_std: Option<f64>,
    magnitude_max: f64,
    translate_pct: f64,
    /// One of them is drawn for each warp.
    interpolation: Vec<Resample>,
    fill: Colour,
}

impl TimmRandAugment {
    pub fn validate(&self) -> Result<()> {
        let has_choices = !self.ops.is_empty() && !self.interpolation.is_empty();
        require(has_choices, "it needs an operation and an interpolation")?;
        let suffice = |weights: &Vec<f64>| {
            weights.len() == self.ops.len()
                && weights.iter().all(|&weight| weight >= 0.0)
                && weights.iter().filter(|&&weight| weight > 0.0).count() >= self.num_ops.into()
        };
        require(self.weights.as_ref().is_none_or(suffice), "n exceeds the weighted operations")
    }

    pub fn apply(&self, canvas: &mut Canvas, workspace: &mut Workspace, rng: &mut Rng) {
        let mut weights = self.weights.clone();
        for _ in 0..self.num_ops {
            let op = match &mut weights {
                Some(weights) => self.ops[take_weighted(weights, rng)],
                None => self.ops[rng.below(self.ops.len() as u64) as usize],
            };
            if rng.unit() < self.op_probability {
                let magnitude = match self.magnitude_std {
                    Some(std) => self.magnitude + std * f64::from(normals(rng.with(0))()),
                    None => rng.between(0.0, self.magnitude),
                };
                let strength = magnitude.min(self.magnitude_max).max(0.0) / FULL;
                self.make(op, strength, canvas, workspace, rng);
            }
        }
    }

    fn make(
        &self,
        op: Op,
        strength: f64,
        canvas: &mut Canvas,
        workspace: &mut Workspace,
        rng: &mut Rng,
    ) {
        let signed = if rng.unit() < 0.5 { -strength } else { strength };
        let (plain, increasing) =
            ((1.8 * strength + 0.1) as f32, (1.0 + 0.9 * signed).max(0.1) as f32);
        let (bits, threshold) =
            ((4.0 * strength) as u32, (256.0 * strength).floor().min(256.0) as f32);
        let (shift, spare) = (signed * self.translate_pct, &mut workspace.spare);
        let affine = match op {
            Op::Rotate => Affine::rotation(30.0 * signed, canvas.size),
            Op::ShearX => Affine::shear(0.3 * signed, 0.0),
            Op::ShearY => Affine::shear(0.0, 0.3 * signed),
            Op::TranslateXRel => Affine::shift(shift * canvas.size.width as f64, 0.0),
            Op::TranslateYRel => Affine::shift(0.0, shift * canvas.size.height as f64),
            Op::AutoContrast => return tone::autocontrast(canvas),
            Op::Equalize => return tone::equalize(canvas),
            Op::Invert => return tone::solarize(canvas, 0.0),
            Op::Posterize => return tone::posterize(canvas, bits.min(8)),
            Op::PosterizeIncreasing => return tone::posterize(canvas, 4u32.saturating_sub(bits)),
            Op::PosterizeOriginal => return tone::posterize(canvas, bits.min(4) + 4),
            Op::Solarize => return tone::solarize(canvas, threshold),
            Op::SolarizeIncreasing => return tone::solarize(canvas, 256.0 - threshold),
            Op::SolarizeAdd => {
                return tone::lift_shadows(canvas, (110.0 * strength).min(128.0) as u8);
            }
            Op::Color => return colour::saturation(canvas, plain),
            Op::ColorIncreasing => return colour::saturation(canvas, increasing),
            Op::Contrast => return colour::contrast(canvas, plain),
            Op::ContrastIncreasing => return colour::contrast(canvas, increasing),
            Op::Brightness => return colour::brightness(canvas, plain),
            Op::BrightnessIncreasing => return colour::brightness(canvas, increasing),
            Op::Sharpness => return blur::sharpness(canvas, spare, plain),
            Op::SharpnessIncreasing => return blur::sharpness(canvas, spare, increasing),
        };
        let resample = self.interpolation[rng.below(self.interpolation.len() as u64) as usize];
        warp(&affine, canvas, workspace, resample, self.fill);
        workspace.warps.push(affine);
    }
}

/// Draws a place by its weight, and makes that zero. One must be positive.
fn take_weighted(weights: &mut [f64], rng: &mut Rng) -> usize {
    let (mut left, mut chosen) = (rng.unit() * weights.iter().sum::<f64>(), 0);
    for (place, &weight) in weights.iter().enumerate() {
        if weight > 0.0 && left >= 0.0 {
            (chosen, left) = (place, left - weight);
        }
    }
    weights[chosen] = 0.0;
    chosen
}
