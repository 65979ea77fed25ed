//! An image field's options, checked.

use std::sync::Arc;

use serde::Deserialize;

use super::augment::{self, Augment, Erasing};
use super::geometry::Colour;
use super::output::{Order, Output};
use super::pixels::Alpha;
use super::raw::RawSide;
use super::resize::FirstPass;
use super::source::Reading;
use super::{Crop, Interpolation, Size};
use crate::array::{DType, Layout};
use crate::error::require;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Mode {
    #[serde(rename = "RGB")]
    Rgb,
    #[serde(rename = "L")]
    Grey,
    #[serde(rename = "RGBA")]
    Rgba,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageOptions {
    pub size: Option<Size>,
    pub crop: Option<Crop>,
    pub hflip: f64,
    pub vflip: f64,
    pub interpolation: Vec<Interpolation>,
    pub first_pass: FirstPass,
    pub scaled_decode: bool,
    pub mode: Mode,
    pub background: Option<Colour>,
    pub lenient: bool,
    pub raw: Option<[RawSide; 3]>,
    pub dtype: DType,
    pub layout: Order,
    pub mean: Option<Vec<f32>>,
    pub std: Option<Vec<f32>>,
    /// By default, only where the data's own format does so.
    pub exif_transpose: Option<bool>,
    pub augment: Vec<augment::AugmentOptions>,
    pub views: Option<usize>,
    /// Makes 16-bit grey an error, for a caller who leaves that to Pillow, which clips it to 8 bits.
    #[serde(default)]
    pub refuses_deep_grey: bool,
    pub frames: Option<usize>,
    pub dilation: Option<usize>,
    #[serde(default)]
    pub ragged: bool,
    /// Whether each batch has a size of its own. Then `size` is one of them.
    #[serde(default)]
    pub is_bucketed: bool,
    /// How many times smaller an output that follows this one may be, down and across.
    pub grid: Option<[usize; 2]>,
}

/// The caller's change to a crop. It takes uint8 HWC pixels with their layout, a seed and the
/// image's name, and gives as many.
pub type CropFunction = Arc<dyn Fn(&Layout, Vec<u8>, u64, &[u8]) -> Result<Vec<u8>> + Send + Sync>;

/// What outputs that follow an image need to know of it.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub size: Option<Size>,
    pub views: Option<usize>,
    /// Whether an augmentation moves pixels after the crop.
    pub is_warped: bool,
    pub has_vflip: bool,
    pub exif_transpose: Option<bool>,
    pub frames: Option<usize>,
    pub dilation: usize,
    /// Whether each image keeps its size.
    pub is_whole: bool,
    pub is_ragged: bool,
    pub is_bucketed: bool,
}

impl Frame {
    pub fn is_list(&self) -> bool {
        self.frames.is_some() || self.is_ragged
    }

    /// That of an output which follows this one, and may have a list where this has one image.
    pub fn for_follower(self, is_ragged: bool) -> Result<Frame> {
        match is_ragged {
            // Rows need one size for all batches.
            true if self.is_bucketed => Frame { size: None, is_bucketed: false, is_ragged, ..self },
            _ => Frame { is_ragged: is_ragged || self.is_ragged, ..self },
        }
        .checked()
    }

    fn checked(self) -> Result<Frame> {
        require(
            !self.is_ragged || self.frames.is_none() && self.views.is_none() && !self.is_bucketed,
            "ragged=True goes with none of frames=, views= and Buckets",
        )?;
        Ok(self)
    }

    /// For one sample, from the shape of one view.
    pub fn layout(&self, dtype: DType, view: &[usize]) -> Layout {
        Layout { dtype, shape: self.views.iter().chain(view).copied().collect() }
    }
}

pub struct Transform {
    frame: Frame,
    pub(super) grid: [usize; 2],
    pub(super) exif_transpose: Option<bool>,
    pub(super) size: Option<Size>,
    pub(super) crop: Crop,
    pub(super) hflip: f64,
    pub(super) vflip: f64,
    /// One of them is drawn.
    pub(super) interpolations: Vec<Interpolation>,
    pub(super) first_pass: FirstPass,
    pub(super) scaled_decode: bool,
    pub(super) reading: Reading,
    pub(crate) raw: Option<[RawSide; 3]>,
    pub(super) views: Option<usize>,
    pub(super) refuses_deep_grey: bool,
    pub(super) augments: Vec<Augment>,
    pub(super) function: Option<CropFunction>,
    pub(super) erasings: Vec<Erasing>,
    pub(super) output: Output,
    /// The output that fills a canvas.
    pub(super) planes: Output,
}

impl Transform {
    /// For an image that takes its crop from another, and by default its size.
    pub fn following(
        options: ImageOptions,
        function: Option<CropFunction>,
        leader: Frame,
    ) -> Result<Transform> {
        let Frame { size, views, frames, is_ragged, is_bucketed, .. } =
            leader.for_follower(options.ragged)?;
        require(
            options.size.is_none() || !is_bucketed,
            "an Image that is like one with Buckets has their size, so it takes no size=",
        )?;
        let exif_transpose = options.exif_transpose.or(leader.exif_transpose);
        let (size, ragged) = (options.size.or(size), is_ragged);
        let own =
            ImageOptions { size, views, frames, ragged, is_bucketed, exif_transpose, ..options };
        let mut own = Transform::new(own, function)?;
        own.frame.is_whole = leader.is_whole;
        require(
            !own.frame.is_warped,
            "an Image with like= is rotated and sheared with that one; give RandAugment to that",
        )?;
        Ok(own)
    }

    pub fn new(options: ImageOptions, function: Option<CropFunction>) -> Result<Transform> {
        const LONGEST_SIDE: usize = 1 << 15;
        let ImageOptions {
            size,
            crop,
            hflip,
            vflip,
            interpolation,
            first_pass,
            scaled_decode,
            mode,
            background,
            lenient,
            raw,
            dtype,
            layout,
            mean,
            std,
            exif_transpose,
            augment,
            views,
            refuses_deep_grey,
            frames,
            dilation,
            ragged,
            is_bucketed,
            grid,
        } = options;
        let is_count = |count: Option<usize>| count.is_none_or(|own| (1..=1 << 16).contains(&own));
        require(
            is_count(frames) && is_count(dilation),
            "frames and dilation must be from 1 to 65536",
        )?;
        require(frames.is_some() || dilation.unwrap_or(1) == 1, "dilation= needs frames=")?;
        require(frames.is_none() || views.is_none(), "frames= does not go with views=")?;
        let fits = |size: Size| {
            [size.height, size.width].iter().all(|side| (1..=LONGEST_SIDE).contains(side))
        };
        require(size.is_none_or(fits), "size must be from 1 to 32768")?;
        let is_whole = size.is_none() && crop.is_none();
        let sets_size = matches!(crop, Some(Crop::Resize { .. }));
        require(size.is_some() || crop.is_none() || sets_size, "crop needs a size")?;
        require(
            size.is_none() || !sets_size,
            "Resize keeps each image's proportions, so it takes no size; for one, use CenterCrop(resize=)",
        )?;
        require((0.0..=1.0).contains(&hflip), "hflip is a probability, from 0 to 1")?;
        require((0.0..=1.0).contains(&vflip), "vflip is a probability, from 0 to 1")?;
        require(
            matches!(dtype, DType::Uint8 | DType::Uint16)
                || dtype.is_float() && dtype != DType::Float64,
            "dtype must be uint8, uint16, float16, bfloat16 or float32",
        )?;
        require(
            dtype.is_float() || mean.is_none() && std.is_none(),
            "mean and std need a float dtype, such as dtype=\"float32\"",
        )?;
        require(!interpolation.is_empty(), "interpolation must name at least one filter")?;
        require(
            views.is_none_or(|views| (1..=1024).contains(&views)),
            "views must be from 1 to 1024",
        )?;
        require(views.is_none() || size.is_some(), "views needs a size")?;
        require(
            mode != Mode::Rgba || background.is_none(),
            "background= removes the alpha that mode=\"RGBA\" keeps",
        )?;
        let (channels, alpha) = match mode {
            Mode::Rgba => (4, Alpha::Keep),
            _ => {
                (if mode == Mode::Rgb { 3 } else { 1 }, background.map_or(Alpha::Drop, Alpha::Over))
            }
        };
        if let Some([height, width, channels]) = &raw {
            let is_empty = [height, width].iter().any(|side| matches!(side, RawSide::Given(0)));
            let has_channels = matches!(channels, RawSide::Given(1 | 3 | 4) | RawSide::Named(_));
            require(
                has_channels && !is_empty,
                "raw is (height, width, channels), with 1, 3 or 4 channels",
            )?;
        }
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
        require(
            mean.iter().all(|&mean| mean < 2.0) && std.iter().all(|&std| std < 8.0),
            "mean and std are on the scale of 0 to 1, as in (pixel / 255 - mean) / std; divide \
             those that are on the scale of 0 to 255 by 255",
        )?;
        let crop = crop.unwrap_or(Crop::CenterCrop { resize: None, resizes: true, floor: false });
        crop.validate()?;
        let moments: Vec<_> = mean.into_iter().zip(std).collect();
        let [red, green, blue] = crop.fill();
        require(channels > 1 || red == green && red == blue, "a grey image takes one fill level")?;
        let output = Output { dtype, order: layout, moments };
        let (planes, (augments, erasings)) =
            (output.as_planes(), augment::build(augment, &output)?);
        require(
            mode != Mode::Rgba || augments.is_empty(),
            "augmentations other than RandomErasing take no alpha; use background= in place of mode=\"RGBA\", or apply=",
        )?;
        require(
            dtype != DType::Uint16 || augments.is_empty() && function.is_none(),
            "apply= and augmentations other than RandomErasing work on 8 bits, so they do not go with uint16; use the loader's map=",
        )?;
        let frame = Frame {
            size,
            views,
            is_warped: augments.iter().any(Augment::warps),
            has_vflip: vflip > 0.0,
            exif_transpose,
            frames,
            dilation: dilation.unwrap_or(1),
            is_whole,
            is_ragged: ragged,
            is_bucketed,
        };
        Ok(Transform {
            frame: frame.checked()?,
            grid: grid.unwrap_or([1, 1]).map(|own| own.max(1)),
            size,
            crop,
            hflip,
            vflip,
            interpolations: interpolation,
            first_pass,
            scaled_decode,
            exif_transpose,
            reading: Reading {
                exif_transpose: exif_transpose == Some(true),
                is_lenient: lenient,
                alpha,
            },
            raw,
            views,
            refuses_deep_grey,
            augments,
            function,
            erasings,
            output,
            planes,
        })
    }

    /// Whether all up to the flips is the same for every draw.
    pub fn is_fixed(&self) -> bool {
        !self.crop.is_random() && self.interpolations.len() == 1
    }

    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// The layout of every output, if they have one size.
    pub fn layout(&self) -> Option<Layout> {
        self.size.map(|size| self.layout_at(size))
    }

    /// The size of an image in a slot of this layout.
    pub fn size_in(&self, Layout { shape, .. }: &Layout) -> Size {
        let (&[a, b, c], order) = (shape.last_chunk().expect("it has images"), self.output.order);
        let (height, width) = if matches!(order, Order::Planar) { (b, c) } else { (a, b) };
        Size { height, width }
    }

    pub fn element_bytes(&self) -> usize {
        self.output.dtype.size()
    }

    pub(crate) fn layout_at(&self, Size { height, width }: Size) -> Layout {
        let shape = match self.output.order {
            Order::Interleaved => vec![height, width, self.output.moments.len()],
            Order::Planar => vec![self.output.moments.len(), height, width],
        };
        self.frame().layout(self.output.dtype, &shape)
    }
}
