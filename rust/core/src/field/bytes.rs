//! `Bytes`: the value as it is stored.

use super::{Context, Fault, Field, Item, Shape, Slot, one_string};
use crate::dataset::Value;

pub struct Bytes;

impl Field for Bytes {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn decode(&self, value: Value, _: &mut Context, _: Slot) -> Result<Option<Item>, Fault> {
        Ok(Some(Item::Bytes(crate::memory::copied(one_string(value)?)?)))
    }
}
