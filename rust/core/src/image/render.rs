//! The way of one image through the stages: draw, resample, augment, normalize, erase.

use std::time::Instant;

use smallvec::SmallVec;

use super::augment::{Affine, Workspace};
use super::canvas::Canvas;
use super::codec::check_size;
use super::geometry::{Placement, View};
use super::kernels::{Best, Kernels, Plain};
use super::output::Order;
use super::pixels::Depth;
use super::resample::{Recipe, Resampler};
use super::source::Source;
use super::{Counters, ImageError, Interpolation, MAX_KEPT_BYTES, Size, Transform, raw};
use crate::array::{DType, Layout};
use crate::runtime::memory::zeroed;
use crate::sampler::Rng;

/// Keep the random numbers of the later stages apart from those of a view, which has its number.
const AUGMENT: u64 = 1 << 32;
const FUNCTION: u64 = 2 << 32;
const ERASE: u64 = 3 << 32;
const VFLIP: u64 = 4 << 32;

/// A thread's working memory, kept from image to image.
#[derive(Default)]
pub struct Scratch {
    resampler: Resampler,
    canvas: Canvas,
    workspace: Workspace,
    pub counters: Counters,
}

impl Scratch {
    /// Must be called after each sample, whether or not it failed.
    #[inline]
    pub fn end_sample(&mut self) {
        self.resampler.end_sample();
    }
}

/// An image of a transform that has no size, with its layout.
pub type OwnArray = (Layout, Vec<u8>);

/// The crop of a transform that draws none, before its flip: the same in every epoch.
pub struct CachedCrop {
    image: Size,
    canvas: Canvas,
}

impl CachedCrop {
    pub fn memory(&self) -> usize {
        self.canvas.levels.len()
    }
}

pub struct Request<'a> {
    pub data: &'a [u8],
    /// The layout of `data`, if that is pixels and not encoded.
    pub raw: Option<&'a Layout>,
    /// Whether the format that holds `data` means it to be turned upright.
    pub is_upright: bool,
    /// The numbers that the names in the transform's `raw` stand for.
    pub named_sides: &'a [usize],
    /// Whether other outputs of the sample may read `data` too.
    pub is_shared: bool,
    /// With this, `data` is not looked at.
    pub cached: Option<&'a CachedCrop>,
    pub wants_cached: bool,
    /// That of its batch's bucket, or else the transform's.
    pub size: Option<Size>,
    /// The image whose crop it takes.
    pub leader: Option<&'a Rendered>,
    /// Names the image to the caller's function.
    pub name: &'a dyn Fn() -> Vec<u8>,
}

#[derive(Default)]
pub struct Rendered {
    pub own: Option<OwnArray>,
    /// One for each view.
    pub placements: SmallVec<[Placement; 1]>,
    /// In order, each with the number of its view.
    warps: Vec<(usize, Affine)>,
    pub cached: Option<CachedCrop>,
}

impl Rendered {
    pub fn warps_of(&self, view: usize) -> impl Iterator<Item = &Affine> {
        self.warps.iter().filter(move |own| own.0 == view).map(|own| &own.1)
    }
}

impl Transform {
    /// Fills `slot`, which has this transform's `layout`. Without one, gives a new array instead.
    pub fn apply(
        &self,
        request: &Request,
        rng: &Rng,
        scratch: &mut Scratch,
        slot: &mut [u8],
    ) -> Result<Rendered, ImageError> {
        let (views, is_fixed) =
            (self.views.unwrap_or(1), self.is_fixed() && request.leader.is_none());
        let is_shared = request.is_shared || views > 1 && !is_fixed;
        let raw = request.cached.is_none().then(|| {
            raw::pixels_in(request.data, request.raw, self.raw.as_ref(), request.named_sides)
        });
        let raw = raw.transpose()?;
        let mut source = match &raw {
            None => None,
            Some(Some((layout, pixels))) => Some(Source::raw(pixels, layout, self.reading)?),
            Some(None) => {
                let exif_transpose = self.exif_transpose.unwrap_or(request.is_upright);
                Some(Source::open(
                    request.data,
                    super::source::Reading { exif_transpose, ..self.reading },
                )?)
            }
        };
        let upright = source.as_ref().map(|source| source.orientation.upright(source.size));
        let image =
            upright.or(request.cached.map(|cached| cached.image)).expect("it has one of them");
        let (mut rendered, view_bytes) = (Rendered::default(), slot.len() / views);
        let keeps_depth = self.keeps_depth(source.as_ref())?;
        let is_cacheable = is_fixed && !keeps_depth && (request.wants_cached || views > 1);
        for view in 0..views {
            let rng = if self.views.is_some() { rng.with(view as u64) } else { rng.clone() };
            let (placement, interpolation) = self.draw(image, request, view, rng.clone())?;
            rendered.placements.push(placement);
            let slot = match request.size {
                Some(_) => &mut slot[view * view_bytes..][..view_bytes],
                None => {
                    let layout = self.layout_at(placement.size);
                    let array = zeroed(layout.bytes())?;
                    &mut rendered.own.insert((layout, array)).1
                }
            };
            let Scratch { resampler, canvas, counters, .. } = scratch;
            let (may_shrink, fill) = (self.scaled_decode, self.crop.fill());
            let recipe = Recipe {
                placement,
                interpolation,
                first_pass: self.first_pass,
                may_shrink,
                is_shared,
                keeps_depth,
                fill,
                output: &self.output,
            };
            let is_direct = !is_cacheable && self.augments.is_empty() && self.function.is_none();
            match (request.cached.or(rendered.cached.as_ref()), &mut source) {
                (Some(cached), _) => canvas.copy_from(&cached.canvas)?,
                (None, None) => unreachable!("it is opened unless there is a cached crop"),
                (None, Some(source)) if is_direct => {
                    resampler.run(source, &recipe, slot, counters)?;
                    self.repeat_warps(request, view, placement.size, slot)?;
                    self.erase(placement.size, &rng, counters, slot);
                    continue;
                }
                (None, Some(source)) => {
                    let placement = Placement { flip: false, vflip: false, ..placement };
                    let recipe = Recipe { placement, output: &self.planes, ..recipe };
                    canvas.reshape(placement.size, self.output.moments.len())?;
                    resampler.run(source, &recipe, &mut canvas.levels, counters)?;
                    if is_cacheable {
                        let cached =
                            rendered.cached.insert(CachedCrop { image, canvas: Canvas::default() });
                        cached.canvas.copy_from(canvas)?;
                    }
                }
            }
            scratch.workspace.warps.clear();
            self.finish(request, &placement, &rng, scratch, slot)?;
            rendered.warps.extend(scratch.workspace.warps.drain(..).map(|own| (view, own)));
            self.repeat_warps(request, view, placement.size, slot)?;
            self.erase(placement.size, &rng, &mut scratch.counters, slot);
        }
        Ok(rendered)
    }

    /// Whether the source has 16 bits, and they reach the output.
    fn keeps_depth(&self, source: Option<&Source>) -> Result<bool, ImageError> {
        let is_deep = source.is_some_and(|source| source.format.depth != Depth::Byte);
        let (has_room, is_changed) = (
            self.output.dtype != DType::Uint8,
            !self.augments.is_empty() || self.function.is_some(),
        );
        if is_deep && self.refuses_deep_grey && source.is_some_and(|own| own.format.channels == 1) {
            return Err(ImageError::Corrupt("image", "it is grey, with 16 bits".into()));
        }
        if has_room && !is_changed && source.is_some_and(Source::loses_depth) {
            let cause = "Pillow gives only 8 of its bits; store it as PNG, or use dtype=\"uint8\"";
            return Err(ImageError::Corrupt("image", cause.into()));
        }
        // In colour it is a picture like any other, but one grey channel holds measurements.
        if is_deep && has_room && is_changed && self.output.moments.len() == 1 {
            let cause = "it has 16 bits, of which augment= and apply= would keep 8; use the loader's map=, or dtype=\"uint8\"";
            return Err(ImageError::Corrupt("image", cause.into()));
        }
        Ok(is_deep && has_room && !is_changed)
    }

    /// Those of the image that it follows, on the finished output, so that depth keeps its bits.
    fn repeat_warps(
        &self,
        request: &Request,
        view: usize,
        size: Size,
        slot: &mut [u8],
    ) -> Result<(), ImageError> {
        let Some(leader) = request.leader else { return Ok(()) };
        for warp in leader.warps_of(view) {
            let (channels, element) = (self.output.moments.len(), self.element_bytes());
            let (mut black, mut canvas) = ([0f32; 4], Canvas::default());
            let fill = &mut bytemuck::cast_slice_mut(&mut black)[..channels * element];
            if self.output.dtype.is_float() {
                canvas.reshape(Size { height: 1, width: 1 }, channels)?;
                canvas.levels.fill(0);
                self.write(Plain, &mut canvas, fill);
            }
            let each =
                if matches!(self.output.order, Order::Planar) { element } else { fill.len() };
            for (plane, fill) in slot.chunks_exact_mut(size.area() * each).zip(fill.chunks(each)) {
                warp.repeat(leader.placements[view].size, size, plane, fill);
            }
        }
        Ok(())
    }

    fn draw(
        &self,
        image: Size,
        request: &Request,
        view: usize,
        mut rng: Rng,
    ) -> Result<(Placement, Interpolation), ImageError> {
        let placement = match request.leader {
            Some(Rendered { placements, .. }) => {
                let usual = if self.frame().is_whole { image } else { placements[view].size };
                placements[view].for_follower(image, request.size.unwrap_or(usual))?
            }
            None => self.place(image, request.size, &mut rng)?,
        };
        Ok((placement, self.interpolations[rng.below(self.interpolations.len() as u64) as usize]))
    }

    fn place(
        &self,
        image: Size,
        size: Option<Size>,
        rng: &mut Rng,
    ) -> Result<Placement, ImageError> {
        let vflip = self.vflip > 0.0 && rng.with(VFLIP).unit() < self.vflip;
        let (size, view) = match size {
            Some(size) => (size, self.crop.view(image, size, rng)),
            None => {
                let size = check_size(self.crop.size_for(image))?;
                (size, View::stretch(image.rect(), size))
            }
        };
        if self.crop.is_too_small(&view, size) {
            let cause = "it is smaller than the crop; pass pad_if_needed=True";
            return Err(ImageError::Corrupt("image", cause.into()));
        }
        let (flip, padding_mode) = (rng.unit() < self.hflip, self.crop.padding_mode());
        let rows = view.rows.on_grid(self.grid[0], image.height, size.height);
        let view =
            View { rows, columns: view.columns.on_grid(self.grid[1], image.width, size.width) };
        Ok(Placement { image, view, size, flip, vflip, padding_mode })
    }

    /// From the canvas to `slot`.
    fn finish(
        &self,
        request: &Request,
        &Placement { flip, vflip, .. }: &Placement,
        rng: &Rng,
        Scratch { resampler, canvas, workspace, counters }: &mut Scratch,
        slot: &mut [u8],
    ) -> Result<(), ImageError> {
        let (started, size) = (Instant::now(), canvas.size);
        if flip {
            crate::runtime::cpu::vectorized(
                #[inline(always)]
                || canvas.mirror(),
            );
        }
        if vflip {
            canvas.turn_over();
        }
        for (key, augment) in (AUGMENT..).zip(&self.augments) {
            augment.apply(canvas, workspace, rng.with(key))?;
        }
        let augmented = Instant::now();
        if let Some(function) = &self.function {
            resampler.release_lease();
            let shape = vec![size.height, size.width, canvas.channels()];
            let (layout, seed) = (Layout { dtype: DType::Uint8, shape }, rng.with(FUNCTION).bits());
            canvas.interleaved(|pixels| {
                function(&layout, pixels, seed, &(request.name)()).map_err(ImageError::Caller)
            })?;
        }
        let changed = Instant::now();
        match Best::detect() {
            Some(kernels) => self.write(kernels, canvas, slot),
            None => self.write(Plain, canvas, slot),
        }
        counters.augment += augmented - started;
        counters.python += changed - augmented;
        counters.resize += changed.elapsed();
        if canvas.levels.capacity() > MAX_KEPT_BYTES / 8 {
            let warps = std::mem::take(&mut workspace.warps);
            (*canvas, *workspace) = Default::default();
            workspace.warps = warps;
        }
        Ok(())
    }

    fn write(&self, kernels: impl Kernels, canvas: &mut Canvas, slot: &mut [u8]) {
        let size = canvas.size;
        let mut write = self.output.writer(kernels, size.rect(), size, slot);
        let mut planes: SmallVec<[_; 4]> =
            canvas.planes_mut().map(|plane| plane.chunks_exact_mut(size.width)).collect();
        kernels.run(
            #[inline(always)]
            || {
                for y in 0..size.height {
                    let rows: SmallVec<[_; 4]> =
                        planes.iter_mut().flat_map(Iterator::next).collect();
                    write(y, &rows);
                }
            },
        );
    }

    fn erase(&self, size: Size, rng: &Rng, counters: &mut Counters, slot: &mut [u8]) {
        for (key, erasing) in (ERASE..).zip(&self.erasings) {
            let started = Instant::now();
            erasing.apply(&self.output, size, rng.with(key), slot);
            counters.augment += started.elapsed();
        }
    }
}
