//! `Image`: encoded pixels, decoded and transformed.

use super::{Context, Fault, Field, Item, Shape, Slot, bad, one_string};
use crate::dataset::Value;
use crate::image::Transform;

impl Field for Transform {
    fn shape(&self) -> Shape {
        self.layout().map_or(Shape::List, Shape::Fixed)
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, Fault> {
        let own = self.apply(one_string(value)?, &context.rng, context.scratch, slot.bytes);
        Ok(own.map_err(bad)?.map(|(layout, array)| Item::Array(layout, array)))
    }
}
