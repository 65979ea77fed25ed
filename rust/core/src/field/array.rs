//! `Array`: .npy values, or rows of an array, stacked.

use super::stored::as_array;
use super::{Context, Field, FieldError, Item, Shape, Slot, advice, bad, one_string};
use crate::array::Layout;
use crate::format::npy::{self, Npy};
use crate::source::Value;

pub struct Array;

impl Field for Array {
    fn shape(&self) -> Shape {
        Shape::Inferred
    }

    fn layout_of(&self, value: Value) -> Option<Layout> {
        match as_array(value) {
            Some((layout, _)) => Some(layout.into_owned()),
            None => Some(Npy::parse(one_string(value).ok()?).ok()?.layout),
        }
    }

    fn decode(
        &self,
        value: Value,
        _: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let check = |own: &Layout| match slot.layout {
            Some(batch) if batch != own => {
                Err(bad(format!("its dtype and shape are {own}, but its batch has {batch}")))
            }
            _ => Ok(()),
        };
        if let Some((layout, bytes)) = as_array(value) {
            check(&layout)?;
            slot.bytes.copy_from_slice(bytes);
            return Ok(None);
        }
        let data = one_string(value).map_err(|fault| match value {
            Value::Nested(nested) if nested.items().is_some() => bad(
                "its lists differ in length, or hold more than numbers; Int and Float take pad=",
            ),
            _ => fault,
        })?;
        let npy = Npy::parse(data).map_err(|fault| match fault {
            npy::NpyError::Magic => bad(format!("{fault}{}", advice(data))),
            fault => bad(fault),
        })?;
        check(&npy.layout)?;
        npy.copy_to(slot.bytes);
        Ok(None)
    }
}
