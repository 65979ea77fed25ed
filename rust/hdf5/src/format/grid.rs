//! A variable's chunks, checked once and then found by number.

use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::filters::{Filter, Pipeline};
use super::table::{Padding, Variable};
use shardline_core::limits;

/// A contiguous dataset is read as chunks of about this size.
const SLICE_BYTES: u64 = 1 << 20;
const MAX_PLAIN_SLAB_BYTES: u64 = 64 << 20;
const MAX_AXES: usize = 32;

/// A scalar has one axis here.
#[derive(Clone)]
pub struct Grid {
    pub shape: Vec<u64>,
    pub chunk_shape: Vec<u64>,
    pub element_bytes: usize,
    pub chunk_bytes: usize,
    pub pipeline: Pipeline,
    pub fill: Vec<u8>,
    pub padding: Padding,
    /// Chunks along each axis. They are numbered in C order.
    counts: Vec<u64>,
    pub storage: Storage,
}

#[derive(Clone)]
pub enum Storage {
    /// By number. The others hold the fill value.
    Chunked(Vec<Stored>),
    Contiguous(Stored),
    Inline(Vec<u8>),
}

#[derive(Clone)]
pub struct Stored {
    pub number: u64,
    pub range: Range<u64>,
    pub mask: u32,
    pub href: Option<Arc<str>>,
}

impl Grid {
    /// `data` is the part of the file in which chunks can lie. An error reads on from the dataset's
    /// name.
    pub fn new(variable: &Variable, data: Range<u64>) -> Result<Grid, String> {
        let element = variable.element_bytes;
        let or_scalar = |shape: &Vec<u64>| if shape.is_empty() { vec![1] } else { shape.clone() };
        let shape = variable.shape.as_ref().map(or_scalar).ok_or("has no shape")?;
        let bytes = |shape: &[u64]| shape.iter().try_fold(element, |n, &m| n.checked_mul(m.max(1)));
        if element == 0 || bytes(&shape).is_none_or(|n| n >= 1 << 63) || shape.len() > MAX_AXES {
            return Err(format!("has an impossible shape, {shape:?}"));
        }
        let chunk_shape = variable.chunk_shape.clone().unwrap_or_else(|| slices(&shape, element));
        let is_sound = chunk_shape.len() == shape.len() && !chunk_shape.contains(&0);
        let chunk_bytes = bytes(&chunk_shape).filter(|_| is_sound);
        let chunk_bytes =
            chunk_bytes.ok_or(format!("has impossible chunks, of {chunk_shape:?}"))?;
        limits::DECOMPRESSED_BYTES
            .check(chunk_bytes)
            .map_err(|exceeded| format!("has chunks of {chunk_bytes} bytes, which {exceeded}"))?;
        let filters = variable.filters.iter().map(|name| {
            Filter::named(name).ok_or_else(|| format!("has the unknown filter {name:?}"))
        });
        let pipeline = Pipeline {
            filters: filters.collect::<Result<_, _>>()?,
            may_check_first: variable.may_check_first,
            element_bytes: element as usize,
        };
        if pipeline.filters.len() > 32 {
            return Err("has too many filters".into());
        }
        let decoded = |text: &String, what, length| {
            let bytes = BASE64_STANDARD.decode(text).ok().filter(|b| b.len() as u64 == length);
            bytes.ok_or(format!("has {what} that is not {length} bytes in base64"))
        };
        let fill = variable.fill.as_ref().map(|text| decoded(text, "a fill value", element));
        let mut grid = Grid {
            counts: shape.iter().zip(&chunk_shape).map(|(n, &m)| n.div_ceil(m)).collect(),
            element_bytes: element as usize,
            chunk_bytes: chunk_bytes as usize,
            fill: fill.transpose()?.unwrap_or_default(),
            padding: variable.padding,
            storage: Storage::Chunked(Vec::new()),
            shape,
            chunk_shape,
            pipeline,
        };
        grid.storage = match &variable.inline {
            Some(text) if variable.chunk_shape.is_none() && variable.filters.is_empty() => {
                Storage::Inline(decoded(text, "compact data", grid.bytes())?)
            }
            Some(_) => return Err("has compact data and chunks".into()),
            None => grid.place(variable, data)?,
        };
        Ok(grid)
    }

    fn place(&self, variable: &Variable, data: Range<u64>) -> Result<Storage, String> {
        let is_chunked = variable.chunk_shape.is_some();
        let whole = if is_chunked { self.chunk_bytes as u64 } else { self.bytes() };
        let mut all = Vec::with_capacity(variable.chunks.len());
        for chunk in &variable.chunks {
            let wrong = |why: &str| Err(format!("has a chunk at {:?} that {why}", chunk.position));
            let range = chunk.offset..chunk.offset.saturating_add(chunk.bytes);
            let axes = || chunk.position.iter().zip(&self.chunk_shape).zip(&self.shape);
            if is_chunked && chunk.position.len() != self.shape.len()
                || axes().any(|((at, side), length)| at % side != 0 || at >= length)
            {
                return wrong("is not on its grid");
            }
            if chunk.href.is_none() && (range.start < data.start || range.end > data.end) {
                return wrong(&format!("would lie at bytes {range:?}, outside the file's data"));
            }
            if self.pipeline.applied(chunk.mask).next().is_none() && chunk.bytes != whole {
                return wrong(&format!("takes {} bytes, not {whole}", chunk.bytes));
            }
            let number = self.number(axes().map(|((at, side), _)| at / side));
            all.push(Stored { number, range, mask: chunk.mask, href: chunk.href.clone() });
        }
        all.sort_unstable_by_key(|chunk| chunk.number);
        if let Some(pair) = all.windows(2).find(|pair| pair[0].number == pair[1].number) {
            return Err(format!("has two chunks at {:?}", self.position(pair[0].number)));
        }
        match &all[..] {
            _ if is_chunked || all.is_empty() => Ok(Storage::Chunked(all)),
            [one] if self.pipeline.filters.is_empty() => Ok(Storage::Contiguous(one.clone())),
            _ => Err("has filters or several chunks, but no chunk shape".into()),
        }
    }

    /// The same chunks in a `shape` that is no smaller. `None` unless its fill value is known.
    pub fn extended(&self, shape: Vec<u64>) -> Option<Grid> {
        let Storage::Chunked(chunks) = &self.storage else { return None };
        let bytes =
            shape.iter().try_fold(self.element_bytes as u64, |n, &m| n.checked_mul(m.max(1)));
        let is_larger = shape.iter().zip(&self.shape).all(|(new, old)| new >= old);
        let is_valid = is_larger && shape.len() == self.shape.len() && bytes? < 1 << 63;
        (is_valid && !self.fill.is_empty()).then(|| {
            let counts = shape.iter().zip(&self.chunk_shape).map(|(n, &m)| n.div_ceil(m)).collect();
            let mut grid = Grid { shape, counts, ..self.clone() };
            let renumbered = chunks.iter().map(|chunk| {
                let places = self.position(chunk.number).into_iter().zip(&self.chunk_shape);
                Stored { number: grid.number(places.map(|(at, side)| at / side)), ..chunk.clone() }
            });
            grid.storage = Storage::Chunked(renumbered.collect());
            grid
        })
    }

    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.element_bytes as u64
    }

    pub fn row_bytes(&self) -> u64 {
        self.shape[1..].iter().product::<u64>() * self.element_bytes as u64
    }

    /// How many chunks one row runs through.
    pub fn chunks_in_row(&self) -> u64 {
        self.counts[1..].iter().product()
    }

    /// The size of the chunks that one row runs through.
    pub fn slab_bytes(&self) -> u64 {
        self.chunks_in_row().saturating_mul(self.chunk_bytes as u64)
    }

    /// Whether rows are best read by whole chunks. Without filters there is a choice.
    pub fn has_slabs(&self) -> bool {
        !self.pipeline.filters.is_empty() || self.slab_bytes() <= MAX_PLAIN_SLAB_BYTES
    }

    pub fn has_gaps(&self) -> bool {
        matches!(&self.storage, Storage::Chunked(all) if (all.len() as u64) < self.counts.iter().product())
    }

    pub fn stored(&self) -> &[Stored] {
        match &self.storage {
            Storage::Chunked(all) => all,
            Storage::Contiguous(one) => std::slice::from_ref(one),
            Storage::Inline(_) => &[],
        }
    }

    /// From a chunk's place along each axis.
    pub fn number(&self, places: impl Iterator<Item = u64>) -> u64 {
        places.zip(&self.counts).fold(0, |number, (place, count)| number * count + place)
    }

    /// Of a chunk's first element.
    pub fn position(&self, mut number: u64) -> Vec<u64> {
        let mut position = self.chunk_shape.clone();
        for (at, count) in position.iter_mut().zip(&self.counts).rev() {
            (*at, number) = (*at * (number % count), number / count);
        }
        position
    }

    /// The bytes that chunk `number` has of a dataset that is not chunked. It may be truncated.
    pub fn slice(&self, number: u64) -> Range<u64> {
        let position = self.position(number);
        let flat = |sum: u64, (at, length): (u64, &u64)| sum * length + at;
        let ends = position.iter().zip(&self.chunk_shape).zip(&self.shape);
        let last = ends.map(|((at, side), &length)| (at + side).min(length) - 1);
        let last = last.zip(&self.shape).fold(0, flat);
        let first = position.into_iter().zip(&self.shape).fold(0, flat);
        first * self.element_bytes as u64..(last + 1) * self.element_bytes as u64
    }
}

/// A chunk shape whose chunks are runs of the whole in C order.
fn slices(shape: &[u64], element: u64) -> Vec<u64> {
    let mut room = SLICE_BYTES / element;
    let mut sides = shape.to_vec();
    for side in sides.iter_mut().rev() {
        let whole = (*side).max(1);
        (*side, room) = (whole.min(room).max(1), room / whole);
    }
    sides
}
