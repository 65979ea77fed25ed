//! How a table's row carries over to a tar's members or an Example's features.

use std::borrow::Cow;

use super::carry::{Values, marked_upright, text};
use crate::array::{DType, Number};
use crate::format::column::{Column, Element, Kind};
use crate::format::json::JsonValue;
use crate::format::write::example::List;
use crate::format::write::given::narrowed;
use crate::source::{Format, StoredRow};

/// A struct gives a value for each field, and a null gives none.
pub fn values(row: &StoredRow, format: Format) -> Result<Values<'_>, String> {
    let mut values = Values::new();
    for (name, column) in &row.columns {
        add(name.to_string(), column, format, &mut values)?;
    }
    // A part of a struct may have been read by itself too, or stand for a file.
    values.reverse();
    values.sort_by(|a, b| a.0.cmp(&b.0));
    values.dedup_by(|a, b| a.0 == b.0);
    Ok(values)
}

/// The names of the fields of its structs, which may lie within lists.
fn fields(column: &Column) -> Option<Vec<std::sync::Arc<str>>> {
    match &column.kind {
        Kind::Struct(fields) => Some(fields.iter().map(|(name, _)| name.clone()).collect()),
        Kind::List(_, items) | Kind::Dictionary(_, items) => fields(items),
        _ => None,
    }
}

fn add(name: String, column: &Column, format: Format, values: &mut Values) -> Result<(), String> {
    let Some(element) = column.get(0) else { return Ok(()) };
    let Some(fields) = fields(column) else {
        let list = list(element, format).map_err(|cause| format!("column {name:?}: {cause}"))?;
        values.push((name.into_bytes().into(), list));
        return Ok(());
    };
    // An image's bytes keep the column's name, so that the same fields read the copy.
    let is_file =
        fields.len() == 2 && ["bytes", "path"].iter().all(|own| fields.contains(&(*own).into()));
    let lists = std::iter::successors(Some(column), |own| match &own.kind {
        Kind::List(_, items) => Some(&**items),
        _ => None,
    });
    let stars = ".*".repeat(lists.count() - 1);
    for field in fields {
        let (is_content, count) = (is_file && &*field == "bytes", values.len());
        let name = if is_content { name.clone() } else { format!("{name}{stars}.{field}") };
        add(name, &column.within(&[field]), format, values)?;
        if let (true, Some((_, List::Strings(images)))) = (is_content, values.get_mut(count)) {
            images.iter_mut().for_each(marked_upright);
        }
    }
    Ok(())
}

#[derive(Default)]
struct Flat {
    numbers: Vec<(DType, Number)>,
    strings: Vec<Vec<u8>>,
    has_null: bool,
}

impl Flat {
    fn add(&mut self, element: Option<Element>) {
        match element {
            None => self.has_null = true,
            Some(Element::Number(dtype, bytes)) => {
                self.numbers.push((dtype, Number::load(dtype, bytes)))
            }
            Some(Element::Bytes(string) | Element::Text(string)) => {
                self.strings.push(string.into())
            }
            Some(Element::Nested(list)) => {
                let (items, rows) = list.items().expect("structs were taken apart");
                rows.for_each(|row| self.add(items.get(row)))
            }
        }
    }
}

/// What a flat list cannot hold, such as lists of lists, becomes JSON.
fn list<'a>(element: Element, format: Format) -> Result<List<'a>, String> {
    let mut flat = Flat::default();
    flat.add(Some(element));
    let is_list = |column: &Column| matches!(column.kind, Kind::List(..));
    let is_nested =
        matches!(element, Element::Nested(own) if own.items().is_some_and(|own| is_list(own.0)));
    if flat.has_null || is_nested {
        let json = Element::to_json(Some(element))
            .map_err(|what| format!("nested {what} cannot be stored"))?;
        let mut text = String::new();
        write_json(&json, &mut text);
        return Ok(List::string(text.into_bytes()));
    }
    let numbers = flat.numbers.iter().map(|&(_, number)| number);
    Ok(match (flat.numbers.first(), format) {
        (None, _) if flat.strings.is_empty() => List::Unset,
        (None, _) => List::Strings(flat.strings.into_iter().map(Cow::from).collect()),
        (Some((DType::Float64, _)), Format::Tar) => {
            List::string(text(&numbers.map(Number::float).collect::<Vec<_>>()))
        }
        (Some((_, Number::Float(_))), _) => {
            List::Floats(numbers.map(Number::float).map(narrowed).collect::<Result<_, _>>()?)
        }
        (Some(_), _) => {
            let ints = numbers
                .filter_map(|number| if let Number::Int(int) = number { Some(int) } else { None });
            match format {
                Format::Tar => List::string(text(&ints.collect::<Vec<_>>())),
                Format::TfRecord => {
                    let ints = ints.map(i64::try_from).collect::<Result<_, _>>();
                    List::Ints(ints.or(Err("a number is out of the range of int64"))?)
                }
            }
        }
    })
}

/// As Python's `json` writes lists, NaN and Infinity included.
fn write_json(value: &JsonValue, out: &mut String) {
    match value {
        JsonValue::Array(items) => {
            out.push('[');
            for (number, item) in items.iter().enumerate() {
                out.push_str(if number > 0 { ", " } else { "" });
                write_json(item, out);
            }
            out.push(']');
        }
        JsonValue::Bool(flag) => out.push_str(&flag.to_string()),
        JsonValue::Int(int) => out.push_str(&int.to_string()),
        JsonValue::BigInt(int) => out.push_str(&int.to_string()),
        JsonValue::Float(float) => out.push_str(&format!("{float:?}").replace("inf", "Infinity")),
        JsonValue::Str(text) => out.push_str(&serde_json::Value::from(&**text).to_string()),
        JsonValue::Null | JsonValue::Object(_) => out.push_str("null"),
    }
}
