//! One sample's part of one output, outside any batch.

use super::ragged::Ragged;
use super::sink::Sink;
use crate::Result;
use crate::array::{DType, Layout};
use crate::field::{Item, Shape};
use crate::runtime::memory::zeroed;

pub enum Cell {
    Array(Layout, Vec<u8>),
    /// With the layout of one row.
    Rows(Layout, Ragged),
    Item([Option<Item>; 1]),
}

impl Cell {
    /// Where `infer` gives no layout, decoding will say what is wrong.
    pub fn new(shape: Shape, infer: impl FnOnce() -> Option<Layout>) -> Result<Cell> {
        let layout = match shape {
            Shape::Fixed(layout) => layout,
            Shape::Inferred => infer().unwrap_or(Layout { dtype: DType::Uint8, shape: vec![0] }),
            Shape::Ragged(row) => return Ok(Cell::Rows(row, Ragged::new(1))),
            Shape::List | Shape::RaggedList => return Ok(Cell::Item([None])),
        };
        let bytes = zeroed(layout.bytes())?;
        Ok(Cell::Array(layout, bytes))
    }

    pub fn sink(&mut self) -> Sink<'_> {
        match self {
            Cell::Array(layout, bytes) => Sink::array(layout, bytes),
            Cell::Rows(_, rows) => Sink { ragged: Some(rows), ..Sink::default() },
            Cell::Item(items) => Sink { items, ..Sink::default() },
        }
    }

    pub fn copy_to(&self, sink: &mut Sink, at: usize) {
        match (self, &mut sink.ragged) {
            (Cell::Array(_, bytes), _) => {
                sink.bytes[at * bytes.len()..][..bytes.len()].copy_from_slice(bytes)
            }
            (Cell::Rows(_, own), Some(rows)) => {
                rows.spans[at] = rows.values.len()..rows.values.len() + own.values.len();
                rows.values.extend_from_slice(&own.values);
            }
            (Cell::Rows(..), None) => unreachable!("it has the shape of its sink"),
            (Cell::Item([item]), _) => sink.items[at].clone_from(item),
        }
    }

    pub fn into_item(self) -> Option<Item> {
        match self {
            Cell::Array(layout, bytes) => Some(Item::Array(layout, bytes)),
            Cell::Rows(mut layout, rows) => {
                layout.shape.insert(0, rows.values.len() / layout.bytes());
                Some(Item::Array(layout, rows.values))
            }
            Cell::Item([item]) => item,
        }
    }
}
