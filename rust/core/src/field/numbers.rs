//! `Int` and `Float`: numbers from decimal text, an Example list, JSON or a table.

use super::Number;
use super::arrangement::{Arrangement, Writer};
use super::classes::Classes;
use super::json::at_path;
use super::stored::{holds_null, is_a_struct};
use super::{Context, Field, FieldError, Item, Shape, Slot, advice, bad, one_string};
use crate::array::{DType, Layout};
use crate::error::{Quoted, require};
use crate::format::column::{self, Element, Nested};
use crate::format::example::{self, Feature, Kind};
use crate::format::json::JsonValue;
use crate::format::npy::Npy;
use crate::format::numerals::Numerals;
use crate::format::without_bom;
use crate::source::Value;
use crate::{Error, Result};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NumberOptions {
    shape: Vec<usize>,
    dtype: DType,
    path: Option<Vec<String>>,
    ragged: bool,
    /// As text, which can also be a NaN.
    pad: Option<String>,
    one_hot: Option<usize>,
    #[serde(default)]
    classes: Option<Vec<String>>,
}

pub struct Numbers {
    arrangement: Arrangement,
    path: Option<Vec<String>>,
    classes: Option<Classes>,
}

impl Numbers {
    pub fn ints(options: NumberOptions) -> Result<Self> {
        let dtype = options.dtype;
        let fits = dtype.range().is_some() || dtype.is_float() && options.one_hot.is_some();
        require(fits, "Int needs an integer dtype; use Float for others")?;
        Numbers::new(options)
    }

    pub fn floats(options: NumberOptions) -> Result<Self> {
        require(options.dtype.is_float(), "Float needs a float dtype; use Int for integers")?;
        Numbers::new(options)
    }

    fn new(
        NumberOptions { shape, dtype, path, ragged, pad, one_hot, classes }: NumberOptions,
    ) -> Result<Self> {
        let not_a_number = || Error::Mistyped("pad must be a number".into());
        let pad = pad.map(|pad| Number::parse(&pad).ok_or_else(not_a_number)).transpose()?;
        let arrangement = Arrangement::new(Layout { dtype, shape }, ragged, one_hot, pad)?;
        Ok(Numbers { arrangement, path, classes: classes.map(Classes::new).transpose()? })
    }

    /// The one whole number that `value` holds.
    pub fn count_in(value: Value, context: &mut Context) -> Result<usize, FieldError> {
        let layout = Layout { dtype: DType::Uint32, shape: Vec::new() };
        let arrangement = Arrangement::new(layout, false, None, None).expect("it has no options");
        let mut count = 0u32;
        let slot = Slot { layout: None, bytes: bytemuck::bytes_of_mut(&mut count), rows: None };
        Numbers { arrangement, path: None, classes: None }
            .decode(value, context, slot)
            .map(|_| count as usize)
    }

    fn write_array(
        &self,
        layout: &Layout,
        bytes: &[u8],
        writer: &mut Writer,
    ) -> Result<(), FieldError> {
        let (Layout { dtype, shape }, row_shape) = (layout, self.arrangement.row_shape());
        if !dtype.is_float() && dtype.range().is_none() {
            return Err(bad("it holds complex numbers; use Array"));
        }
        if shape.len() > 1
            && !row_shape.is_empty()
            && shape[1..] != *row_shape
            && *shape != row_shape
        {
            return Err(bad(format!(
                "it is an array of {layout}, whose rows do not have shape {row_shape:?}"
            )));
        }
        writer.put_array(*dtype, bytes);
        Ok(())
    }

    fn write_npy(&self, file: &[u8], writer: &mut Writer) -> Result<(), FieldError> {
        let npy = Npy::parse(file).map_err(bad)?;
        let mut bytes = vec![0; npy.layout.bytes()];
        npy.copy_to(&mut bytes);
        self.write_array(&npy.layout, &bytes, writer)
    }

    /// Whether `value` is a JSON list of lists, of which each is padded by itself.
    fn pads_rows_of(&self, value: Value) -> bool {
        let is_text = !matches!(value, Value::List(list) if list.kind != Kind::Bytes);
        self.arrangement.pad.is_some()
            && !self.arrangement.row_shape().is_empty()
            && is_text
            && at_path(value, &[]).is_ok_and(|found| is_nested(&found))
    }

    /// Lists within the list are rows, as in JSON.
    fn write_nested(&self, nested: Nested, writer: &mut Writer) -> Result<(), FieldError> {
        let (items, rows) = nested.items().ok_or_else(|| is_a_struct(nested))?;
        let row_shape = self.arrangement.row_shape();
        if row_shape.is_empty() || !matches!(items.kind, column::Kind::List(..)) {
            return write_element(Element::Nested(nested), writer);
        }
        rows.enumerate().try_for_each(|(number, row)| {
            let Some(Element::Nested(own)) = items.get(row) else { return Err(holds_null()) };
            let is_deep =
                own.items().is_some_and(|(items, _)| matches!(items.kind, column::Kind::List(..)));
            if is_deep && own.as_array().is_none_or(|(layout, _)| layout.shape != row_shape) {
                return Err(bad(format!("its row {number} does not have shape {row_shape:?}")));
            }
            writer.row(number, |writer| write_element(Element::Nested(own), writer))
        })
    }

    fn write_cell(
        &self,
        text: &[u8],
        numerals: Numerals,
        writer: &mut Writer,
    ) -> Result<(), FieldError> {
        let Arrangement { dtype, shape, is_ragged, .. } = &self.arrangement;
        let plain = numerals.plain(text, !dtype.is_float()).map_err(bad)?;
        write_text(&plain, writer).map_err(|cause| {
            bad(format!(
                "{cause}; a Csv takes missing= for a mark of no value, and thousands= for grouped digits"
            ))
        })?;
        if !is_ragged && shape.is_empty() && plain.contains(&b' ') && !plain.starts_with(b"[") {
            return Err(bad(
                "it holds several numbers; if spaces group its digits, give the Csv thousands=\" \"",
            ));
        }
        Ok(())
    }

    fn write_json(&self, found: &JsonValue, writer: &mut Writer) -> Result<(), FieldError> {
        let Arrangement { shape, is_ragged, pad, .. } = &self.arrangement;
        let row_shape = self.arrangement.row_shape();
        let (JsonValue::Array(rows), true) = (found, is_nested(found) && !row_shape.is_empty())
        else {
            return write_flat(found, writer);
        };
        let fits = match (is_ragged, pad) {
            (false, None) => has_shape(found, shape),
            _ => rows.iter().all(|row| !is_nested(row) || has_shape(row, row_shape)),
        };
        if !fits {
            return Err(bad(format!("its nested lists do not have shape {shape:?}")));
        }
        rows.iter()
            .enumerate()
            .try_for_each(|(number, row)| writer.row(number, |writer| write_flat(row, writer)))
    }
}

impl Field for Numbers {
    fn path(&self) -> &[String] {
        self.path.as_deref().unwrap_or_default()
    }

    fn shape(&self) -> Shape {
        let layout = self.arrangement.layout();
        if self.arrangement.is_ragged { Shape::Ragged(layout) } else { Shape::Fixed(layout) }
    }

    fn verbatim_number(&self) -> Option<DType> {
        let Arrangement { dtype, shape, is_ragged, classes, .. } = &self.arrangement;
        let is_plain = self.path.is_none() && self.classes.is_none() && classes.is_none();
        (is_plain && !is_ragged && shape.is_empty()).then_some(*dtype)
    }

    fn verbatim(&self) -> Option<Kind> {
        match (&self.arrangement, &self.path) {
            _ if self.classes.is_some() => None,
            (Arrangement { dtype: DType::Int64, classes: None, .. }, None) => Some(Kind::Int),
            (Arrangement { dtype: DType::Float32, classes: None, .. }, None) => Some(Kind::Float),
            _ => None,
        }
    }

    fn decode(
        &self,
        value: Value,
        _: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let mut writer = Writer::new(&self.arrangement, slot);
        if let Some(classes) = &self.classes {
            classes.write(value, self.path.as_deref(), &mut writer)?;
            return writer.finish().map(|()| None);
        }
        match (value, &self.path) {
            (Value::Bytes(file @ [0x93, ..]), None) => self.write_npy(file, &mut writer)?,
            (Value::List(list), None)
                if list.kind == Kind::Bytes && matches!(one_string(value), Ok([0x93, ..])) =>
            {
                self.write_npy(one_string(value)?, &mut writer)?
            }
            (_, Some(path)) => self.write_json(&at_path(value, path)?, &mut writer)?,
            (Value::Bytes(_) | Value::List(_), _) if self.pads_rows_of(value) => {
                self.write_json(&at_path(value, &[])?, &mut writer)?
            }
            (Value::Bytes(text), _) => write_text(text, &mut writer).map_err(bad)?,
            (Value::List(list), _) => write_list(list, &mut writer)?,
            (Value::Cell(text, numerals), _) => self.write_cell(text, numerals, &mut writer)?,
            (Value::Array(layout, bytes), _) => self.write_array(layout, bytes, &mut writer)?,
            (Value::Nested(nested), _) => self.write_nested(nested, &mut writer)?,
            (Value::Steps(steps), _) => {
                for (number, step) in example::steps(steps).map_err(bad)?.into_iter().enumerate() {
                    writer.row(number, |writer| write_list(step, writer))?;
                }
            }
        }
        writer.finish().map(|()| None)
    }
}

#[inline]
fn write_list(list: Feature, writer: &mut Writer) -> Result<(), FieldError> {
    match list.kind {
        Kind::Int => list.ints(|int| writer.put(Number::Int(int.into()))).map_err(bad),
        Kind::Float => list.floats(|float| writer.put(Number::Float(float.into()))).map_err(bad),
        Kind::Unset => Ok(()),
        Kind::Bytes => write_text(one_string(Value::List(list))?, writer).map_err(bad),
    }
}

fn write_element(element: Element, writer: &mut Writer) -> Result<(), FieldError> {
    match element {
        Element::Number(dtype, bytes) => writer.put_array(dtype, bytes),
        Element::Bytes(text) | Element::Text(text) => write_text(text, writer).map_err(bad)?,
        Element::Nested(nested) => {
            let (items, mut rows) = nested.items().ok_or_else(|| is_a_struct(nested))?;
            match items.numbers(rows.clone()) {
                Some((dtype, bytes)) => writer.put_array(dtype, bytes),
                None => rows.try_for_each(|row| {
                    write_element(items.get(row).ok_or_else(holds_null)?, writer)
                })?,
            }
        }
    }
    Ok(())
}

fn write_text(text: &[u8], writer: &mut Writer) -> Result<(), String> {
    let separates = |byte: &u8| byte.is_ascii_whitespace() || b",[]".contains(byte);
    for word in without_bom(text).split(separates).filter(|word| !word.is_empty()) {
        writer.put(std::str::from_utf8(word).ok().and_then(Number::parse).ok_or_else(|| {
            format!("{} is not a number{}", Quoted(&word[..word.len().min(24)]), advice(text))
        })?);
    }
    Ok(())
}

fn write_flat(value: &JsonValue, writer: &mut Writer) -> Result<(), FieldError> {
    match value {
        JsonValue::Int(int) => writer.put(Number::Int((*int).into())),
        JsonValue::Bool(flag) => writer.put(Number::Int((*flag).into())),
        JsonValue::Float(float) => writer.put(Number::Float(*float)),
        JsonValue::BigInt(int) => write_text(int.to_string().as_bytes(), writer).map_err(bad)?,
        JsonValue::Str(text) => write_text(text.as_bytes(), writer).map_err(bad)?,
        JsonValue::Array(items) => items.iter().try_for_each(|item| write_flat(item, writer))?,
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
