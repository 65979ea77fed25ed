//! `Array`: saved arrays, rows of an array, or lists of numbers, in the shape that they have.

use std::borrow::Cow;

use super::extent::{Extent, pad_of};
use super::json::at_path;
use super::lists::Lists;
use super::stored::{as_array, as_saved_array, is_bytes};
use super::{Context, Field, FieldError, Item, Number, Shape, Slot, advice, bad, one_string};
use crate::Result;
use crate::array::{DType, Layout};
use crate::error::require;
use crate::format::column::Element;
use crate::format::example::Kind;
use crate::format::tensors::Tensor;
use crate::runtime::memory::zeroed;
use crate::source::Value;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArrayOptions {
    pub shape: Option<Vec<Option<usize>>>,
    pub dtype: Option<DType>,
    pub path: Option<Vec<String>>,
    pub ragged: bool,
    pub pad: Option<String>,
    /// Whether it gives each array in its own shape, for the caller's function.
    #[serde(default)]
    pub is_raw: bool,
}

pub struct Array {
    extent: Extent,
    dtype: Option<DType>,
    path: Option<Vec<String>>,
}

impl Array {
    pub fn new(
        ArrayOptions { shape, dtype, path, ragged, pad, is_raw }: ArrayOptions,
    ) -> Result<Array> {
        let advice = "ragged=True pads nothing, so pad= needs shape=, that of a row, beside it";
        require(!ragged || pad.is_none() || shape.is_some(), advice)?;
        let extent = Extent::new(shape, pad_of(pad)?, ragged)?;
        let extent =
            if is_raw { Extent { shape: None, is_ragged: false, ..extent } } else { extent };
        Ok(Array { extent, dtype, path })
    }

    /// Lists have the field's dtype already.
    fn stored<'a>(&self, value: Value<'a>) -> Result<Tensor<'a>, FieldError> {
        let path = self.path.as_deref();
        if let Some(saved) = as_saved_array(value, path) {
            return saved;
        } else if let Some((layout, bytes)) = as_array(value).filter(|_| path.is_none()) {
            return Ok((layout.into_owned(), bytes.into()));
        }
        let lists = match (value, path) {
            (_, Some(path)) => Lists::of_json(&at_path(value, path)?),
            (Value::List(list), _) if list.kind != Kind::Bytes => Lists::of_feature(list),
            (Value::Steps(steps), _) => Lists::of_steps(steps),
            (Value::Nested(nested), _) if !is_bytes(nested) => {
                Lists::of_element(Element::Nested(nested))
            }
            _ => match one_string(value)? {
                text if text.trim_ascii_start().starts_with(b"[") => {
                    Lists::of_json(&at_path(value, &[])?)
                }
                data => Err(bad(format!("not a .npy file or another array{}", advice(data)))),
            },
        };
        let (layout, bytes) = lists?.to_array(self.dtype, self.extent.pad)?;
        Ok((layout, bytes.into()))
    }
}

fn converted<'a>((layout, data): Tensor<'a>, dtype: DType) -> Result<Tensor<'a>, FieldError> {
    let own = layout.dtype;
    if own == dtype {
        return Ok((layout, data));
    } else if (own.real() == own) != (dtype.real() == dtype) {
        return Err(bad(format!("{} cannot become {}", own.name(), dtype.name())));
    }
    let (from, to, layout) = (own.real(), dtype.real(), Layout { dtype, ..layout });
    let mut bytes = zeroed(layout.bytes())?;
    let mut pairs = data.chunks_exact(from.size()).zip(bytes.chunks_exact_mut(to.size()));
    pairs.try_for_each(|(number, out)| Number::load(from, number).store(to, out))?;
    Ok((layout, Cow::Owned(bytes)))
}

impl Field for Array {
    fn shape(&self) -> Shape {
        match (self.extent.fixed_row(), self.dtype) {
            _ if self.extent.is_uneven() => Shape::List,
            (Some(shape), Some(dtype)) => Shape::Fixed(Layout { dtype, shape }),
            _ => Shape::Inferred,
        }
    }

    fn keeps_shape(&self) -> bool {
        true
    }

    fn converts(&self, layout: &Layout, parsed: bool) -> Option<DType> {
        let keeps_shape = self.extent.shape_of(&layout.shape).is_ok_and(|own| own == layout.shape);
        (keeps_shape && !parsed && self.path.is_none()).then(|| self.dtype.unwrap_or(layout.dtype))
    }

    fn layout_of(&self, value: Value) -> Option<Layout> {
        let (Layout { dtype, shape }, _) = self.stored(value).ok()?;
        Layout::new(self.dtype.unwrap_or(dtype), self.extent.shape_of(&shape).ok()?)
    }

    fn path(&self) -> &[String] {
        self.path.as_deref().unwrap_or_default()
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let array = self.stored(value)?;
        let dtype = self.dtype.unwrap_or(array.0.dtype);
        self.extent.write(converted(array, dtype)?, context, slot)
    }
}
