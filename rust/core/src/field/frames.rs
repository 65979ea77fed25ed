//! Lists of images: which of them an output takes, and where they go.

use std::borrow::Cow;

use super::stored::{as_array, as_image, each_string, holds_null, is_bytes, is_upright};
use super::{Context, FieldError, Item, Shape, Slot, bad};
use crate::array::Layout;
use crate::format::column::Element;
use crate::image::{Frame, OwnArray, Size};
use crate::runtime::memory::{reserve, zeroed};
use crate::source::Value;

/// Keeps the choice of frames apart from the crop's random numbers.
const CHOICE: u64 = 5 << 32;

pub struct Picture<'a> {
    /// That of `data`, if it is pixels and not encoded.
    pub raw: Option<Cow<'a, Layout>>,
    pub data: &'a [u8],
    pub is_upright: bool,
}

impl<'a> Picture<'a> {
    pub fn of(value: Value<'a>) -> Result<Picture<'a>, FieldError> {
        as_image(value).map(|(raw, data)| Picture { raw, data, is_upright: is_upright(value) })
    }

    pub fn all(value: Value<'a>) -> Result<Vec<Picture<'a>>, FieldError> {
        if let Some((layout, bytes)) = as_array(value).filter(|own| own.0.shape.len() > 2) {
            if matches!(layout.shape[..], [_, _, 3 | 4]) {
                return Err(bad(format!("it is {layout}, which is one image and not a list")));
            }
            let one = Layout { dtype: layout.dtype, shape: layout.shape[1..].into() };
            let each =
                |data| Picture { raw: Some(Cow::Owned(one.clone())), data, is_upright: false };
            return Ok(bytes.chunks_exact(one.bytes().max(1)).map(each).collect());
        } else if let Value::Nested(nested) = value
            && let Some((items, rows)) = nested.items().filter(|_| !is_bytes(nested))
        {
            let each = |item: Option<Element<'a>>| Picture::of(item.ok_or_else(holds_null)?.into());
            return rows.map(|row| each(items.get(row))).collect();
        }
        let mut all = Vec::new();
        each_string(value, &mut |data| all.push(Picture::of(Value::Bytes(data))))?;
        all.into_iter().collect()
    }
}

/// The steps that were chosen among `length`.
#[derive(Clone, Copy)]
pub struct Choice {
    first: usize,
    dilation: usize,
    count: usize,
    length: usize,
}

impl Choice {
    /// That of the output which this one follows. It must have as many steps.
    pub fn followed(context: &Context, length: usize) -> Result<Option<Choice>, FieldError> {
        let mut all = context.pictures.choices.iter();
        match all.find(|(number, _)| Some(*number) == context.relations.leader) {
            Some((_, own)) if own.length != length => Err(bad(format!(
                "it has {length} steps, but the images that it follows are {}",
                own.length
            ))),
            Some(&(_, own)) => Ok(Some(own)),
            None => context.followed(0).map(|_| None),
        }
    }

    fn new(frame: &Frame, length: usize, context: &mut Context) -> Result<Choice, FieldError> {
        if context.relations.leader.is_some()
            && let Some(own) = Choice::followed(context, length)?
        {
            return Ok(own);
        }
        let (count, dilation) = (frame.frames.unwrap_or(length), frame.dilation);
        let room = match frame.frames {
            None => 1,
            Some(_) if length == 0 => return Err(FieldError::Missing("it is empty".into())),
            Some(_) => length.saturating_sub((count - 1) * dilation),
        };
        if room == 0 {
            return Err(bad(format!(
                "it has {length} images, too few for frames={count} with dilation={dilation}"
            )));
        }
        let first = context.rng.with(CHOICE).below(room as u64) as usize;
        let choice = Choice { first, dilation, count, length };
        context.pictures.choices.push((context.relations.number, choice));
        Ok(choice)
    }

    pub fn steps(self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.count).map(move |number| self.first + number * self.dilation)
    }
}

/// An output of pixels, which may be of several images.
pub trait Pixels {
    fn frame(&self) -> Frame;

    /// That of one image.
    fn layout_at(&self, size: Size) -> Layout;

    /// Fills `out` with the `number`th of the chosen images, or gives an array if there is no `size`.
    fn render(
        &self,
        picture: &Picture,
        number: usize,
        size: Option<Size>,
        context: &mut Context,
        out: &mut [u8],
    ) -> Result<Option<OwnArray>, FieldError>;

    fn sample_layout(&self, size: Size) -> Layout {
        let mut layout = self.layout_at(size);
        layout.shape.splice(..0, self.frame().frames);
        layout
    }

    fn column(&self) -> Shape {
        match self.frame() {
            Frame { is_bucketed: true, .. } => Shape::Inferred,
            Frame { size: None, is_ragged: true, .. } => Shape::RaggedList,
            Frame { size: None, .. } => Shape::List,
            Frame { size: Some(size), is_ragged: true, .. } => Shape::Ragged(self.layout_at(size)),
            Frame { size: Some(size), .. } => Shape::Fixed(self.sample_layout(size)),
        }
    }

    /// `size` is that of the frame, or of the batch's bucket.
    fn render_all(
        &self,
        value: Value,
        size: Option<Size>,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let (frame, as_item) = (self.frame(), |(layout, bytes)| Item::Array(layout, bytes));
        if !frame.is_list() {
            let own = self.render(&Picture::of(value)?, 0, size, context, slot.bytes)?;
            return Ok(own.map(as_item));
        }
        let pictures = Picture::all(value)?;
        let steps = Choice::new(&frame, pictures.len(), context)?.steps();
        let each = size.map_or(0, |size| self.layout_at(size).bytes());
        let out = match slot.rows {
            Some(rows) => {
                let (start, more) = (rows.len(), each.saturating_mul(steps.len()));
                reserve(rows, more)?;
                rows.resize(start + more, 0);
                &mut rows[start..]
            }
            None => slot.bytes,
        };
        let (rng, mut arrays) = (context.rng.clone(), Vec::new());
        for (number, step) in steps.enumerate() {
            // The frames of a clip get the same random numbers, and so one crop.
            context.rng = if frame.is_ragged { rng.with(step as u64) } else { rng.clone() };
            let out = &mut out[number * each..][..each];
            let own = self.render(&pictures[step], number, size, context, out);
            arrays.extend(own.map_err(|fault| match fault {
                FieldError::Bad(cause) => bad(format!("image {step}: {cause}")),
                fault => fault,
            })?);
            context.scratch.end_sample();
        }
        if size.is_some() {
            return Ok(None);
        } else if frame.is_ragged {
            return Ok(Some(Item::List(arrays.into_iter().map(as_item).collect())));
        }
        let mut layout = arrays[0].0.clone();
        let (each, count) = (layout.bytes(), arrays.len());
        if arrays.iter().any(|own| own.0 != layout) {
            return Err(bad("its frames differ in size"));
        }
        layout.shape.insert(0, count);
        let mut all = zeroed(layout.bytes())?;
        all.chunks_exact_mut(each).zip(&arrays).for_each(|(out, own)| out.copy_from_slice(&own.1));
        Ok(Some(Item::Array(layout, all)))
    }
}
