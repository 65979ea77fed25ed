//! The shape of an output whose parts another field decodes: a window's steps, or several columns.

use std::sync::Arc;

use super::{Context, Field, FieldError, Item, Shape, Slot};
use crate::array::Layout;
use crate::source::Value;
use crate::{Error, Result};

pub struct Stacked {
    inner: Arc<dyn Field>,
    shape: Shape,
}

/// `axes` come before those of `inner`.
pub fn stacked(inner: Arc<dyn Field>, axes: &[usize]) -> Result<Arc<dyn Field>> {
    let shape = match inner.shape() {
        Shape::Fixed(Layout { dtype, shape }) => {
            let layout = Layout::new(dtype, [axes, &shape].concat());
            Shape::Fixed(layout.ok_or_else(|| Error::invalid("shape is too large"))?)
        }
        shape => shape,
    };
    Ok(Arc::new(Stacked { inner, shape }))
}

impl Field for Stacked {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn keeps_shape(&self) -> bool {
        self.inner.keeps_shape()
    }

    fn decode(&self, _: Value, _: &mut Context, _: Slot) -> Result<Option<Item>, FieldError> {
        unreachable!("its output has parts")
    }
}
