//! `Array`: .npy values, stacked.

use super::{Context, Fault, Field, Item, Shape, Slot, advice, bad, one_string};
use crate::array::Layout;
use crate::dataset::Value;
use crate::format::npy::{self, Npy};

pub struct Array;

impl Field for Array {
    fn shape(&self) -> Shape {
        Shape::Inferred
    }

    fn layout_of(&self, value: Value) -> Option<Layout> {
        Some(Npy::parse(one_string(value).ok()?).ok()?.layout)
    }

    fn decode(&self, value: Value, _: &mut Context, slot: Slot) -> Result<Option<Item>, Fault> {
        let data = one_string(value)?;
        let npy = Npy::parse(data).map_err(|fault| match fault {
            npy::Fault::Magic => bad(format!("{fault}{}", advice(data))),
            fault => bad(fault),
        })?;
        if let Some(batch) = slot.layout.filter(|&batch| *batch != npy.layout) {
            let own = npy.layout;
            return Err(bad(format!("its dtype and shape are {own}, but its batch has {batch}")));
        }
        npy.copy_to(slot.bytes);
        Ok(None)
    }
}
