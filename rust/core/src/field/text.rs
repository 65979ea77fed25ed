//! `Text`: UTF-8 text, or a string within JSON.

use super::json::at_path;
use super::{Context, Fault, Field, Item, Shape, Slot, advice, bad, one_string};
use crate::dataset::Value;
use crate::format::json::JsonValue;
use crate::format::without_bom;
use crate::memory::ensure_room;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Text {
    path: Option<Vec<String>>,
}

impl Field for Text {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn decode(&self, value: Value, _: &mut Context, _: Slot) -> Result<Option<Item>, Fault> {
        let text = match &self.path {
            Some(path) => match at_path(value, path)? {
                JsonValue::Str(text) => text.into_owned(),
                _ => return Err(bad(format!("the value at {:?} is not a string", path.join(".")))),
            },
            None => {
                let data = one_string(value)?;
                let not_text =
                    |error| bad(format!("it is not UTF-8 text ({error}){}", advice(data)));
                ensure_room(data.len())?;
                std::str::from_utf8(without_bom(data)).map_err(not_text)?.to_owned()
            }
        };
        Ok(Some(Item::Text(text.into_bytes())))
    }
}
