//! `Int` and `Float`: numbers from decimal text, an Example list or JSON.

use super::json::at_path;
use super::number::Number;
use super::{Context, Fault, Field, Item, Shape, Slot, advice, bad, one_string};
use crate::array::{DType, Layout};
use crate::dataset::Value;
use crate::error::Quoted;
use crate::format::example::Kind;
use crate::format::json::JsonValue;
use crate::format::without_bom;
use crate::{Error, Result};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    shape: Vec<usize>,
    dtype: DType,
    path: Option<Vec<String>>,
}

pub struct Numbers {
    layout: Layout,
    path: Option<Vec<String>>,
}

impl Numbers {
    pub fn ints(options: Options) -> Result<Self> {
        match options.dtype.range() {
            Some(_) => Numbers::new(options),
            None => Err(Error::invalid("Int needs an integer dtype; use Float for others")),
        }
    }

    pub fn floats(options: Options) -> Result<Self> {
        match options.dtype.is_float() {
            true => Numbers::new(options),
            false => Err(Error::invalid("Float needs a float dtype; use Int for integers")),
        }
    }

    fn new(Options { shape, dtype, path }: Options) -> Result<Self> {
        let layout =
            Layout::new(dtype, shape).ok_or_else(|| Error::invalid("shape is too large"))?;
        Ok(Numbers { layout, path })
    }

    fn visit(&self, value: Value, visit: &mut impl FnMut(Number)) -> Result<(), Fault> {
        match (value, &self.path) {
            (_, Some(path)) => {
                let (found, shape) = (at_path(value, path)?, &self.layout.shape);
                if shape.len() > 1 && is_nested(&found) && !has_shape(&found, shape) {
                    return Err(bad(format!("its nested lists do not have shape {shape:?}")));
                }
                visit_json(&found, visit)
            }
            (Value::List(list), _) if list.kind == Kind::Int => {
                list.ints(|int| visit(Number::Int(int.into()))).map_err(bad)
            }
            (Value::List(list), _) if list.kind == Kind::Float => {
                list.floats(|float| visit(Number::Float(float.into()))).map_err(bad)
            }
            (Value::List(list), _) if list.kind == Kind::Unset => Ok(()),
            _ => visit_text(one_string(value)?, visit),
        }
    }
}

impl Field for Numbers {
    fn shape(&self) -> Shape {
        Shape::Fixed(self.layout.clone())
    }

    fn decode(&self, value: Value, _: &mut Context, slot: Slot) -> Result<Option<Item>, Fault> {
        let Layout { dtype, shape } = &self.layout;
        let mut elements = slot.bytes.chunks_exact_mut(dtype.size());
        let (wanted, mut count, mut fault) = (elements.len(), 0, None);
        self.visit(value, &mut |number| {
            count += 1;
            if let Some(Err(error)) = elements.next().map(|element| number.store(*dtype, element)) {
                fault.get_or_insert(error);
            }
        })?;
        match count {
            _ if count == wanted => fault.map_or(Ok(None), Err),
            0 => Err(Fault::Missing("it holds no number".into())),
            _ => Err(bad(format!("it holds {count} numbers, but shape {shape:?} needs {wanted}"))),
        }
    }
}

fn visit_text(text: &[u8], visit: &mut impl FnMut(Number)) -> Result<(), Fault> {
    let separates = |byte: &u8| byte.is_ascii_whitespace() || b",[]".contains(byte);
    for word in without_bom(text).split(separates).filter(|word| !word.is_empty()) {
        visit(std::str::from_utf8(word).ok().and_then(Number::parse).ok_or_else(|| {
            bad(format!("{} is not a number{}", Quoted(&word[..word.len().min(24)]), advice(text)))
        })?);
    }
    Ok(())
}

fn visit_json(value: &JsonValue, visit: &mut impl FnMut(Number)) -> Result<(), Fault> {
    match value {
        JsonValue::Int(int) => visit(Number::Int((*int).into())),
        JsonValue::Bool(flag) => visit(Number::Int((*flag).into())),
        JsonValue::Float(float) => visit(Number::Float(*float)),
        JsonValue::BigInt(int) => visit_text(int.to_string().as_bytes(), visit)?,
        JsonValue::Str(text) => visit_text(text.as_bytes(), visit)?,
        JsonValue::Array(items) => items.iter().try_for_each(|item| visit_json(item, visit))?,
        JsonValue::Null | JsonValue::Object(_) => {
            return Err(bad("the JSON value is not a number"));
        }
    }
    Ok(())
}

fn is_nested(value: &JsonValue) -> bool {
    matches!(value, JsonValue::Array(items) if matches!(items.first(), Some(JsonValue::Array(_))))
}

fn has_shape(value: &JsonValue, shape: &[usize]) -> bool {
    match (value, shape) {
        (JsonValue::Array(items), [length, rest @ ..]) => {
            items.len() == *length && items.iter().all(|item| has_shape(item, rest))
        }
        (JsonValue::Array(_), []) => false,
        (_, shape) => shape.is_empty(),
    }
}
