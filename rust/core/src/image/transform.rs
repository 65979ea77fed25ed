//! An image field's options, checked, and the way of one image through the stages.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::codec::Encoded;
use super::geometry::View;
use super::kernels::{Best, Kernels, Plain};
use super::output::{Order, Output};
use super::resize::{Filters, Resizer};
use super::{Crop, Fault, Interpolation, Rect, Rows, Size};
use crate::array::{DType, Layout};
use crate::plan::Rng;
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
    pub mode: Mode,
    pub dtype: DType,
    pub layout: Order,
    pub mean: Option<Vec<f32>>,
    pub std: Option<Vec<f32>>,
}

/// A thread's working memory, kept from image to image.
#[derive(Default)]
pub struct Scratch {
    decoded: Vec<u8>,
    filters: Filters,
    best: Resizer<Best>,
    plain: Resizer<Plain>,
    pub times: Times,
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub resize: Duration,
}

pub struct Transform {
    size: Option<Size>,
    crop: Crop,
    hflip: f64,
    interpolation: Interpolation,
    output: Output,
}

impl Transform {
    pub fn new(options: Options) -> Result<Transform> {
        const LONGEST_SIDE: usize = 1 << 15;
        let Options { size, crop, hflip, interpolation, mode, dtype, layout, mean, std } = options;
        let require =
            |ok: bool, message: &str| if ok { Ok(()) } else { Err(Error::invalid(message)) };
        let fits = |size: Size| {
            [size.height, size.width].iter().all(|side| (1..=LONGEST_SIDE).contains(side))
        };
        require(size.is_none_or(fits), "size must be from 1 to 32768")?;
        require(size.is_some() || crop.is_none(), "crop needs a size")?;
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

    fn layout_at(&self, Size { height, width }: Size) -> Layout {
        let shape = match self.output.order {
            Order::Interleaved => vec![height, width, self.output.moments.len()],
            Order::Planar => vec![self.output.moments.len(), height, width],
        };
        Layout { dtype: self.output.dtype, shape }
    }

    /// Fills `slot`, which has this transform's `layout`. Without one, gives a new array instead.
    pub fn apply(
        &self,
        data: &[u8],
        rng: &mut Rng,
        scratch: &mut Scratch,
        slot: &mut [u8],
    ) -> Result<Option<(Layout, Vec<u8>)>, Fault> {
        let encoded = Encoded::open(data)?;
        let size = self.size.unwrap_or(encoded.size());
        let view = match self.size {
            Some(size) => self.crop.view(encoded.size(), size, rng),
            None => View::stretch(size.rect(), size),
        };
        let flip = rng.unit() < self.hflip;
        let region = scratch.filters.prepare(&view, self.interpolation);
        let pixels = encoded.decode(region, &mut scratch.decoded)?;
        let decoded = Instant::now();
        let mut own = self.size.is_none().then(|| self.layout_at(size)).map(|layout| {
            let array = vec![0; layout.bytes()];
            (layout, array)
        });
        let slot = own.as_mut().map_or(slot, |(_, array)| array);
        let job =
            Job { transform: self, filters: &scratch.filters, target: view.target(), size, flip };
        match Best::detect() {
            Some(best) => job.render(best, &mut scratch.best, &mut pixels.rows(region), slot)?,
            None => job.render(Plain, &mut scratch.plain, &mut pixels.rows(region), slot)?,
        }
        scratch.times.resize += decoded.elapsed();
        scratch.shrink();
        Ok(own)
    }
}

struct Job<'a> {
    transform: &'a Transform,
    filters: &'a Filters,
    /// The part of the output, of `size`, that the image covers before any flip.
    target: Rect,
    size: Size,
    flip: bool,
}

impl Job<'_> {
    fn render<K: Kernels>(
        &self,
        kernels: K,
        resizer: &mut Resizer<K>,
        rows: &mut impl Rows,
        slot: &mut [u8],
    ) -> Result<(), Fault> {
        let Job { transform: Transform { output, .. }, target, size, flip, .. } = *self;
        if target != size.rect() {
            let black = [&mut vec![0; size.width][..]];
            (0..size.height).for_each(|y| output.write(Plain, &black, (y, 0), size, slot));
        }
        let left = if flip { size.width - target.left - target.width } else { target.left };
        kernels.run(
            #[inline(always)]
            || {
                resizer.run(
                    kernels,
                    self.filters,
                    rows,
                    output.moments.len() == 1,
                    #[inline(always)]
                    |y, planes| {
                        for plane in planes.iter_mut().filter(|_| flip) {
                            plane.reverse();
                        }
                        output.write(kernels, planes, (target.top + y, left), size, slot);
                    },
                )
            },
        )
    }
}

impl Scratch {
    /// One giant image must not cost its memory for the rest of a run.
    fn shrink(&mut self) {
        if self.decoded.len() > 64 << 20 {
            *self = Scratch { times: self.times, ..Scratch::default() };
        }
    }
}
