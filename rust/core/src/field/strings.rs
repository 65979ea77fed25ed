//! `Bytes` and `Text`: a string as it is stored or as UTF-8, a string within JSON, or a list of them.

use super::json::at_path;
use super::{Context, Field, FieldError, Item, Shape, Slot, advice, bad, each_string, one_string};
use crate::format::json::JsonValue;
use crate::format::without_bom;
use crate::runtime::memory::copied;
use crate::source::Value;
use crate::{Error, Result};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StringOptions {
    path: Option<Vec<String>>,
    shape: Vec<u32>,
    pad: Option<Vec<u8>>,
    ragged: bool,
}

pub struct Strings {
    options: StringOptions,
    is_text: bool,
}

impl Strings {
    pub fn new(options: StringOptions, is_text: bool) -> Result<Strings> {
        Err(Error::invalid(match (&options.shape[..], &options.pad, options.ragged) {
            ([_, _, ..], ..) => "a list of strings has one length for its shape",
            ([_], _, true) => "ragged=True gives lists of any length, so it takes no shape",
            ([], Some(_), _) => "pad= needs shape=, the length to pad or cut to",
            _ => return Ok(Strings { options, is_text }),
        }))
    }

    fn item(&self, data: &[u8]) -> Result<Item, FieldError> {
        if !self.is_text {
            return Ok(Item::Bytes(copied(data)?));
        }
        let not_text = |error| bad(format!("it is not UTF-8 text ({error}){}", advice(data)));
        Ok(Item::Text(copied(
            std::str::from_utf8(without_bom(data)).map_err(not_text)?.as_bytes(),
        )?))
    }

    fn list(&self, value: Value) -> Result<Vec<Item>, FieldError> {
        let Some(path) = &self.options.path else {
            let mut items = Vec::new();
            each_string(value, &mut |data| items.push(self.item(data)))?;
            return items.into_iter().collect();
        };
        match at_path(value, path)? {
            JsonValue::Array(items) => items.iter().map(|item| json_text(item, path)).collect(),
            one => Ok(vec![json_text(&one, path)?]),
        }
    }
}

fn json_text(value: &JsonValue, path: &[String]) -> Result<Item, FieldError> {
    match value {
        JsonValue::Str(text) => Ok(Item::Text(copied(text.as_bytes())?)),
        _ => Err(bad(format!("the value at {:?} is not a string", path.join(".")))),
    }
}

impl Field for Strings {
    fn path(&self) -> &[String] {
        self.options.path.as_deref().unwrap_or_default()
    }

    fn shape(&self) -> Shape {
        if self.options.ragged { Shape::RaggedList } else { Shape::List }
    }

    fn decode(&self, value: Value, _: &mut Context, _: Slot) -> Result<Option<Item>, FieldError> {
        let StringOptions { path, shape, pad, ragged } = &self.options;
        Ok(Some(match (shape.first(), path) {
            _ if *ragged => Item::List(self.list(value)?),
            (None, Some(path)) => json_text(&at_path(value, path)?, path)?,
            (None, None) => self.item(one_string(value)?)?,
            (Some(&length), _) => {
                let (mut items, length) = (self.list(value)?, length as usize);
                match (pad, items.len()) {
                    (_, count) if count == length => {}
                    (Some(pad), count) => {
                        items.truncate(length);
                        for _ in count..length {
                            items.push(self.item(pad)?);
                        }
                    }
                    (None, 0) => return Err(FieldError::Missing("it is empty".into())),
                    (None, count) => {
                        return Err(bad(format!(
                            "it holds {count} strings, but its shape needs {length}; pass pad=, \
                             or ragged=True"
                        )));
                    }
                }
                Item::List(items)
            }
        }))
    }
}
