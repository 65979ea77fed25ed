//! A finished batch, and one in the making.

use std::any::Any;
use std::sync::Arc;

use super::buffers::Buffer;
use super::ragged::Ragged;
use super::sink::Sink;
use crate::array::Layout;
use crate::error::DataError;
use crate::field::{Item, Shape};
use crate::source::Sample;

#[derive(Default)]
pub struct Batch {
    pub size: usize,
    /// One for each output.
    pub columns: Vec<Column>,
    /// For each sample, whether it is there in its own right and not as a repeat.
    pub mask: Vec<bool>,
    /// For a writer: each sample as it is stored, and why it could not be decoded, if so.
    pub samples: Vec<(Arc<dyn Sample>, Option<DataError>)>,
    /// What a [`Finisher`] has made of the columns.
    pub finished: Option<Box<dyn Any + Send>>,
}

pub enum Column {
    /// `layout` is that of one sample. The buffer may be longer than the batch.
    Array {
        layout: Layout,
        buffer: Buffer,
    },
    /// `layout` is that of one row.
    Ragged {
        layout: Layout,
        rows: Ragged,
    },
    List(Vec<Option<Item>>),
}

/// The caller's work on a batch, done by the thread that ends it. It is also given a seed.
pub type Finisher = Arc<dyn Fn(Batch, u64) -> crate::Result<Box<dyn Any + Send>> + Send + Sync>;

impl Column {
    /// With room for `samples`, for a shape that is not one array.
    pub fn growing(shape: Shape, samples: usize) -> Column {
        match shape {
            Shape::Ragged(layout) => Column::Ragged { layout, rows: Ragged::new(samples) },
            _ => Column::List((0..samples).map(|_| None).collect()),
        }
    }

    pub fn sink(&mut self) -> Sink<'_> {
        match self {
            Column::Array { layout, buffer } => Sink::array(layout, buffer.bytes_mut()),
            Column::Ragged { rows, .. } => Sink { ragged: Some(rows), ..Sink::default() },
            Column::List(items) => Sink { items, ..Sink::default() },
        }
    }

    /// From `parts` that were growing with this `shape`.
    pub(super) fn joined(shape: Shape, parts: impl Iterator<Item = Column>) -> Column {
        let (mut items, mut rows) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Column::Ragged { rows: more, .. } => rows.push(more),
                Column::List(more) => items.extend(more),
                Column::Array { .. } => unreachable!("an array is filled in place"),
            }
        }
        match shape {
            Shape::Ragged(layout) => Column::Ragged { layout, rows: Ragged::joined(rows) },
            _ => Column::List(items),
        }
    }
}

impl Batch {
    pub(super) fn sinks(&mut self) -> Vec<Sink<'_>> {
        self.columns.iter_mut().map(Column::sink).collect()
    }

    pub(super) fn finish(self, finisher: &Finisher, seed: u64) -> crate::Result<Batch> {
        let (size, finished) = (self.size, Some(finisher(self, seed)?));
        Ok(Batch { size, finished, ..Batch::default() })
    }

    /// Closes up the places in `holes`, which is sorted.
    pub(super) fn remove(&mut self, holes: &[usize]) {
        let Some(&first) = holes.first() else { return };
        let kept = (first..self.size).filter(|at| holes.binary_search(at).is_err());
        for (to, from) in (first..).zip(kept) {
            self.mask[to] = self.mask[from];
            for column in &mut self.columns {
                match column {
                    Column::Array { layout, buffer } => {
                        let size = layout.bytes();
                        buffer.bytes_mut().copy_within(from * size..(from + 1) * size, to * size);
                    }
                    Column::Ragged { rows, .. } => rows.spans.swap(to, from),
                    Column::List(items) => items.swap(to, from),
                }
            }
        }
        self.size -= holes.len();
        self.mask.truncate(self.size);
        for column in &mut self.columns {
            match column {
                Column::Array { .. } => {}
                Column::Ragged { rows, .. } => rows.spans.truncate(self.size),
                Column::List(items) => items.truncate(self.size),
            }
        }
    }
}
