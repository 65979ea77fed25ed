//! `Image`: encoded or raw pixels, decoded and transformed.

use super::frames::{Picture, Pixels};
use super::numbers::Numbers;
use super::{Context, Field, FieldError, Item, Shape, Slot, Unpacking, bad};
use crate::array::Layout;
use crate::error::Quoted;
use crate::image::{Frame, OwnArray, RawSide, Request, Size, Transform};
use crate::source::Value;

impl Field for Transform {
    fn shape(&self) -> Shape {
        self.column()
    }

    fn layout_in_bucket(&self, size: Size) -> Option<Layout> {
        Transform::frame(self).is_bucketed.then(|| self.sample_layout(size))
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
        let Frame { size, is_bucketed, .. } = Transform::frame(self);
        let size = slot.layout.filter(|_| is_bucketed).map(|own| self.size_in(own)).or(size);
        self.render_all(value, size, context, slot)
    }
}

impl Pixels for Transform {
    fn frame(&self) -> Frame {
        Transform::frame(self)
    }

    fn layout_at(&self, size: Size) -> Layout {
        Transform::layout_at(self, size)
    }

    fn render(
        &self,
        picture: &Picture,
        number: usize,
        size: Option<Size>,
        context: &mut Context,
        out: &mut [u8],
    ) -> Result<Option<OwnArray>, FieldError> {
        let has_crop =
            context.pictures.crops.get(context.relations.number).is_some_and(Option::is_some);
        let named_sides = if has_crop { Vec::new() } else { named_sides(self, context)? };
        let Context { sample, rng, scratch, relations, pictures, .. } = context;
        let frame = Transform::frame(self);
        let request = Request {
            data: picture.data,
            raw: picture.raw.as_deref(),
            is_upright: picture.is_upright,
            named_sides: &named_sides,
            is_shared: relations.is_shared && !frame.is_list(),
            cached: pictures.crops.get(relations.number).and_then(Option::as_ref),
            wants_cached: pictures.wants_crops && !frame.is_list() && !frame.is_bucketed,
            size,
            leader: relations.leader.map(|own| pictures.image(own, number)).transpose()?,
            name: &|| sample.key(),
        };
        let mut rendered = self.apply(&request, rng, scratch, out)?;
        if frame.frames.is_some()
            && number > 0
            && pictures.image(relations.number, 0)?.placements[0].image
                != rendered.placements[0].image
        {
            return Err(bad("it has another size than the clip's first frame"));
        }
        let own = rendered.own.take();
        if relations.is_followed || pictures.wants_crops || frame.frames.is_some() {
            pictures.rendered.push((relations.number, rendered));
        }
        Ok(own)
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
