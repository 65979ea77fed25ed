//! `Json`: a parsed document.

use super::{Context, Fault, Field, Item, Shape, Slot, bad, one_string};
use crate::dataset::Value;
use crate::format::json::{self, JsonValue};

pub struct Json;

impl Field for Json {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn decode(&self, value: Value, _: &mut Context, _: Slot) -> Result<Option<Item>, Fault> {
        let document = json::find(one_string(value)?, &[]).map_err(bad)?;
        Ok(document.map(|document| Item::Json(document.into_static())))
    }
}

/// The value at `path` in the document `value`. Null counts as missing.
pub fn at_path<'a>(value: Value<'a>, path: &[String]) -> Result<JsonValue<'a>, Fault> {
    match json::find(one_string(value)?, path).map_err(bad)? {
        None | Some(JsonValue::Null) => {
            Err(Fault::Missing(format!("it has no value at {:?}", path.join("."))))
        }
        Some(found) => Ok(found),
    }
}
