//! Random changes to a crop, as torchvision's v2 transforms define them for uint8 tensors.

mod blur;
mod colour;
mod erase;
mod pillow_warp;
mod policy;
mod timm;
mod tone;
mod warp;

use serde::Deserialize;

pub use erase::Erasing;
pub use warp::Affine;

use super::Size;
use super::canvas::Canvas;
use super::output::Output;
use crate::Result;
use crate::error::require;
use crate::runtime::memory::OutOfMemory;
use crate::sampler::Rng;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AugmentOptions {
    p: f64,
    change: Kind,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
enum Kind {
    ColorJitter(colour::Jitter),
    Grayscale {},
    GaussianBlur(blur::Gaussian),
    Solarize { threshold: f32 },
    RandAugment(policy::RandAugment),
    TrivialAugmentWide(policy::TrivialAugment),
    TimmRandAugment(timm::TimmRandAugment),
    RandomErasing(erase::EraseOptions),
}

impl AugmentOptions {
    pub fn validate(&self) -> Result<()> {
        require((0.0..=1.0).contains(&self.p), "p is a probability, from 0 to 1")?;
        match &self.change {
            Kind::ColorJitter(jitter) => jitter.validate(),
            Kind::Grayscale {} => Ok(()),
            Kind::GaussianBlur(blur) => blur.validate(),
            Kind::Solarize { threshold } => require(
                *threshold == 0.0 || (1.0..=255.0).contains(threshold),
                "threshold is a level, from 0 to 255, such as 128",
            ),
            Kind::RandAugment(policy) => policy.validate(),
            Kind::TrivialAugmentWide(policy) => policy.validate(),
            Kind::TimmRandAugment(policy) => policy.validate(),
            Kind::RandomErasing(erasing) => erasing.validate(),
        }
    }
}

/// A change to the uint8 crop.
pub struct Augment(AugmentOptions);

/// Memory that changes need beside the canvas.
#[derive(Default)]
pub struct Workspace {
    /// As large as the canvas.
    spare: Canvas,
    floats: Vec<f32>,
    pixels: Vec<[u8; 4]>,
    /// Those that have been made, for the caller to take.
    pub warps: Vec<Affine>,
}

/// Those that change the crop, and those that change what is written to `output`.
pub fn build(all: Vec<AugmentOptions>, output: &Output) -> Result<(Vec<Augment>, Vec<Erasing>)> {
    let (mut augments, mut erasings) = (Vec::new(), Vec::new());
    for options in all {
        options.validate()?;
        if let Kind::RandomErasing(erasing) = options.change {
            erasings.push(Erasing::new(options.p, erasing, output)?);
        } else {
            require(erasings.is_empty(), "RandomErasing runs after normalizing, so it comes last")?;
            augments.push(Augment(options));
        }
    }
    Ok((augments, erasings))
}

impl Augment {
    pub fn warps(&self) -> bool {
        matches!(
            self.0.change,
            Kind::RandAugment(_) | Kind::TrivialAugmentWide(_) | Kind::TimmRandAugment(_)
        )
    }

    pub fn apply(
        &self,
        canvas: &mut Canvas,
        workspace: &mut Workspace,
        mut rng: Rng,
    ) -> Result<(), OutOfMemory> {
        if rng.unit() >= self.0.p {
            return Ok(());
        }
        workspace.spare.reshape(canvas.size, canvas.channels())?;
        match &self.0.change {
            Kind::ColorJitter(jitter) => jitter.apply(canvas, &mut rng),
            Kind::Grayscale {} => colour::saturation(canvas, 0.0),
            Kind::GaussianBlur(blur) => blur.apply(canvas, workspace, &mut rng),
            Kind::Solarize { threshold } => tone::solarize(canvas, *threshold),
            Kind::RandAugment(policy) => policy.apply(canvas, workspace, &mut rng),
            Kind::TrivialAugmentWide(policy) => policy.apply(canvas, workspace, &mut rng),
            Kind::TimmRandAugment(policy) => policy.apply(canvas, workspace, &mut rng),
            Kind::RandomErasing(_) => unreachable!("it is no Augment"),
        }
        Ok(())
    }
}

/// The nearest level, with ties to even. Unlike a cast, this vectorizes.
#[inline(always)]
fn rounded(x: f32) -> u8 {
    const WHOLE_NUMBERS_ONLY: f32 = (1 << 23) as f32;
    let x = if x > 0.0 { x } else { 0.0 };
    ((if x < 255.0 { x } else { 255.0 }) + WHOLE_NUMBERS_ONLY).to_bits() as u8
}

#[inline(always)]
fn truncated(x: f32) -> u8 {
    rounded(x.floor())
}
