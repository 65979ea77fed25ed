//! The strings of a stored value, whatever its format.

use std::borrow::Cow;

use super::{FieldError, bad};
use crate::array::{DType, Layout};
use crate::error::Quoted;
use crate::format::column::{Element, Nested};
use crate::format::example::{self, Kind};
use crate::format::signature::Signature;
use crate::format::tensors::{Container, Tensor, is_pickle, pickle_advice};
use crate::image::UPRIGHT_MARK;
use crate::source::Value;
use crate::source::samples::list;

pub const TEXT_ADVICE: &str = "; for text use Text";

/// The bytes of a tar member, or of a feature that holds one string.
#[inline]
pub fn one_string(value: Value<'_>) -> Result<&[u8], FieldError> {
    let (mut string, mut count) = (&[][..], 0);
    each_string(value, &mut |bytes| (string, count) = (bytes, count + 1))?;
    match count {
        0 => Err(FieldError::Missing("it is empty".into())),
        1 => Ok(string),
        _ => Err(bad(format!(
            "it holds {count} strings, not one; Bytes and Text take lists with ragged=True or shape=, and Image with ragged=True or frames="
        ))),
    }
}

#[inline]
pub fn each_string<'a>(
    value: Value<'a>,
    visit: &mut impl FnMut(&'a [u8]),
) -> Result<(), FieldError> {
    match value {
        Value::Bytes(bytes) => {
            visit(bytes);
            Ok(())
        }
        Value::List(feature) => match feature.kind {
            Kind::Int => Err(bad("it is a list of integers, not bytes; use Int")),
            Kind::Float => Err(bad("it is a list of floats, not bytes; use Float")),
            _ => feature.bytes(visit).map_err(bad),
        },
        Value::Cell(text, _) => {
            Some(text).filter(|text| !text.is_empty()).into_iter().for_each(visit);
            Ok(())
        }
        // An empty list of the caller's has no type.
        Value::Array(layout, _) if layout.shape == [0] && !is_row_of_bytes(layout) => Ok(()),
        Value::Array(layout, bytes) if is_row_of_bytes(layout) => {
            visit(bytes);
            Ok(())
        }
        Value::Array(layout, _) => {
            Err(bad(format!("it is an array of {layout}, not a string; use Array, Int or Float")))
        }
        Value::Members(members) => {
            members.all().for_each(visit);
            Ok(())
        }
        Value::Steps(steps) => each_step_string(steps, visit),
        Value::Nested(nested) => each_nested_string(nested, visit),
    }
}

fn each_nested_string<'a>(
    nested: Nested<'a>,
    visit: &mut dyn FnMut(&'a [u8]),
) -> Result<(), FieldError> {
    match (nested.as_file(), nested.items()) {
        (Some([Some(bytes), _]), _) => visit(bytes),
        (Some([None, Some(path)]), _) => {
            return Err(bad(format!(
                "it has no bytes, only the path {}; read such files with data.with_files(name, root=)",
                Quoted(path)
            )));
        }
        (Some([None, None]), _) => {}
        (None, Some((items, rows))) => {
            for row in rows {
                let item = items.get(row).ok_or_else(holds_null)?;
                match item {
                    Element::Bytes(bytes) | Element::Text(bytes) => visit(bytes),
                    Element::Nested(inner) => each_nested_string(inner, visit)?,
                    Element::Number(dtype, _) => {
                        return Err(bad(format!(
                            "it is a list of {}, not a string; use Array, Int or Float",
                            dtype.name()
                        )));
                    }
                }
            }
        }
        (None, None) => return Err(is_a_struct(nested)),
    }
    Ok(())
}

pub fn holds_null() -> FieldError {
    bad("its list holds a null; Json gives such a list as it is")
}

pub fn is_a_struct(nested: Nested) -> FieldError {
    let names: Vec<_> = nested.fields().map(|(name, _)| name).collect();
    bad(format!("it is a struct of {}; name one of those after a dot, or use Json", list(&names)))
}

/// Whether it is an image as Hugging Face stores one, which `datasets` turns upright, or a copy of one.
pub fn is_upright(value: Value) -> bool {
    match value {
        Value::Nested(nested) => nested.as_file().is_some(),
        Value::Bytes(_) | Value::List(_) => {
            one_string(value).is_ok_and(|image| image.ends_with(UPRIGHT_MARK))
        }
        _ => false,
    }
}

/// Its layout and elements, if it is an array, or even lists of numbers.
pub fn as_array(value: Value<'_>) -> Option<(Cow<'_, Layout>, &[u8])> {
    match value {
        Value::Array(layout, bytes) => Some((Cow::Borrowed(layout), bytes)),
        Value::Nested(nested) => {
            nested.as_array().map(|(layout, bytes)| (Cow::Owned(layout), bytes))
        }
        _ => None,
    }
}

/// As HDF5 and NumPy hold files and text, with zeros after the shorter ones.
pub fn is_row_of_bytes(layout: &Layout) -> bool {
    layout.shape.len() == 1 && matches!(layout.dtype, DType::Uint8 | DType::Int8)
}

/// Whether it is a file's struct, or a list of strings.
pub fn is_bytes(nested: Nested) -> bool {
    let first = nested.items().and_then(|(items, mut rows)| items.get(rows.next()?));
    nested.as_file().is_some() || matches!(first, Some(Element::Bytes(_) | Element::Text(_)))
}

/// The one string that `value` is, without a look at lists of any other kind.
#[inline]
pub fn as_string(value: Value<'_>) -> Option<&[u8]> {
    match value {
        Value::Bytes(bytes) => Some(bytes),
        Value::List(list) if list.kind == Kind::Bytes => one_string(value).ok(),
        Value::Nested(nested) => nested.as_file()?[0],
        _ => None,
    }
}

/// If `value` is a file of arrays: its only one, or the one that `path` names.
#[inline]
pub fn as_saved_array<'a>(
    value: Value<'a>,
    path: Option<&[String]>,
) -> Option<Result<Tensor<'a>, FieldError>> {
    let file = as_string(value)?;
    let container = Container::of(file)?;
    let name = path.map(|path| path.join("."));
    let is_absent = |name: &String| {
        let names = container.names(file);
        !names.is_empty() && !names.contains(name)
    };
    Some(container.read(file, name.as_deref()).map_err(|cause| {
        if name.as_ref().is_some_and(is_absent) { FieldError::Missing(cause) } else { bad(cause) }
    }))
}

/// Pixels with their layout, or else an encoded image.
pub fn as_image(value: Value<'_>) -> Result<(Option<Cow<'_, Layout>>, &[u8]), FieldError> {
    Ok(match as_array(value) {
        Some((layout, file)) if is_row_of_bytes(&layout) && is_image_file(file) => (None, file),
        Some((layout, bytes)) => (Some(layout), bytes),
        None => (None, one_string(value)?),
    })
}

fn is_image_file(bytes: &[u8]) -> bool {
    let is_jpeg = |own| own != Signature::Jpeg || bytes.get(2) == Some(&0xff);
    // Raw pixels could begin as the others do.
    let is_sure = |own| !matches!(own, Signature::Bmp | Signature::Jxl | Signature::Pnm);
    Signature::of(bytes).is_some_and(|own| own.is_image() && is_sure(own) && is_jpeg(own))
}

#[cold]
fn each_step_string<'a>(
    steps: &'a [u8],
    visit: &mut dyn FnMut(&'a [u8]),
) -> Result<(), FieldError> {
    for (number, step) in example::steps(steps).map_err(bad)?.into_iter().enumerate() {
        let mut count = 0;
        step.bytes(|_| count += 1).map_err(bad)?;
        if count != 1 && matches!(step.kind, Kind::Bytes | Kind::Unset) {
            return Err(bad(format!("its step {number} holds {count} strings, not one")));
        }
        visit(one_string(Value::List(step))?);
    }
    Ok(())
}

/// Names the field that suits `data`, if its kind shows.
pub fn advice(data: &[u8]) -> String {
    if is_pickle(data) {
        return format!("; {}", pickle_advice(data));
    }
    match Signature::of(data) {
        Some(
            Signature::Jpeg | Signature::Png | Signature::Webp | Signature::Gif | Signature::Tiff,
        ) => "; it is an image, so use Image",
        Some(own) if own.is_audio() => "; it is audio, so use Audio",
        Some(Signature::Npy) => "; it is a .npy array, so use Array",
        _ if Container::of(data).is_some() => "; it holds saved arrays, so use Array",
        Some(Signature::Json) => "; it looks like JSON, so use Json, or path= to pick a value",
        _ if std::str::from_utf8(data).is_err() || data.contains(&0) => {
            "; for binary data use Packed or Bytes"
        }
        _ if data.trim_ascii().iter().all(u8::is_ascii_digit) => "; for a number use Int",
        _ => TEXT_ADVICE,
    }
    .into()
}
