//! One view of an image, decoded and resized into an output.

use std::time::Instant;

use shardline_jpeg::Shrink;
use smallvec::SmallVec;

use super::arrange::Arrangement;
use super::canvas::Canvas;
use super::exif::Orientation;
use super::geometry::{Colour, PaddingMode, Placement};
use super::kernels::{Best, Kernels, Plain};
use super::output::Output;
use super::own_jpeg::max_shrink;
use super::pixels::{Depth, Rows};
use super::resize::{Filters, FirstPass, Resizer};
use super::sharing::{Decoders, Shared};
use super::source::Source;
use super::{Counters, ImageError, Interpolation, MAX_KEPT_BYTES, Size, deep};

/// What to make of a source.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub placement: Placement,
    pub interpolation: Interpolation,
    pub first_pass: FirstPass,
    pub may_shrink: bool,
    /// Whether more than one view will be taken of the source.
    pub is_shared: bool,
    /// Whether a source of 16 bits keeps them.
    pub keeps_depth: bool,
    pub fill: Colour,
    pub output: &'a Output,
}

#[derive(Default)]
pub struct Resampler {
    decoders: Decoders,
    shared: Shared,
    resizers: Resizers,
}

#[derive(Default)]
struct Resizers {
    filters: Filters,
    best: Resizer<Best>,
    plain: Resizer<Plain>,
    /// The resized crop, where it cannot go straight to the output.
    crop: Canvas,
}

impl Resampler {
    /// Must be called before the bytes that were decoded can be freed.
    #[inline]
    pub fn end_sample(&mut self) {
        self.shared.forget();
        self.release_lease();
    }

    /// Must come before the caller's code, which may wait for other threads that decode.
    #[inline]
    pub fn release_lease(&mut self) {
        self.decoders.lease.release();
    }

    pub fn run(
        &mut self,
        source: &mut Source,
        recipe: &Recipe,
        slot: &mut [u8],
        counters: &mut Counters,
    ) -> Result<(), ImageError> {
        let outcome = self.try_each_way(source, recipe, slot, counters);
        // One giant image must not cost its memory for the rest of a run.
        let (Decoders { jpeg, pixels, .. }, Resizers { best, plain, crop, .. }) =
            (&mut self.decoders, &self.resizers);
        if pixels.len() + jpeg.memory() + best.memory() + plain.memory() + crop.levels.len()
            > MAX_KEPT_BYTES
        {
            (*jpeg, *pixels, self.resizers) = Default::default();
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
        let Recipe { placement, interpolation, output, .. } = *recipe;
        let (orientation, alpha) = (source.orientation, source.reading.alpha);
        let is_deep = recipe.keeps_depth && source.format.depth != Depth::Byte;
        let is_padded = placement.padding_mode != PaddingMode::Constant
            && placement.target() != placement.size.rect();
        let is_straight =
            orientation == Orientation::default() && !placement.vflip && !is_padded && !is_deep;
        let arrangement = (!is_straight).then(|| Arrangement::new(&placement, orientation));
        let view = arrangement.as_ref().map_or(placement.view, |own| own.view);
        let prepare = |filters: &mut Filters, shrink| {
            filters.prepare(
                &view,
                (interpolation, recipe.first_pass),
                shrink,
                placement.image,
                orientation,
            )
        };
        let shrink = if recipe.may_shrink && source.own.is_some() {
            max_shrink(&view)
        } else {
            Shrink::None
        };
        if recipe.is_shared && !source.is_raw && !is_deep {
            let (whole, shrunk) = shared.get(source, shrink, decoders, counters)?;
            let (started, region) = (Instant::now(), prepare(&mut resizers.filters, shrunk));
            resizers.run(recipe, arrangement.as_ref(), &mut whole.rows(region), slot)?;
            counters.resize += started.elapsed();
            return Ok(());
        }
        // Whatever our decoder gives up on starts over, so libjpeg-turbo decides what is an error.
        if let Some(jpeg) = &source.own {
            let (started, region) =
                (Instant::now(), prepare(&mut resizers.filters, shrink as usize));
            if let Ok(mut rows) = jpeg.rows(&mut decoders.jpeg, shrink, region)
                && resizers.run(recipe, arrangement.as_ref(), &mut rows, slot).is_ok()
            {
                counters.resize += started.elapsed().saturating_sub(rows.decoding);
                jpeg.count(counters);
                return Ok(());
            }
        }
        let region = prepare(&mut resizers.filters, 1);
        let pixels = source.pixels(region, &mut decoders.pixels, &mut decoders.lease, counters)?;
        let decoded = Instant::now();
        match &arrangement {
            Some(arrangement) if is_deep => {
                let crop = deep::resize(
                    &pixels,
                    region,
                    &resizers.filters,
                    alpha,
                    output.moments.len() == 1,
                )?;
                let (fill, mut row) = (
                    with_alpha(recipe.fill).map(|level| 257 * u16::from(level)),
                    vec![[0; 4]; placement.size.width],
                );
                for y in 0..placement.size.height {
                    arrangement.row(&crop, y, fill, &mut row);
                    output.write_deep(&row, y, placement.size, slot);
                }
            }
            _ => {
                resizers.run(recipe, arrangement.as_ref(), &mut pixels.rows(region, alpha), slot)?
            }
        }
        counters.resize += decoded.elapsed();
        Ok(())
    }
}

/// Padding is transparent.
fn with_alpha([red, green, blue]: Colour) -> [u8; 4] {
    [red, green, blue, 0]
}

impl Resizers {
    fn run(
        &mut self,
        recipe: &Recipe,
        arrangement: Option<&Arrangement>,
        rows: &mut impl Rows,
        slot: &mut [u8],
    ) -> Result<(), ImageError> {
        let Resizers { filters, best, plain, crop } = self;
        let Some(arrangement) = arrangement else {
            return match Best::detect() {
                Some(kernels) => resize(kernels, recipe, filters, best, rows, slot),
                None => resize(Plain, recipe, filters, plain, rows, slot),
            };
        };
        let size = Size { height: filters.rows.spans.len(), width: filters.columns.spans.len() };
        let (planes, placement) = (recipe.output.as_planes(), Placement::whole(size));
        crop.reshape(size, planes.moments.len())?;
        let to_crop = Recipe { placement, output: &planes, ..*recipe };
        match Best::detect() {
            Some(kernels) => {
                resize(kernels, &to_crop, filters, best, rows, &mut crop.levels)?;
                arrange(kernels, recipe, arrangement, crop, slot)
            }
            None => {
                resize(Plain, &to_crop, filters, plain, rows, &mut crop.levels)?;
                arrange(Plain, recipe, arrangement, crop, slot)
            }
        }
        Ok(())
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
        let mut border = with_alpha(fill).map(|level| vec![level; size.width]);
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
                output.moments.len(),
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

fn arrange(
    kernels: impl Kernels,
    recipe: &Recipe,
    arrangement: &Arrangement,
    crop: &Canvas,
    slot: &mut [u8],
) {
    let (size, fill) = (recipe.placement.size, with_alpha(recipe.fill));
    let mut write = recipe.output.writer(kernels, size.rect(), size, slot);
    let mut levels = vec![0; crop.channels() * size.width];
    let mut planes: SmallVec<[_; 4]> = levels.chunks_exact_mut(size.width).collect();
    kernels.run(
        #[inline(always)]
        || {
            for y in 0..size.height {
                for ((plane, out), fill) in crop.planes().zip(&mut planes).zip(fill) {
                    arrangement.row(plane, y, fill, out);
                }
                write(y, &planes);
            }
        },
    );
}
