//! `Image`: encoded or raw pixels, decoded and transformed.

use super::numbers::Numbers;
use super::stored::{as_image, is_upright};
use super::{Context, Field, FieldError, Item, Shape, Slot, Unpacking, bad};
use crate::array::Layout;
use crate::error::Quoted;
use crate::image::{Frame, RawSide, Request, Size, Transform};
use crate::source::Value;

impl Field for Transform {
    fn shape(&self) -> Shape {
        self.layout().map_or(Shape::List, Shape::Fixed)
    }

    fn example_layout(&self) -> Option<Layout> {
        Some(self.layout_at(Size { height: 8, width: 8 }))
    }

    fn also_reads(&self) -> Vec<Vec<u8>> {
        let named = self.raw.iter().flatten().filter_map(|side| match side {
            RawSide::Named(name) => Some(name.clone().into()),
            RawSide::Given(_) => None,
        });
        named.collect()
    }

    fn unpacking(&self) -> Unpacking {
        if self.raw.is_some() { Unpacking::ByName } else { Unpacking::ByContent }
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
        let (raw, data) = as_image(value)?;
        let has_crop =
            context.pictures.crops.get(context.relations.number).is_some_and(Option::is_some);
        let named_sides = if has_crop { Vec::new() } else { named_sides(self, context)? };
        let Context { sample, rng, scratch, relations, pictures, .. } = context;
        let request = Request {
            data,
            raw: raw.as_deref(),
            is_upright: is_upright(value),
            named_sides: &named_sides,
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

fn named_sides(transform: &Transform, context: &mut Context) -> Result<Vec<usize>, FieldError> {
    let (values, relations) = (context.values, context.relations);
    let sides = transform.also_reads().into_iter().zip(&relations.also_read).map(|(name, &at)| {
        let name = Quoted(&name);
        let lacks = || bad(format!("raw= names {name}, but {}", context.sample.describe_names()));
        Numbers::count_in(values[at].ok_or_else(lacks)?, context).map_err(|error| match error {
            FieldError::Bad(cause) | FieldError::Missing(cause) | FieldError::Misfit(cause) => {
                bad(format!("{name}, of raw=: {cause}"))
            }
            error => error,
        })
    });
    sides.collect()
}
