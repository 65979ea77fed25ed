//! Values that own their bytes, and a sample that is made of them.

use std::sync::Arc;

use super::samples::list;
use super::{Names, Sample, Value};
use crate::array::Layout;
use crate::error::{DataError, Place};
use crate::format::column::Column;
use crate::format::example::Feature;
use crate::format::numerals::Numerals;
use crate::format::write::example::List;

#[derive(Clone)]
pub struct OwnedValue {
    kind: Kind,
    bytes: Arc<[u8]>,
}

#[derive(Clone)]
enum Kind {
    Bytes,
    List,
    Steps,
    Cell(Numerals),
    Array(Box<Layout>),
    /// The only row of this column.
    Nested(Box<Column>),
}

impl<'a> Value<'a> {
    /// A list or struct of a table has none, unless it stands for a file.
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Value::List(list) => list.message(),
            Value::Bytes(bytes) | Value::Steps(bytes) => bytes,
            Value::Cell(bytes, _) | Value::Array(_, bytes) => bytes,
            Value::Nested(nested) => {
                nested.as_file().and_then(|[bytes, _]| bytes).unwrap_or_default()
            }
            Value::Members(_) => &[],
        }
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value) -> OwnedValue {
        let kind = match value {
            Value::Bytes(_) => Kind::Bytes,
            Value::List(_) => Kind::List,
            Value::Steps(_) => Kind::Steps,
            Value::Cell(_, numerals) => Kind::Cell(numerals),
            Value::Array(layout, _) => Kind::Array(Box::new(layout.clone())),
            Value::Nested(nested) => Kind::Nested(Box::new(nested.copy())),
            Value::Members(own) => return OwnedValue::strings(own.all().map(Vec::from).collect()),
        };
        OwnedValue { kind, bytes: value.bytes().into() }
    }
}

impl OwnedValue {
    /// A list of strings, as an Example would hold it.
    pub fn strings(strings: Vec<Vec<u8>>) -> OwnedValue {
        let mut message = Vec::new();
        List::Strings(strings.into_iter().map(Into::into).collect()).write(&mut message);
        OwnedValue { kind: Kind::List, bytes: message.into() }
    }

    pub fn value(&self) -> Value<'_> {
        match &self.kind {
            Kind::Bytes => Value::Bytes(&self.bytes),
            Kind::List => Value::List(Feature::parse(&self.bytes).expect("it parsed before")),
            Kind::Steps => Value::Steps(&self.bytes),
            Kind::Cell(numerals) => Value::Cell(&self.bytes, *numerals),
            Kind::Array(layout) => Value::Array(layout, &self.bytes),
            Kind::Nested(column) => column.get(0).expect("it was not null").into(),
        }
    }

    /// Sets each of `values` to a view of its counterpart.
    pub fn lend<'a>(owned: &'a [Option<OwnedValue>], values: &mut [Option<Value<'a>>]) {
        for (value, own) in values.iter_mut().zip(owned) {
            *value = own.as_ref().map(OwnedValue::value);
        }
    }

    pub fn memory(&self) -> usize {
        match &self.kind {
            Kind::Nested(column) => column.bytes_in(0..1),
            _ => self.bytes.len(),
        }
    }
}

/// A sample that the caller has made, with a value or none for each name that was asked for.
pub struct Loose {
    pub place: Place,
    pub values: Vec<Option<OwnedValue>>,
    /// All its names, if it lacks one that was asked for.
    pub names: Vec<Vec<u8>>,
}

impl Sample for Loose {
    fn place(&self) -> Place {
        self.place.clone()
    }

    fn key(&self) -> Vec<u8> {
        self.place.key.clone().unwrap_or_default()
    }

    fn stored_bytes(&self) -> u64 {
        self.values.iter().flatten().map(|value| value.memory() as u64).sum()
    }

    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        OwnedValue::lend(&self.values, values);
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.names.to_vec()
    }

    fn describe_names(&self) -> String {
        format!("its values are {}", list(&self.names))
    }
}

/// Stands where a sample could not be read.
pub struct Lost(pub DataError);

impl Sample for Lost {
    fn place(&self) -> Place {
        self.0.place.clone()
    }

    fn key(&self) -> Vec<u8> {
        self.0.place.key.clone().unwrap_or_default()
    }

    fn stored_bytes(&self) -> u64 {
        0
    }

    fn values<'a>(&'a self, _: &Names, _: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        Err(self.0.clone())
    }

    fn stored(&self) -> Result<super::Stored, DataError> {
        Err(self.0.clone())
    }
}
