//! `Image`: encoded pixels, decoded and transformed.

use super::{Context, Fault, Field, Item, Shape, Slot, bad, one_string};
use crate::array::Layout;
use crate::dataset::Value;
use crate::image::{Size, Transform};

impl Field for Transform {
    fn shape(&self) -> Shape {
        self.layout().map_or(Shape::List, Shape::Fixed)
    }

    fn example_layout(&self) -> Option<Layout> {
        Some(self.layout_at(Size { height: 8, width: 8 }))
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, Fault> {
        let own = self.apply(one_string(value)?, &context.rng, context.scratch, slot.bytes);
        let own = own.map_err(|fault| match fault {
            crate::image::Fault::OutOfMemory(error) => error.into(),
            fault => bad(fault),
        });
        Ok(own?.map(|(layout, array)| Item::Array(layout, array)))
    }
}
