//! `Draws`: a seed for each sample, from which the caller's function gets its generator.

use super::{Context, Fault, Field, Item, Shape, Slot};
use crate::array::{DType, Layout};
use crate::source::Value;

pub struct Draws;

impl Field for Draws {
    fn shape(&self) -> Shape {
        Shape::Fixed(Layout { dtype: DType::Uint64, shape: Vec::new() })
    }

    fn decode(&self, _: Value, context: &mut Context, slot: Slot) -> Result<Option<Item>, Fault> {
        slot.bytes.copy_from_slice(&context.rng.bits().to_le_bytes());
        Ok(None)
    }
}
