//! RandAugment and TrivialAugment: changes drawn from one list, with magnitudes in bins.

use serde::Deserialize;

use super::warp::{Affine, Sampling};
use super::{Canvas, Workspace, blur, colour, require, tone};
use crate::Result;
use crate::image::geometry::Colour;
use crate::sampler::Rng;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandAugment {
    num_ops: u8,
    magnitude: u16,
    num_magnitude_bins: u16,
    interpolation: Sampling,
    fill: Colour,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrivialAugment {
    num_magnitude_bins: u16,
    interpolation: Sampling,
    fill: Colour,
}

const TOO_FEW_BINS: &str = "num_magnitude_bins must be at least 2";

impl RandAugment {
    pub fn validate(&self) -> Result<()> {
        require(self.num_magnitude_bins > 1, TOO_FEW_BINS)?;
        let is_a_bin = self.magnitude < self.num_magnitude_bins;
        require(is_a_bin, "magnitude must be from 0 to num_magnitude_bins - 1")
    }

    pub fn apply(&self, canvas: &mut Canvas, workspace: &mut Workspace, rng: &mut Rng) {
        let sides = [canvas.size.width, canvas.size.height];
        let space = Space {
            bins: self.num_magnitude_bins,
            shear: 0.3,
            shift: sides.map(|side| (150.0 / 331.0 * side as f64) as f32),
            degrees: 30.0,
            factor: 0.9,
            dropped_bits: 4.0,
            sampling: self.interpolation,
            fill: self.fill,
        };
        (0..self.num_ops).for_each(|_| space.draw(self.magnitude, canvas, workspace, rng));
    }
}

impl TrivialAugment {
    pub fn validate(&self) -> Result<()> {
        require(self.num_magnitude_bins > 1, TOO_FEW_BINS)
    }

    pub fn apply(&self, canvas: &mut Canvas, workspace: &mut Workspace, rng: &mut Rng) {
        let space = Space {
            bins: self.num_magnitude_bins,
            shear: 0.99,
            shift: [32.0; 2],
            degrees: 135.0,
            factor: 0.99,
            dropped_bits: 6.0,
            sampling: self.interpolation,
            fill: self.fill,
        };
        space.draw(rng.below(space.bins.into()) as u16, canvas, workspace, rng);
    }
}

/// The changes to draw from, with the magnitude that each has in the last bin.
struct Space {
    bins: u16,
    shear: f32,
    shift: [f32; 2],
    degrees: f32,
    factor: f32,
    dropped_bits: f32,
    sampling: Sampling,
    fill: Colour,
}

impl Space {
    /// `torch.linspace` to the last bit, which decides whole pixels and levels.
    fn spaced(&self, first: f32, last: f32, bin: u16) -> f64 {
        let step = (last - first) / f32::from(self.bins - 1);
        f64::from(match bin < self.bins / 2 {
            true => step.mul_add(bin.into(), first),
            false => step.mul_add(-f32::from(self.bins - 1 - bin), last),
        })
    }

    fn draw(&self, bin: u16, canvas: &mut Canvas, workspace: &mut Workspace, rng: &mut Rng) {
        let (change, sign) = (rng.below(14), if rng.unit() < 0.5 { -1.0 } else { 1.0 });
        let part = |most: f32| self.spaced(0.0, most, bin);
        let signed = |most: f32| sign * part(most);
        let (factor, spare) = (1.0 + signed(self.factor) as f32, &mut workspace.spare);
        let affine = match change {
            0 => Affine::shear(signed(self.shear), 0.0),
            1 => Affine::shear(0.0, signed(self.shear)),
            2 => Affine::shift(signed(self.shift[0]).trunc(), 0.0),
            3 => Affine::shift(0.0, signed(self.shift[1]).trunc()),
            4 => Affine::rotation(signed(self.degrees), canvas.size),
            5 => return colour::brightness(canvas, factor),
            6 => return colour::saturation(canvas, factor),
            7 => return colour::contrast(canvas, factor),
            8 => return blur::sharpness(canvas, spare, factor),
            9 => {
                let bits = (8.0 - part(self.dropped_bits)).round_ties_even();
                return tone::posterize(canvas, bits as u32);
            }
            10 => return tone::solarize(canvas, (255.0 * self.spaced(1.0, 0.0, bin)) as f32),
            11 => return tone::autocontrast(canvas),
            12 => return tone::equalize(canvas),
            _ => return,
        };
        affine.apply(canvas, spare, self.sampling, self.fill);
        workspace.warps.push(affine);
    }
}
