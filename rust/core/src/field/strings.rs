//! `Bytes` and `Text`: a string as it is stored or as UTF-8, a string within JSON, or a list of them.

use super::json::{EVERY, at_path, source};
use super::stored::is_row_of_bytes;
use super::{
    Context, Field, FieldError, Item, Shape, Slot, Unpacking, advice, bad, each_string, one_string,
};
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
    /// Whether what is stored as one string, and not as a list, stays one with `ragged`.
    keeps_one: bool,
    /// For `Bytes`.
    unpacks: bool,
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

    /// Without the zeros that fill a row of text.
    fn trimmed<'a>(&self, value: Value, data: &'a [u8]) -> &'a [u8] {
        match self.is_text && matches!(value, Value::Array(..)) {
            true => &data[..data.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)],
            false => data,
        }
    }

    fn is_one(&self, value: Value) -> Result<bool, FieldError> {
        Ok(match (&self.options.path, value) {
            (Some(path), _) => !matches!(at_path(value, path)?, JsonValue::Array(_)),
            (_, Value::Nested(nested)) => nested.as_file().is_some(),
            (_, Value::Array(layout, _)) => is_row_of_bytes(layout),
            _ => matches!(value, Value::Bytes(_) | Value::Cell(..)),
        })
    }

    fn list(&self, value: Value) -> Result<Vec<Item>, FieldError> {
        let Some(path) = &self.options.path else {
            let mut items = Vec::new();
            each_string(value, &mut |data| items.push(self.item(self.trimmed(value, data))))?;
            return items.into_iter().collect();
        };
        match at_path(value, path)? {
            JsonValue::Array(items) => {
                let texts = items.iter().enumerate();
                texts.map(|(at, item)| json_text(item, value, path, Some(at))).collect()
            }
            one => Ok(vec![json_text(&one, value, path, None)?]),
        }
    }
}

/// `found` is what `value` has at `path`, or is that `item` of it.
fn json_text(
    found: &JsonValue,
    value: Value,
    path: &[String],
    item: Option<usize>,
) -> Result<Item, FieldError> {
    match found {
        // It may stand for half a surrogate pair.
        JsonValue::Str(text)
            if text.contains('\u{fffd}')
                && !matches!(value, Value::Nested(_))
                && !path.iter().any(|step| step == EVERY) =>
        {
            let path = Vec::from_iter(path.iter().cloned().chain(item.map(|at| at.to_string())));
            Ok(Item::JsonText(source(value, &path)?.expect("it was found")))
        }
        JsonValue::Str(text) => Ok(Item::Text(copied(text.as_bytes())?)),
        JsonValue::Array(_) if item.is_none() => Err(FieldError::Misfit(format!(
            "the value at {:?} is a list, not a string; pass ragged=True or shape=",
            path.join(".")
        ))),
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

    fn unpacking(&self) -> Unpacking {
        if self.is_text || self.options.unpacks { Unpacking::ByContent } else { Unpacking::Never }
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        _: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let StringOptions { path, shape, pad, ragged, keeps_one, .. } = &self.options;
        Ok(Some(match (shape.first(), path) {
            _ if *ragged && !(*keeps_one && self.is_one(value)?) => Item::List(self.list(value)?),
            (None, Some(path)) => json_text(&at_path(value, path)?, value, path, None)?,
            (None, None) => self.item(self.trimmed(value, one_string(value)?))?,
            (Some(&length), _) => {
                let (mut items, length) = (self.list(value)?, length as usize);
                context.note_shape(|| vec![length.min(items.len())]);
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
                        return Err(FieldError::Misfit(format!(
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
