//! One view of an encoded image, decoded and resized into an output.

use std::time::Instant;

use shardline_jpeg::Shrink;

use super::baseline::{Baseline, max_shrink};
use super::codec::{Encoded, check_size};
use super::exif::Orientation;
use super::geometry::{Colour, Placement};
use super::kernels::{Best, Kernels, Plain};
use super::output::Output;
use super::resize::{Filters, Resizer};
use super::sharing::{Decoders, Shared};
use super::{Counters, ImageError, Interpolation, MAX_KEPT_BYTES, Pixels, Rows, Size};
use crate::array::{DType, Layout};
use crate::runtime::memory::ensure_room;

/// An image whose size is known.
pub struct Source<'a> {
    pub size: Size,
    data: &'a [u8],
    baseline: Option<Baseline<'a>>,
    /// Where our decoder does not take it.
    general: Option<Encoded<'a>>,
    orientation: Orientation,
    is_shared: bool,
    /// The channels of `data`, if that is pixels.
    raw_channels: Option<usize>,
}

impl<'a> Source<'a> {
    /// `is_shared` says that more than one view will be taken of `data`.
    pub fn open(data: &'a [u8], turns_upright: bool, is_shared: bool) -> Result<Self, ImageError> {
        let baseline = Baseline::open(data);
        let (Size { height, width }, general) = match baseline.as_ref().map(Baseline::size) {
            Some(Ok(size)) => (size, None),
            _ => Encoded::open(data).map(|encoded| (encoded.size(), Some(encoded)))?,
        };
        let orientation = if turns_upright { Orientation::of(data) } else { Default::default() };
        let (height, width) =
            if orientation.transposes { (width, height) } else { (height, width) };
        let is_shared = is_shared || orientation != Orientation::default();
        let size = Size { height, width };
        Ok(Source { size, data, baseline, general, orientation, is_shared, raw_channels: None })
    }

    pub fn raw(data: &'a [u8], layout: &Layout) -> Result<Self, ImageError> {
        let (height, width, channels) = match (layout.dtype, &layout.shape[..]) {
            (DType::Uint8, &[height, width]) => (height, width, 1),
            (DType::Uint8, &[height, width, channels @ (1 | 3)]) => (height, width, channels),
            _ => {
                let cause = format!("it is {layout}, not uint8 of (H, W), (H, W, 1) or (H, W, 3)");
                return Err(ImageError::Corrupt("array", cause));
            }
        };
        let (size, raw_channels) = (check_size(Size { height, width })?, Some(channels));
        let (baseline, general, orientation, is_shared) = Default::default();
        Ok(Source { size, data, baseline, general, orientation, is_shared, raw_channels })
    }
}

/// What to make of a source.
pub struct Recipe<'a> {
    pub placement: Placement,
    pub interpolation: Interpolation,
    pub may_shrink: bool,
    pub fill: Colour,
    pub output: &'a Output,
}

#[derive(Default)]
pub struct Resampler {
    decoders: Decoders,
    pub shared: Shared,
    resizers: Resizers,
}

#[derive(Default)]
struct Resizers {
    filters: Filters,
    best: Resizer<Best>,
    plain: Resizer<Plain>,
}

impl Resampler {
    pub fn run(
        &mut self,
        source: &mut Source,
        recipe: &Recipe,
        slot: &mut [u8],
        counters: &mut Counters,
    ) -> Result<(), ImageError> {
        let outcome = self.try_each_way(source, recipe, slot, counters);
        // One giant image must not cost its memory for the rest of a run.
        let (Decoders { jpeg, pixels }, Resizers { best, plain, .. }) =
            (&self.decoders, &self.resizers);
        if pixels.len() + jpeg.memory() + best.memory() + plain.memory() > MAX_KEPT_BYTES {
            (self.decoders, self.resizers) = Default::default();
        }
        outcome
    }

    fn try_each_way(
        &mut self,
        source: &mut Source,
        recipe: &Recipe,
        slot: &mut [u8],
        counters: &mut Counters,
    ) -> Result<(), ImageError> {
        let Resampler { decoders, shared, resizers } = self;
        let (view, interpolation) = (&recipe.placement.view, recipe.interpolation);
        let may_shrink = recipe.may_shrink && source.baseline.is_some();
        let shrink = if may_shrink { max_shrink(view) } else { Shrink::None };
        if let Some(channels) = source.raw_channels {
            let (started, region) =
                (Instant::now(), resizers.filters.prepare(view, interpolation, 1));
            let pixels = Pixels { rect: source.size.rect(), channels, data: source.data };
            resizers.run(recipe, &mut pixels.rows(region), slot)?;
            counters.resize += started.elapsed();
            return Ok(());
        }
        if source.is_shared {
            let (whole, shrunk) =
                shared.get(source.data, shrink, source.orientation, decoders, counters)?;
            let started = Instant::now();
            let region = resizers.filters.prepare(view, interpolation, shrunk);
            resizers.run(recipe, &mut whole.rows(region), slot)?;
            counters.resize += started.elapsed();
            return Ok(());
        }
        // Whatever our decoder gives up on starts over, so libjpeg-turbo decides what is an error.
        if let Some(jpeg) = &source.baseline {
            let started = Instant::now();
            let region = resizers.filters.prepare(view, interpolation, shrink as usize);
            if let Ok(mut rows) = jpeg.rows(&mut decoders.jpeg, shrink, region)
                && resizers.run(recipe, &mut rows, slot).is_ok()
            {
                counters.resize += started.elapsed().saturating_sub(rows.decoding);
                counters.own_jpegs += 1;
                return Ok(());
            }
        }
        let encoded = source.general.take().map_or_else(|| Encoded::open(source.data), Ok)?;
        let is_jpeg = matches!(encoded, Encoded::Jpeg(_));
        ensure_room(source.size.filter_bytes())?;
        let region = resizers.filters.prepare(view, interpolation, 1);
        let pixels = encoded.decode(region, &mut decoders.pixels)?;
        let decoded = Instant::now();
        resizers.run(recipe, &mut pixels.rows(region), slot)?;
        counters.resize += decoded.elapsed();
        counters.turbo_jpegs += u64::from(is_jpeg);
        Ok(())
    }
}

impl Resizers {
    fn run(
        &mut self,
        recipe: &Recipe,
        rows: &mut impl Rows,
        slot: &mut [u8],
    ) -> Result<(), ImageError> {
        match Best::detect() {
            Some(kernels) => resize(kernels, recipe, &self.filters, &mut self.best, rows, slot),
            None => resize(Plain, recipe, &self.filters, &mut self.plain, rows, slot),
        }
    }
}

fn resize<K: Kernels>(
    kernels: K,
    &Recipe { placement, fill, output, .. }: &Recipe,
    filters: &Filters,
    resizer: &mut Resizer<K>,
    rows: &mut impl Rows,
    slot: &mut [u8],
) -> Result<(), ImageError> {
    let (Placement { size, flip, .. }, target) = (placement, placement.target());
    if target != size.rect() {
        let mut border = fill.map(|level| vec![level; size.width]);
        let border = border.each_mut().map(|plane| &mut plane[..]);
        (0..size.height).for_each(|y| output.write(Plain, &border, (y, 0), size, slot));
    }
    let mut write = output.writer(kernels, target, size, slot);
    kernels.run(
        #[inline(always)]
        || {
            resizer.run(
                kernels,
                filters,
                rows,
                output.moments.len() == 1,
                #[inline(always)]
                |y, planes| {
                    for plane in planes.iter_mut().filter(|_| flip) {
                        plane.reverse();
                    }
                    write(y, planes);
                },
            )
        },
    )
}
