//! A finished batch, and one in the making.

use super::outputs::Sink;
use super::pool::Buffer;
use crate::array::Layout;
use crate::field::Item;

pub struct Batch {
    pub size: usize,
    /// One for each output.
    pub columns: Vec<Column>,
    /// For each sample, whether it is there in its own right and not as a repeat.
    pub mask: Vec<bool>,
}

pub enum Column {
    /// `layout` is that of one sample. The buffer may be longer than the batch.
    Array {
        layout: Layout,
        buffer: Buffer,
    },
    List(Vec<Option<Item>>),
}

impl Batch {
    pub(super) fn sinks(&mut self) -> Vec<Sink<'_>> {
        let sinks = self.columns.iter_mut().map(|column| match column {
            Column::Array { layout, buffer } => {
                Sink { layout: Some(layout), bytes: buffer.bytes_mut(), items: &mut [] }
            }
            Column::List(items) => Sink { layout: None, bytes: &mut [], items },
        });
        sinks.collect()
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
                    Column::List(items) => items.swap(to, from),
                }
            }
        }
        self.size -= holes.len();
        self.mask.truncate(self.size);
        for column in &mut self.columns {
            if let Column::List(items) = column {
                items.truncate(self.size);
            }
        }
    }
}
