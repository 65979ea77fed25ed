//! A column's values as JSON.

use std::sync::Arc;

use super::Element;
use crate::array::Number;
use crate::format::json::JsonValue;

impl<'a> Element<'a> {
    /// The error names what JSON cannot hold.
    pub fn to_json(element: Option<Element<'a>>) -> Result<JsonValue<'a>, &'static str> {
        Ok(match element {
            None => JsonValue::Null,
            Some(Element::Number(crate::array::DType::Bool, bytes)) => {
                JsonValue::Bool(bytes != [0])
            }
            Some(Element::Number(dtype, bytes)) => match Number::load(dtype, bytes) {
                Number::Int(int) => {
                    int.try_into().map_or_else(|_| JsonValue::BigInt(int.into()), JsonValue::Int)
                }
                Number::Float(float) => JsonValue::Float(float),
            },
            Some(Element::Bytes(text) | Element::Text(text)) => {
                JsonValue::Str(std::str::from_utf8(text).or(Err("binary data"))?.into())
            }
            Some(Element::Nested(nested)) => match nested.items() {
                Some((items, rows)) => {
                    let items = rows.map(|row| Element::to_json(items.get(row)));
                    JsonValue::Array(Arc::new(items.collect::<Result<_, _>>()?))
                }
                None => {
                    let entry = |(name, field): (&'a str, _)| {
                        Element::to_json(field).map(|own| (name.into(), own))
                    };
                    JsonValue::Object(Arc::new(
                        nested.fields().map(entry).collect::<Result<_, _>>()?,
                    ))
                }
            },
        })
    }
}
