//! One dataset as a value of each row.

use std::sync::Arc;

use bytes::Bytes;
use shardline_core::array::{DType, Layout};
use shardline_core::error::{DataError, Place};
use shardline_core::format::npy;
use shardline_core::runtime::memory::{OutOfMemory, copied, zeroed};
use shardline_core::source::Value;
use shardline_core::{Error, Interrupt, Result};

use super::{Array, ChunkCache, Reading, heap};
use crate::format::cf::Packing;
use crate::format::selection::Axis;

/// Comes before the type of the elements, or before `S` for text, where rows vary in length.
const VARIABLE: &str = "vlen:";
const PROBED_ROWS: u64 = 256;

pub struct Variable {
    pub array: Arc<Array>,
    pub packing: Packing,
    /// Whether to apply that. Unless the caller says, packed numbers are refused.
    pub decode_cf: Option<bool>,
}

pub struct Column {
    pub array: Arc<Array>,
    /// `None` for strings.
    row: Option<Layout>,
    is_big_endian: bool,
    /// With the stored type, if `row` has the decoded one.
    packing: Option<(Packing, DType)>,
    /// For rows of variable length: about how many bytes each has.
    heap_bytes: Option<u64>,
}

/// Those of some rows.
pub enum Values {
    /// End to end, with their count.
    Even(Bytes, usize),
    Uneven(Vec<(Layout, Bytes)>),
}

impl Column {
    pub fn new(variable: Variable, interrupt: &Interrupt) -> Result<Column> {
        let Variable { array, packing, decode_cf } = variable;
        let (whole, shape) = (array.descr.as_deref().unwrap_or("compound"), &array.grid.shape);
        let descr = whole.strip_prefix(VARIABLE).unwrap_or(whole);
        let mut row = npy::dtype(descr)
            .and_then(|dtype| Layout::new(dtype, shape[1..].iter().map(|&n| n as usize).collect()));
        if row.is_none() && !(descr.get(1..2) == Some("S") && shape.len() == 1) {
            let cause = format!(
                "{} has the type {descr} and shape {shape:?}, but a row must be numbers or one string",
                array.name
            );
            return Err(Place::at(&array.store().url, 0).blame(cause).into());
        }
        let (is_big_endian, is_variable) = (descr.starts_with('>'), descr != whole);
        let packing = match (row.as_mut().filter(|_| !is_variable), decode_cf) {
            (Some(row), None) if packing.changes_numbers(row.dtype) => {
                return Err(Error::invalid(format!(
                    "{}: {} is packed by scale_factor, add_offset or _Unsigned; for the values that \
                     xarray gives, load shardline.hdf5.Rows(files, names, decode_cf=True), or for \
                     the stored numbers decode_cf=False",
                    array.store().url,
                    array.name
                )));
            }
            (Some(Layout { dtype, .. }), Some(true)) => {
                let stored = std::mem::replace(dtype, packing.dtype(*dtype));
                Some((packing, stored))
            }
            _ => None,
        };
        let mut column =
            Column { is_big_endian, array: array.clone(), row, packing, heap_bytes: None };
        if is_variable {
            let rows = Vec::from_iter(0..shape[0].min(PROBED_ROWS));
            let how =
                Reading { cache: &ChunkCache::new(0), threads: 1, keeps_all: false, interrupt };
            let stored = column.stored(&rows, &mut vec![None; rows.len()], &how)?;
            let elements: u64 = heap::references(&stored).iter().map(|own| own.length).sum();
            let bytes = (elements * column.dtype().size() as u64).min(array.store().stamp.size);
            column.heap_bytes = Some(bytes / rows.len().max(1) as u64);
        }
        Ok(column)
    }

    /// As it is stored.
    fn dtype(&self) -> DType {
        let row = self.row.as_ref().map_or(DType::Uint8, |row| row.dtype);
        self.packing.as_ref().map_or(row, |own| own.1)
    }

    pub fn row_bytes(&self) -> u64 {
        self.array.grid.row_bytes().saturating_add(self.heap_bytes.unwrap_or(0))
    }

    /// The rows that are fetched together.
    pub fn chunk_rows(&self) -> u64 {
        let grid = &self.array.grid;
        if grid.has_slabs() && self.heap_bytes.is_none() { grid.chunk_shape[0] } else { 1 }
    }

    /// What one row needs decoded.
    pub fn slab_bytes(&self) -> u64 {
        let grid = &self.array.grid;
        if grid.has_slabs() { grid.slab_bytes() } else { 0 }
    }

    /// The rows end to end. Each one that is lost has its error set.
    fn stored(
        &self,
        rows: &[u64],
        errors: &mut [Option<DataError>],
        how: &Reading,
    ) -> Result<Vec<u8>> {
        let grid = &self.array.grid;
        let mut bytes = zeroed((grid.row_bytes() as usize).saturating_mul(rows.len()))?;
        let rest = grid.shape[1..].iter().map(|&length| Axis::from(0..length));
        let axes: Vec<_> = [Axis::List(rows.to_vec())].into_iter().chain(rest).collect();
        for loss in self.array.read(&axes, &mut bytes, how)? {
            loss.rows
                .iter()
                .for_each(|&at| _ = errors[at].get_or_insert_with(|| loss.error.clone()));
        }
        Ok(bytes)
    }

    pub fn read(
        &self,
        rows: &[u64],
        errors: &mut [Option<DataError>],
        how: &Reading,
    ) -> Result<Values> {
        let (stored, dtype) = (self.stored(rows, errors, how)?, self.dtype());
        let native = |mut bytes: Vec<u8>| {
            if self.is_big_endian {
                dtype.swap_bytes(&mut bytes);
            }
            bytes
        };
        if self.heap_bytes.is_none() {
            let bytes = match &self.packing {
                Some((packing, _)) => packing.decode(dtype, native(stored))?,
                None => native(stored),
            };
            return Ok(Values::Even(bytes.into(), rows.len()));
        }
        let references = heap::references(&stored);
        let values = heap::read(&self.array, &references, dtype.size() as u64, how.interrupt)?;
        let each = values.into_iter().zip(errors).map(|(value, error)| {
            let bytes = value.map_err(|fault| _ = error.get_or_insert(fault)).unwrap_or_default();
            let bytes = if self.is_big_endian { native(bytes.into()).into() } else { bytes };
            (Layout { dtype, shape: vec![bytes.len() / dtype.size()] }, bytes)
        });
        Ok(Values::Uneven(each.collect()))
    }

    pub fn value<'a>(&'a self, values: &'a Values, at: usize) -> Value<'a> {
        match (values, &self.row, values.bytes(at)) {
            (Values::Uneven(each), Some(_), bytes) => Value::Array(&each[at].0, bytes),
            (_, Some(layout), bytes) => Value::Array(layout, bytes),
            (_, None, bytes) => Value::Bytes(
                &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)],
            ),
        }
    }
}

impl Values {
    fn bytes(&self, at: usize) -> &[u8] {
        match self {
            Values::Even(all, count) => &all[at * (all.len() / count)..][..all.len() / count],
            Values::Uneven(each) => &each[at].1,
        }
    }

    /// A copy of one row's.
    pub fn only(&self, at: usize) -> Result<Values, OutOfMemory> {
        let bytes = copied(self.bytes(at))?.into();
        Ok(match self {
            Values::Even(..) => Values::Even(bytes, 1),
            Values::Uneven(each) => Values::Uneven(vec![(each[at].0.clone(), bytes)]),
        })
    }
}
