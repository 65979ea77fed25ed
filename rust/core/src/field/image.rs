//! `Image`: encoded pixels, decoded and transformed.

use super::{Context, Field, FieldError, Item, Shape, Slot, one_string};
use crate::array::Layout;
use crate::image::{Frame, Request, Size, Transform};
use crate::source::Value;

impl Field for Transform {
    fn shape(&self) -> Shape {
        self.layout().map_or(Shape::List, Shape::Fixed)
    }

    fn example_layout(&self) -> Option<Layout> {
        Some(self.layout_at(Size { height: 8, width: 8 }))
    }

    fn frame(&self) -> Option<Frame> {
        Some(Transform::frame(self))
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let Context { sample, rng, scratch, relations, pictures } = context;
        let (data, raw) = match value {
            Value::Array(layout, bytes) => (bytes, Some(layout)),
            _ => (one_string(value)?, None),
        };
        let request = Request {
            data,
            raw,
            is_shared: relations.is_shared,
            cached: pictures.crops.get(relations.number).and_then(Option::as_ref),
            wants_cached: pictures.wants_crops,
            name: &|| sample.key(),
        };
        let mut rendered = self.apply(&request, rng, scratch, slot.bytes)?;
        let own = rendered.own.take();
        if relations.is_followed || pictures.wants_crops {
            pictures.rendered.push((relations.number, rendered));
        }
        Ok(own.map(|(layout, array)| Item::Array(layout, array)))
    }
}
