//! Fields: a value in, one slot of a batch out.

mod array;
mod bytes;
mod image;
mod json;
mod key;
mod number;
mod numbers;
mod packed;
mod text;

use std::fmt::Display;
use std::sync::Arc;

pub(crate) use number::Number;

use crate::array::Layout;
use crate::dataset::{Sample, Value};
use crate::format::example::Kind;
use crate::format::json::JsonValue;
use crate::image::Scratch;
use crate::memory::OutOfMemory;
use crate::options::parse;
use crate::plan::Rng;
use crate::{Error, Result};

/// The field of `kind`, from its options as JSON.
pub fn build(kind: &str, options: &str) -> Result<Arc<dyn Field>> {
    Ok(match kind {
        "Array" => Arc::new(array::Array),
        "Bytes" => Arc::new(bytes::Bytes),
        "Float" => Arc::new(numbers::Numbers::floats(parse(options)?)?),
        "Image" => Arc::new(crate::image::Transform::new(parse(options)?)?),
        "Int" => Arc::new(numbers::Numbers::ints(parse(options)?)?),
        "Json" => Arc::new(json::Json),
        "Key" => Arc::new(key::Key),
        "Packed" => Arc::new(packed::Packed::new(parse(options)?)?),
        "Text" => Arc::new(parse::<text::Text>(options)?),
        _ => return Err(Error::invalid(format!("there is no field type {kind}"))),
    })
}

pub trait Field: Send + Sync {
    fn shape(&self) -> Shape;

    /// For [`Shape::Inferred`]: the layout that `value` would have.
    fn layout_of(&self, _value: Value) -> Option<Layout> {
        None
    }

    /// For a field of pixels: the layout that an image would have, whatever its size.
    fn example_layout(&self) -> Option<Layout> {
        None
    }

    /// Writes all of `slot`, or for [`Shape::List`] gives the list's item.
    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, Fault>;
}

/// What a field makes in a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One array, with this layout for each sample.
    Fixed(Layout),
    /// One array, whose layout the batch's first samples tell.
    Inferred,
    List,
}

pub struct Context<'a> {
    pub sample: &'a dyn Sample,
    /// This sample's own draws for this output.
    pub rng: Rng,
    pub scratch: &'a mut Scratch,
}

/// One sample's part of a batch array, aligned for its type. A list has an empty one.
pub struct Slot<'a> {
    pub layout: Option<&'a Layout>,
    pub bytes: &'a mut [u8],
}

/// One sample's part of a list.
#[derive(Debug)]
pub enum Item {
    /// UTF-8, except for keys, whose other bytes become surrogate escapes.
    Text(Vec<u8>),
    Bytes(Vec<u8>),
    Json(JsonValue<'static>),
    Array(Layout, Vec<u8>),
    /// Stands for the caller's own default object.
    Default,
}

#[derive(Debug)]
pub enum Fault {
    /// The value is there but holds nothing to decode, so a default applies.
    Missing(String),
    Bad(String),
    /// No fault of the data, so it is never skipped.
    OutOfMemory(OutOfMemory),
}

impl From<OutOfMemory> for Fault {
    fn from(error: OutOfMemory) -> Fault {
        Fault::OutOfMemory(error)
    }
}

/// Names the field that suits `data`, if its kind shows.
fn advice(data: &[u8]) -> &'static str {
    match data {
        [0xff, 0xd8, 0xff, ..] | [0x89, b'P', b'N', b'G', ..] => "; it is an image, so use Image",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
            "; it is an image, so use Image"
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "; it is a .npy array, so use Array",
        [b'{', ..] => "; it looks like JSON, so use Json, or path= to pick a value",
        _ if std::str::from_utf8(data).is_err() => "; for binary data use Packed or Bytes",
        _ if data.trim_ascii().iter().all(u8::is_ascii_digit) => "; for a number use Int",
        _ => "; for text use Text",
    }
}

fn bad(cause: impl Display) -> Fault {
    Fault::Bad(cause.to_string())
}

/// The bytes of a tar member, or of a feature that holds one string.
fn one_string(value: Value<'_>) -> Result<&[u8], Fault> {
    let feature = match value {
        Value::Bytes(bytes) => return Ok(bytes),
        Value::List(feature) => feature,
    };
    let (mut string, mut count) = (&[][..], 0);
    feature.bytes(|bytes| (string, count) = (bytes, count + 1)).map_err(bad)?;
    match (feature.kind, count) {
        (Kind::Int, _) => Err(bad("it is a list of integers, not bytes; use Int")),
        (Kind::Float, _) => Err(bad("it is a list of floats, not bytes; use Float")),
        (_, 0) => Err(Fault::Missing("it is empty".into())),
        (_, 1) => Ok(string),
        _ => Err(bad(format!("it holds {count} strings, not one"))),
    }
}
