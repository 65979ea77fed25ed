//! `Int(classes=)`: a label's place in a list of names.

use rustc_hash::FxHashMap;

use super::arrangement::Writer;
use super::json::at_path;
use super::stored::as_array;
use super::{FieldError, Number, bad, each_string};
use crate::error::Quoted;
use crate::format::example::Kind;
use crate::format::json::JsonValue;
use crate::format::without_bom;
use crate::source::Value;
use crate::source::samples::list;
use crate::{Error, Result};

pub struct Classes {
    names: Vec<String>,
    numbers: FxHashMap<Vec<u8>, usize>,
}

impl Classes {
    pub fn new(names: Vec<String>) -> Result<Classes> {
        let mut numbers = FxHashMap::default();
        for (number, name) in names.iter().enumerate() {
            if numbers.insert(name.clone().into_bytes(), number).is_some() {
                return Err(Error::invalid(format!(
                    "classes has {} twice",
                    Quoted(name.as_bytes())
                )));
            }
        }
        Ok(Classes { names, numbers })
    }

    /// A text file may have a line break after its label.
    fn number(&self, label: &[u8]) -> Result<Number, FieldError> {
        let found =
            self.numbers.get(label).or_else(|| self.numbers.get(without_bom(label).trim_ascii()));
        found.map(|&number| Number::Int(number as i128)).ok_or_else(|| {
            let is_number = label.trim_ascii().iter().all(u8::is_ascii_digit);
            let advice = if is_number { "; for class numbers, leave out classes=" } else { "" };
            bad(format!(
                "{} is not among the classes, which are {}{advice}",
                Quoted(label),
                list(&self.names)
            ))
        })
    }

    /// A label that is an integer counts as its decimal text.
    pub fn write(
        &self,
        value: Value,
        path: Option<&[String]>,
        writer: &mut Writer,
    ) -> Result<(), FieldError> {
        let mut fault = None;
        let mut put = |label: &[u8]| match self.number(label) {
            Ok(number) => writer.put(number),
            Err(error) => _ = fault.get_or_insert(error),
        };
        match (path, value, as_array(value)) {
            (Some(path), ..) => each_in_json(&at_path(value, path)?, &mut put)?,
            (_, Value::List(ints), _) if ints.kind == Kind::Int => {
                ints.ints(|int| put(int.to_string().as_bytes())).map_err(bad)?
            }
            (.., Some((layout, bytes))) if layout.dtype.range().is_some() => {
                for one in bytes.chunks_exact(layout.dtype.size()) {
                    let Number::Int(int) = Number::load(layout.dtype, one) else { continue };
                    put(int.to_string().as_bytes())
                }
            }
            _ => each_string(value, &mut put)?,
        }
        fault.map_or(Ok(()), Err)
    }
}

fn each_in_json(value: &JsonValue, visit: &mut dyn FnMut(&[u8])) -> Result<(), FieldError> {
    match value {
        JsonValue::Str(label) => visit(label.as_bytes()),
        JsonValue::Int(int) => visit(int.to_string().as_bytes()),
        JsonValue::Array(items) => items.iter().try_for_each(|item| each_in_json(item, visit))?,
        _ => return Err(bad("the JSON value is no label")),
    }
    Ok(())
}
