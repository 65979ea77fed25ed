//! The way of one image through the stages: decode, resize, flip, normalize.

use std::time::{Duration, Instant};

use shardline_jpeg::{Decoder, Shrink};

use super::baseline::{Baseline, most_shrink};
use super::codec::{Encoded, check_size};
use super::geometry::View;
use super::kernels::{Best, Kernels, Plain};
use super::resize::{Filters, Resizer};
use super::{Fault, Rect, Rows, Size, Transform};
use crate::array::Layout;
use crate::memory::{ensure_room, zeroed};
use crate::plan::Rng;

/// A thread's working memory, kept from image to image.
#[derive(Default)]
pub struct Scratch {
    jpeg: Decoder,
    decoded: Vec<u8>,
    resizers: Resizers,
    pub tally: Tally,
}

#[derive(Default)]
struct Resizers {
    filters: Filters,
    best: Resizer<Best>,
    plain: Resizer<Plain>,
}

/// What was done since this was last taken.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub resize: Duration,
    pub own_jpegs: u64,
    pub turbo_jpegs: u64,
}

/// An image of a transform that has no size, with its layout.
pub type OwnArray = (Layout, Vec<u8>);

/// What was drawn for one image.
struct Plan {
    view: View,
    size: Size,
    flip: bool,
}

impl Transform {
    /// Fills `slot`, which has this transform's `layout`. Without one, gives a new array instead.
    pub fn apply(
        &self,
        data: &[u8],
        rng: &Rng,
        scratch: &mut Scratch,
        slot: &mut [u8],
    ) -> Result<Option<OwnArray>, Fault> {
        // Whatever our decoder gives up on starts over, so libjpeg-turbo decides what is an error.
        let own = Baseline::open(data)
            .and_then(|jpeg| self.apply_baseline(&jpeg, rng, scratch, slot).ok());
        let result = own.map_or_else(|| self.apply_general(data, rng, scratch, slot), Ok);
        // One giant image must not cost its memory for the rest of a run.
        let Resizers { best, plain, .. } = &scratch.resizers;
        if scratch.decoded.len() + scratch.jpeg.memory() + best.memory() + plain.memory() > 32 << 20
        {
            *scratch = Scratch { tally: scratch.tally, ..Scratch::default() };
        }
        result
    }

    fn apply_baseline(
        &self,
        jpeg: &Baseline,
        rng: &Rng,
        scratch: &mut Scratch,
        slot: &mut [u8],
    ) -> Result<Option<OwnArray>, Fault> {
        let started = Instant::now();
        let plan = self.plan(
            check_size(Size { height: jpeg.header.height, width: jpeg.header.width })?,
            rng,
        )?;
        let shrink = if self.scaled_decode { most_shrink(&plan.view) } else { Shrink::None };
        let region =
            scratch.resizers.filters.prepare(&plan.view, self.interpolation, shrink as usize);
        let mut rows = jpeg.rows(&mut scratch.jpeg, shrink, region)?;
        let own = self.render(&plan, &mut scratch.resizers, &mut rows, slot)?;
        scratch.tally.resize += started.elapsed().saturating_sub(rows.decoding);
        scratch.tally.own_jpegs += 1;
        Ok(own)
    }

    fn apply_general(
        &self,
        data: &[u8],
        rng: &Rng,
        scratch: &mut Scratch,
        slot: &mut [u8],
    ) -> Result<Option<OwnArray>, Fault> {
        let encoded = Encoded::open(data)?;
        let (plan, is_jpeg) =
            (self.plan(encoded.size(), rng)?, matches!(encoded, Encoded::Jpeg(_)));
        // The filters grow with the sides, and those of a PNG are not bounded.
        ensure_room(64 * encoded.size().height.max(encoded.size().width))?;
        let region = scratch.resizers.filters.prepare(&plan.view, self.interpolation, 1);
        let pixels = encoded.decode(region, &mut scratch.decoded)?;
        let decoded = Instant::now();
        let own = self.render(&plan, &mut scratch.resizers, &mut pixels.rows(region), slot)?;
        scratch.tally.resize += decoded.elapsed();
        scratch.tally.turbo_jpegs += u64::from(is_jpeg);
        Ok(own)
    }

    fn plan(&self, image: Size, rng: &Rng) -> Result<Plan, Fault> {
        let mut rng = rng.clone();
        let (size, view) = match self.size {
            Some(size) => (size, self.crop.view(image, size, &mut rng)),
            None => {
                let size = check_size(self.crop.size_for(image))?;
                (size, View::stretch(image.rect(), size))
            }
        };
        Ok(Plan { view, size, flip: rng.unit() < self.hflip })
    }

    fn render(
        &self,
        plan: &Plan,
        resizers: &mut Resizers,
        rows: &mut impl Rows,
        slot: &mut [u8],
    ) -> Result<Option<OwnArray>, Fault> {
        let layout = self.size.is_none().then(|| self.layout_at(plan.size));
        let mut own =
            layout.map(|layout| zeroed(layout.bytes()).map(|array| (layout, array))).transpose()?;
        let slot = own.as_mut().map_or(slot, |(_, array)| array);
        let Resizers { filters, best, plain } = resizers;
        match Best::detect() {
            Some(kernels) => self.render_with(kernels, plan, filters, best, rows, slot)?,
            None => self.render_with(Plain, plan, filters, plain, rows, slot)?,
        }
        Ok(own)
    }

    fn render_with<K: Kernels>(
        &self,
        kernels: K,
        &Plan { view, size, flip }: &Plan,
        filters: &Filters,
        resizer: &mut Resizer<K>,
        rows: &mut impl Rows,
        slot: &mut [u8],
    ) -> Result<(), Fault> {
        let (output, target) = (&self.output, view.target());
        if target != size.rect() {
            let black = [&mut vec![0; size.width][..]];
            (0..size.height).for_each(|y| output.write(Plain, &black, (y, 0), size, slot));
        }
        let left = if flip { size.width - target.left - target.width } else { target.left };
        let mut write = output.writer(kernels, Rect { left, ..target }, size, slot);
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
}
