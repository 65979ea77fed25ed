//! `Key`: the name of the sample.

use super::{Context, Field, FieldError, Item, Shape, Slot};
use crate::source::Value;

pub struct Key;

impl Field for Key {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn decode(&self, _: Value, context: &mut Context, _: Slot) -> Result<Option<Item>, FieldError> {
        Ok(Some(Item::Text(context.sample.key())))
    }
}
