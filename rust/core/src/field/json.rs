//! `Json`: a parsed document.

use super::{Context, Field, FieldError, Item, Shape, Slot, advice, bad, one_string};
use crate::format::column::{Element, Nested};
use crate::format::json::{self, JsonValue};
use crate::source::Value;

/// The step of a path that stands for each item of a list.
pub const EVERY: &str = "*";

pub struct Json;

impl Field for Json {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn decode(&self, value: Value, _: &mut Context, _: Slot) -> Result<Option<Item>, FieldError> {
        let document = match value {
            Value::Nested(nested) => within(nested, &[])?,
            _ => match json::find_exactly(one_string(value)?, &[]) {
                Ok(document) => document,
                Err(_) => return source(value, &[]).map(|text| text.map(Item::JsonText)),
            },
        };
        Ok(document.map(|document| Item::Json(document.into_static())))
    }
}

/// The value at `path` in the document `value`. Null counts as missing.
pub fn at_path<'a>(value: Value<'a>, path: &[String]) -> Result<JsonValue<'a>, FieldError> {
    match find(value, path)? {
        None | Some(JsonValue::Null) => {
            Err(FieldError::Missing(format!("it has no value at {:?}", path.join("."))))
        }
        Some(found) => Ok(found),
    }
}

fn find<'a>(value: Value<'a>, path: &[String]) -> Result<Option<JsonValue<'a>>, FieldError> {
    if let Some(star) = path.iter().position(|step| step == EVERY) {
        return find(value, &path[..star])?.map_or(Ok(None), |own| pick(&own, &path[star..]));
    } else if let Value::Nested(nested) = value {
        return within(nested, path);
    }
    let data = one_string(value)?;
    json::find(data, path).map_err(|fault| invalid(data, fault))
}

fn pick<'a>(value: &JsonValue<'a>, path: &[String]) -> Result<Option<JsonValue<'a>>, FieldError> {
    let Some((step, rest)) = path.split_first() else { return Ok(Some(value.clone())) };
    let inner = match value {
        JsonValue::Array(items) if step == EVERY => {
            let each = items.iter().enumerate().map(|(at, item)| {
                let lacks = || bad(format!("its item {at} has no value at {:?}", rest.join(".")));
                pick(item, rest)?.ok_or_else(lacks)
            });
            return Ok(Some(JsonValue::Array(each.collect::<Result<Vec<_>, _>>()?.into())));
        }
        JsonValue::Array(items) => step.parse().ok().and_then(|at: usize| items.get(at)),
        JsonValue::Object(entries) => entries.iter().rfind(|own| own.0 == **step).map(|own| &own.1),
        _ => None,
    };
    inner.map_or(Ok(None), |own| pick(own, rest))
}

/// The text of the value at `path`, once the document is found valid.
pub fn source(value: Value, path: &[String]) -> Result<Option<Vec<u8>>, FieldError> {
    let data = one_string(value)?;
    let text = json::source(data, path).map_err(|fault| invalid(data, fault))?;
    text.map(|text| str::from_utf8(text).map(Vec::from).map_err(|fault| invalid(data, fault)))
        .transpose()
}

fn invalid(data: &[u8], fault: impl std::fmt::Display) -> FieldError {
    let is_meant_as_json = matches!(data.trim_ascii_start(), [] | [b'{' | b'[', ..]);
    bad(format!("invalid JSON: {fault}{}", if is_meant_as_json { "".into() } else { advice(data) }))
}

/// A table's lists and structs are their own document.
fn within<'a>(nested: Nested<'a>, path: &[String]) -> Result<Option<JsonValue<'a>>, FieldError> {
    let mut inner = Some(Element::Nested(nested));
    for step in path {
        let Some(Element::Nested(nested)) = inner else { return Ok(None) };
        inner = match nested.items() {
            Some((items, mut rows)) => step.parse().ok().and_then(|n| items.get(rows.nth(n)?)),
            None => nested.fields().find(|(name, _)| name == step).and_then(|(_, field)| field),
        };
    }
    let cannot =
        |what| bad(format!("it holds {what}, which JSON cannot; name the parts that you need"));
    Element::to_json(inner).map(Some).map_err(cannot)
}
