//! Decides how a dataset gets into the copy, and with which chunks.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::tiling::{self, Shape, Tile, counts, product};
use crate::format::table::Variable;
use shardline_core::{Error, Result};

/// The HDF Group's advice for object stores.
pub const GOOD_CHUNK_BYTES: RangeInclusive<u64> = 2 << 20..=16 << 20;
const USUAL_CHUNK_BYTES: u64 = 4 << 20;
const MAX_CHUNK_BYTES: u64 = 1 << 30;
/// The size of a variable-length element is unknown until it is read.
const OBJECT_BYTES: u64 = 32 << 10;
const USUAL_BLOCK_BYTES: u64 = 32 << 20;
/// With fewer than one chunk in so many, the time would go into reading those that are missing.
const SPARSE: u64 = 256;
const MAX_EMPTY_SLOTS: u64 = 1 << 18;
const MAX_SLOTS: u64 = 1 << 24;

/// What libhdf5 tells of a dataset, and the chunks that the caller asks for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    /// As messages call it.
    pub name: String,
    pub variable: Variable,
    /// The length that each axis may grow to, if it has a limit.
    pub limits: Vec<Option<u64>>,
    pub stored_bytes: u64,
    pub stored_chunks: u64,
    /// Whether its values hold references or have variable lengths.
    pub has_objects: bool,
    /// Whether its values lie in other datasets or files.
    pub is_elsewhere: bool,
    /// Whether libhdf5 can apply its filters to chunks of another shape, without loss.
    pub can_refilter: bool,
    pub chunk_size: Option<u64>,
    /// -1 is a whole axis.
    pub chunks: Option<Vec<i64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// libhdf5 copies it as it is stored.
    Object,
    /// h5py reads and writes its values.
    Values,
    /// Its chunks go over one by one.
    Chunks,
    /// The core encodes new ones.
    Encode,
}

pub struct Plan {
    pub facts: Facts,
    pub route: Route,
    /// Those of its chunks in the copy.
    pub sides: Option<Shape>,
    /// The positions of its chunks, if some are missing.
    written: Option<Vec<Shape>>,
    /// Those that new chunks have then.
    touched: Option<BTreeSet<Shape>>,
}

impl Plan {
    /// `written` lists the positions of its chunks.
    pub fn new(facts: Facts, written: impl FnOnce() -> Result<Vec<Shape>>) -> Result<Plan> {
        let mut plan =
            Plan { facts, route: Route::Object, sides: None, written: None, touched: None };
        plan.sides = match &plan.facts.chunks {
            Some(given) => Some(plan.checked(given)?),
            None => plan.old_sides().map(|old| plan.fitted(old)),
        };
        plan.choose_route()?;
        if let Some(old) = plan.facts.variable.chunk_shape.clone()
            && (1..product(&counts(plan.shape(), &old))).contains(&plan.facts.stored_chunks)
        {
            let written = written()?;
            let new = plan.sides.as_ref().filter(|_| plan.route == Route::Encode);
            plan.touched = new.map(|new| tiling::touching(plan.shape(), new, &old, &written));
            plan.written = Some(written);
        }
        Ok(plan)
    }

    pub fn shape(&self) -> &[u64] {
        self.facts.variable.shape.as_deref().unwrap_or_default()
    }

    pub fn old_sides(&self) -> Option<&[u64]> {
        self.facts.variable.chunk_shape.as_deref()
    }

    pub fn is_rechunked(&self) -> bool {
        self.sides.as_deref() != self.old_sides()
    }

    fn can_rechunk(&self) -> bool {
        let Facts { variable, is_elsewhere, can_refilter, .. } = &self.facts;
        variable.obstacle.is_none() || !variable.dtype.is_null() && !is_elsewhere && *can_refilter
    }

    /// A side is cut to the length that its axis can have.
    fn checked(&self, given: &[i64]) -> Result<Shape> {
        let (Facts { name, variable, limits, .. }, shape) = (&self.facts, self.shape());
        let refuse = |cause| Err(Error::Invalid(cause));
        if let Some(obstacle) = variable.obstacle.as_ref().filter(|_| !self.can_rechunk()) {
            return refuse(format!("{name} cannot be rechunked, since it has {obstacle}"));
        }
        let is_side = |&side: &i64| side == -1 || side >= 1;
        if given.len() != shape.len() || shape.is_empty() || !given.iter().all(is_side) {
            return refuse(format!("chunks of {given:?} do not fit {name}, of {shape:?}"));
        }
        let sides = given.iter().zip(shape).zip(limits).map(|((&side, &length), limit)| {
            u64::try_from(side).map_or(length, |side| side.min(limit.unwrap_or(side))).max(1)
        });
        let sides: Shape = sides.collect();
        if product(&sides).saturating_mul(variable.element_bytes) > MAX_CHUNK_BYTES {
            return refuse(format!("chunks of {sides:?} for {name} would be larger than 1 GiB"));
        }
        Ok(sides)
    }

    fn fitted(&self, old: &[u64]) -> Shape {
        let (size, element) = (self.facts.chunk_size, self.facts.variable.element_bytes.max(1));
        let good = size.map_or(GOOD_CHUNK_BYTES, |size| size / 2 + 1..=size);
        let now = product(old).saturating_mul(element);
        let is_whole = counts(self.shape(), old).iter().all(|&count| count == 1);
        let is_good = good.contains(&now) || is_whole && now <= *good.end();
        if is_good || !self.can_rechunk() || self.facts.has_objects || self.facts.stored_bytes == 0
        {
            return old.into();
        }
        tiling::scaled(old, self.shape(), size.unwrap_or(USUAL_CHUNK_BYTES) / element)
    }

    fn choose_route(&mut self) -> Result<()> {
        let Facts { ref name, stored_chunks, has_objects, is_elsewhere, .. } = self.facts;
        let is_ours = self.facts.variable.obstacle.is_none() && self.sides.is_some();
        self.route = match (is_ours, self.is_rechunked()) {
            (true, false) => Route::Chunks,
            (true, true) => Route::Encode,
            (false, true) => Route::Values,
            // libhdf5's own copy would lose references, and variable-length fill values.
            (false, false) if has_objects && !is_elsewhere => Route::Values,
            (false, false) => Route::Object,
        };
        let (slots, needed) = (self.slots(), stored_chunks.saturating_mul(16));
        if self.facts.chunks.is_none() && !has_objects && slots > needed.max(MAX_EMPTY_SLOTS) {
            (self.route, self.sides) = (Route::Object, self.old_sides().map(Vec::from));
        } else if self.route != Route::Object && slots > needed.max(MAX_SLOTS) {
            return Err(Error::invalid(format!(
                "{name} may grow to {:?}, and would need an index of {} chunks; give it larger ones",
                self.extent(),
                HumanCount(slots)
            )));
        }
        Ok(())
    }

    /// The shape that it may grow to, along the axes that have a limit.
    fn extent(&self) -> Shape {
        let axes = self.facts.limits.iter().zip(self.shape());
        axes.map(|(limit, &length)| limit.unwrap_or(length)).collect()
    }

    /// A new index has one for each chunk, written or not.
    pub(super) fn slots(&self) -> u64 {
        self.sides.as_ref().map_or(0, |sides| product(&counts(&self.extent(), sides)))
    }

    /// At most so many will be stored.
    pub(super) fn chunks(&self) -> u64 {
        let stored = self.facts.stored_chunks;
        let Some(sides) = self.sides.as_ref().filter(|_| self.is_rechunked()) else {
            return stored;
        };
        // An old chunk that is off the new grid touches one more along each axis.
        let spanned = counts(self.old_sides().unwrap_or(self.shape()), sides);
        let touched = product(&spanned.iter().map(|count| count + 1).collect::<Shape>());
        stored.saturating_mul(touched).min(product(&counts(self.shape(), sides)))
    }

    /// They cover all that was written, and each fits in memory.
    pub fn blocks(&self) -> Vec<Tile> {
        let (shape, ones) = (self.shape(), vec![1; self.shape().len()]);
        let mut row = ones.clone();
        row.last_mut().into_iter().zip(shape.last()).for_each(|(side, &length)| *side = length);
        let old = self.old_sides().unwrap_or(&row);
        let (new, element_bytes) = match self.facts.has_objects {
            true => (&ones, OBJECT_BYTES),
            false => (self.sides.as_ref().unwrap_or(&ones), self.facts.variable.element_bytes),
        };
        let is_sparse = self.written.as_ref().is_some_and(|written| {
            (written.len() as u64).saturating_mul(SPARSE) < product(&counts(shape, old))
        });
        let least = if is_sparse { 0 } else { USUAL_BLOCK_BYTES };
        let sides = tiling::block_sides(shape, old, new, element_bytes, least);
        let block = |start: Shape| tiling::tile_at(&start, &sides, shape);
        match &self.written {
            _ if self.facts.stored_bytes == 0 => Vec::new(),
            Some(written) => {
                tiling::touching(shape, &sides, old, written).into_iter().map(block).collect()
            }
            None => {
                let whole: Tile = shape.iter().map(|&length| 0..length).collect();
                tiling::starts(&whole, &sides).map(block).collect()
            }
        }
    }

    /// Whether a new chunk is stored there. One that holds only fill values is too, if the values
    /// were written, since filling may be turned off.
    pub fn has_chunk_at(&self, position: &Shape) -> bool {
        self.touched.as_ref().is_none_or(|touched| touched.contains(position))
    }
}
