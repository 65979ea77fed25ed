//! `Int` and `Float`: numbers from decimal text, an Example list, JSON or a table.

use std::sync::Arc;

use super::Number;
use super::arrangement::{Arrangement, Writer};
use super::array::{Array, ArrayOptions};
use super::classes::Classes;
use super::extent::{Extent, pad_of};
use super::json::at_path;
use super::stored::{as_saved_array, holds_null, is_a_struct};
use super::{Context, Field, FieldError, Item, Shape, Slot, advice, bad, one_string};
use crate::Result;
use crate::array::{DType, Layout};
use crate::error::{Quoted, require};
use crate::format::column::{self, Element, Nested};
use crate::format::example::{self, Feature, Kind};
use crate::format::json::JsonValue;
use crate::format::numerals::Numerals;
use crate::format::without_bom;
use crate::source::Value;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NumberOptions {
    shape: Vec<Option<usize>>,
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
    /// Whether a sample's rows are an item, which is padded to the longest of its batch.
    is_open: bool,
}

pub fn ints(options: NumberOptions) -> Result<Arc<dyn Field>> {
    let dtype = options.dtype;
    let fits = dtype.range().is_some() || dtype.is_float() && options.one_hot.is_some();
    require(fits, "Int needs an integer dtype; use Float for others")?;
    build(options)
}

pub fn floats(options: NumberOptions) -> Result<Arc<dyn Field>> {
    require(options.dtype.is_float(), "Float needs a float dtype; use Int for integers")?;
    build(options)
}

fn build(
    NumberOptions { shape, dtype, path, ragged, pad, one_hot, classes }: NumberOptions,
) -> Result<Arc<dyn Field>> {
    let extent = Extent::new(Some(shape.clone()), pad_of(pad.clone())?, ragged)?;
    let is_open = shape.first() == Some(&None);
    let Some(row) = shape[usize::from(is_open)..].iter().copied().collect() else {
        let is_plain = one_hot.is_none() && classes.is_none();
        require(is_plain, "with one_hot or classes, only the first axis of shape can be None")?;
        let options = ArrayOptions {
            shape: Some(shape),
            dtype: Some(dtype),
            path,
            ragged,
            pad,
            is_raw: false,
        };
        return Ok(Arc::new(Array::new(options)?));
    };
    let needs_shape =
        "pad= needs shape=, the shape to pad or cut to, or None for a batch's longest";
    require(extent.pad.is_none() || !shape.is_empty(), needs_shape)?;
    let layout = Layout { dtype, shape: row };
    let arrangement = Arrangement::new(layout, ragged || is_open, one_hot, extent.pad)?;
    let classes = classes.map(Classes::new).transpose()?;
    Ok(Arc::new(Numbers { arrangement, path, classes, is_open }))
}

impl Numbers {
    /// The one whole number that `value` holds.
    pub fn count_in(value: Value, context: &mut Context) -> Result<usize, FieldError> {
        let layout = Layout { dtype: DType::Uint32, shape: Vec::new() };
        let arrangement = Arrangement::new(layout, false, None, None).expect("it has no options");
        let mut count = 0u32;
        let slot = Slot { layout: None, bytes: bytemuck::bytes_of_mut(&mut count), rows: None };
        Numbers { arrangement, path: None, classes: None, is_open: false }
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
            if self.arrangement.pad.is_some() && shape.len() == 2 && row_shape.len() == 1 {
                let row =
                    |number| &bytes[number * shape[1] * dtype.size()..][..shape[1] * dtype.size()];
                return (0..shape[0].min(bytes.len())).try_for_each(|number| {
                    writer.row(number, |writer| {
                        writer.put_array(*dtype, row(number));
                        Ok(())
                    })
                });
            }
            return Err(FieldError::Misfit(format!(
                "it is an array of {layout}, whose rows do not have shape {row_shape:?}"
            )));
        }
        writer.put_array(*dtype, bytes);
        Ok(())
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
        match self.arrangement.is_ragged {
            _ if self.is_open => Shape::List,
            true => Shape::Ragged(layout),
            false => Shape::Fixed(layout),
        }
    }

    fn padding(&self) -> Option<&[u8]> {
        self.arrangement.pad.as_deref()
    }

    fn converts(&self, layout: &Layout, _: bool) -> Option<DType> {
        let Arrangement { dtype, shape, is_ragged, classes, .. } = &self.arrangement;
        let is_plain = self.path.is_none() && self.classes.is_none() && classes.is_none();
        (is_plain && !is_ragged && *shape == layout.shape).then_some(*dtype)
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
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        if !self.is_open {
            return self.write(value, context, slot).map(|()| None);
        }
        let (mut layout, mut rows) = (self.arrangement.layout(), Vec::new());
        self.write(value, context, Slot { rows: Some(&mut rows), ..slot })?;
        layout.shape.insert(0, rows.len() / layout.bytes());
        Ok(Some(Item::Array(layout, rows)))
    }
}

impl Numbers {
    #[inline]
    fn write(&self, value: Value, context: &mut Context, slot: Slot) -> Result<(), FieldError> {
        let mut writer = Writer::new(&self.arrangement, slot);
        if let Some(classes) = &self.classes {
            classes.write(value, self.path.as_deref(), &mut writer)?;
        } else if let Some(saved) = as_saved_array(value, self.path.as_deref()) {
            let (layout, bytes) = saved?;
            self.write_array(&layout, &bytes, &mut writer)?;
        } else {
            self.write_stored(value, &mut writer)?;
        }
        context.note_shape(|| writer.shape_so_far());
        writer.finish()
    }

    #[inline]
    fn write_stored(&self, value: Value, writer: &mut Writer) -> Result<(), FieldError> {
        match (value, &self.path) {
            (_, Some(path)) => self.write_json(&at_path(value, path)?, writer)?,
            (Value::Bytes(_) | Value::List(_), _) if self.pads_rows_of(value) => {
                self.write_json(&at_path(value, &[])?, writer)?
            }
            (Value::Bytes(text), _) => write_text(text, writer).map_err(bad)?,
            (Value::List(list), _) => write_list(list, writer)?,
            (Value::Cell(text, numerals), _) => self.write_cell(text, numerals, writer)?,
            (Value::Array(layout, bytes), _) => self.write_array(layout, bytes, writer)?,
            (Value::Nested(nested), _) => self.write_nested(nested, writer)?,
            (Value::Members(members), _) => {
                for (number, text) in members.all().enumerate() {
                    writer.row(number, |writer| write_text(text, writer).map_err(bad))?;
                }
            }
            (Value::Steps(steps), _) => {
                for (number, step) in example::steps(steps).map_err(bad)?.into_iter().enumerate() {
                    writer.row(number, |writer| write_list(step, writer))?;
                }
            }
        }
        Ok(())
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
        let number = std::str::from_utf8(word).ok().and_then(Number::parse);
        writer.put(number.or_else(|| boolean(word)).ok_or_else(|| {
            format!("{} is not a number{}", Quoted(&word[..word.len().min(24)]), advice(text))
        })?);
    }
    Ok(())
}

/// As Python, JSON, R and spreadsheets write them.
fn boolean(word: &[u8]) -> Option<Number> {
    let place = ["false", "true"].iter().position(|own| word.eq_ignore_ascii_case(own.as_bytes()));
    place.map(|place| Number::Int(place as i128))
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
