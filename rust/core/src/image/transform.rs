//! An image field's options, checked.

use serde::Deserialize;

use super::output::{Order, Output};
use super::{Crop, Interpolation, Size};
use crate::array::{DType, Layout};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Mode {
    #[serde(rename = "RGB")]
    Rgb,
    #[serde(rename = "L")]
    Grey,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub size: Option<Size>,
    pub crop: Option<Crop>,
    pub hflip: f64,
    pub interpolation: Interpolation,
    pub scaled_decode: bool,
    pub mode: Mode,
    pub dtype: DType,
    pub layout: Order,
    pub mean: Option<Vec<f32>>,
    pub std: Option<Vec<f32>>,
}

pub struct Transform {
    pub(super) size: Option<Size>,
    pub(super) crop: Crop,
    pub(super) hflip: f64,
    pub(super) interpolation: Interpolation,
    pub(super) scaled_decode: bool,
    pub(super) output: Output,
}

impl Transform {
    pub fn new(options: Options) -> Result<Transform> {
        const LONGEST_SIDE: usize = 1 << 15;
        let Options {
            size,
            crop,
            hflip,
            interpolation,
            scaled_decode,
            mode,
            dtype,
            layout,
            mean,
            std,
        } = options;
        let require =
            |ok: bool, message: &str| if ok { Ok(()) } else { Err(Error::invalid(message)) };
        let fits = |size: Size| {
            [size.height, size.width].iter().all(|side| (1..=LONGEST_SIDE).contains(side))
        };
        require(size.is_none_or(fits), "size must be from 1 to 32768")?;
        let sets_size = matches!(crop, Some(Crop::Resize { .. }));
        require(size.is_some() || crop.is_none() || sets_size, "crop needs a size")?;
        require(
            size.is_none() || !sets_size,
            "Resize keeps each image's proportions, so it takes no size; for one, use CenterCrop(resize=)",
        )?;
        require((0.0..=1.0).contains(&hflip), "hflip is a probability, from 0 to 1")?;
        require(
            dtype == DType::Uint8 || dtype.is_float() && dtype != DType::Float64,
            "dtype must be uint8, float16, bfloat16 or float32",
        )?;
        require(
            dtype.is_float() || mean.is_none() && std.is_none(),
            "mean and std need a float dtype, such as dtype=\"float32\"",
        )?;
        let channels = if mode == Mode::Rgb { 3 } else { 1 };
        let per_channel =
            |values: Option<Vec<f32>>, default, name| match values.unwrap_or(vec![default]) {
                values if values.len() == channels => Ok(values),
                values if values.len() == 1 => Ok(values.repeat(channels)),
                values => Err(Error::invalid(format!(
                    "{name} has {} values for {channels} channels",
                    values.len()
                ))),
            };
        let (mean, std) = (per_channel(mean, 0.0, "mean")?, per_channel(std, 1.0, "std")?);
        require(std.iter().all(|&std| std > 0.0), "std must be positive")?;
        let crop = crop.unwrap_or(Crop::CenterCrop { resize: None });
        crop.validate()?;
        let moments: Vec<_> = mean.into_iter().zip(std).collect();
        Ok(Transform {
            size,
            crop,
            hflip,
            interpolation,
            scaled_decode,
            output: Output { dtype, order: layout, moments },
        })
    }

    /// The layout of every output, if they have one size.
    pub fn layout(&self) -> Option<Layout> {
        self.size.map(|size| self.layout_at(size))
    }

    pub fn element_bytes(&self) -> usize {
        self.output.dtype.size()
    }

    pub(crate) fn layout_at(&self, Size { height, width }: Size) -> Layout {
        let shape = match self.output.order {
            Order::Interleaved => vec![height, width, self.output.moments.len()],
            Order::Planar => vec![self.output.moments.len(), height, width],
        };
        Layout { dtype: self.output.dtype, shape }
    }
}
