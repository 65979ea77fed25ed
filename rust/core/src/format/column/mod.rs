//! A column of a table in memory: numbers, strings, or lists and structs of those.

mod arrow;
mod json;
mod schema;

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};

use bytes::Bytes;
pub use schema::{Classes, Path, Schema, Type};

use crate::array::{DType, Layout};
use crate::runtime::memory::Copier;

/// Whoever builds one sees to it that its offsets and indices lie within its children.
#[derive(Clone)]
pub struct Column {
    pub nulls: Option<NullBuffer>,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Numbers(DType, Buffer),
    Strings {
        strings: Arc<dyn Strings>,
        is_text: bool,
    },
    List(Offsets, Arc<Column>),
    Struct(Arc<[(Arc<str>, Column)]>),
    /// For each row, its place among the distinct values.
    Dictionary(Arc<[usize]>, Arc<Column>),
    Null,
}

pub trait Strings: Send + Sync {
    fn get(&self, row: usize) -> &[u8];
}

impl<T: AsRef<[u8]> + Send + Sync> Strings for Vec<T> {
    fn get(&self, row: usize) -> &[u8] {
        self[row].as_ref()
    }
}

/// Where each list begins among the items of all.
#[derive(Clone)]
pub enum Offsets {
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
    /// All lists have this length.
    Fixed(usize),
}

impl Offsets {
    #[inline]
    pub fn items(&self, rows: Range<usize>) -> Range<usize> {
        match self {
            Offsets::Narrow(starts) => starts[rows.start] as usize..starts[rows.end] as usize,
            Offsets::Wide(starts) => starts[rows.start] as usize..starts[rows.end] as usize,
            Offsets::Fixed(length) => rows.start * length..rows.end * length,
        }
    }
}

/// One value of a column, which is not null.
#[derive(Clone, Copy)]
pub enum Element<'a> {
    Number(DType, &'a [u8]),
    Bytes(&'a [u8]),
    Text(&'a [u8]),
    Nested(Nested<'a>),
}

/// One list or struct.
#[derive(Clone, Copy)]
pub struct Nested<'a> {
    column: &'a Column,
    row: usize,
}

impl Column {
    #[inline]
    pub fn get(&self, row: usize) -> Option<Element<'_>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        Some(match &self.kind {
            Kind::Numbers(dtype, bytes) => {
                Element::Number(*dtype, &bytes[row * dtype.size()..][..dtype.size()])
            }
            Kind::Strings { strings, is_text: true } => Element::Text(strings.get(row)),
            Kind::Strings { strings, .. } => Element::Bytes(strings.get(row)),
            Kind::List(..) | Kind::Struct(_) => Element::Nested(Nested { column: self, row }),
            Kind::Dictionary(places, values) => return values.get(places[row]),
            Kind::Null => return None,
        })
    }

    /// One row of Hugging Face's struct for a file.
    pub fn of_file(bytes: bytes::Bytes) -> Column {
        let field = |name: &str, kind| (name.into(), Column { nulls: None, kind });
        let bytes = Kind::Strings { strings: Arc::new(vec![bytes]), is_text: false };
        Column {
            nulls: None,
            kind: Kind::Struct([field("bytes", bytes), field("path", Kind::Null)].into()),
        }
    }

    /// The bytes of `rows`, if they are numbers of which none is null.
    #[inline]
    pub fn numbers(&self, rows: Range<usize>) -> Option<(DType, &[u8])> {
        let Kind::Numbers(dtype, bytes) = &self.kind else { return None };
        let bytes = &bytes[rows.start * dtype.size()..rows.end * dtype.size()];
        (!self.has_nulls(rows)).then_some((*dtype, bytes))
    }

    fn has_nulls(&self, mut rows: Range<usize>) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| rows.any(|row| nulls.is_null(row)))
    }

    /// What lies at these fields of its structs, within the same lists.
    pub fn within(&self, path: &[Arc<str>]) -> Column {
        let (nulls, Some((name, rest))) = (self.nulls.clone(), path.split_first()) else {
            return self.clone();
        };
        let kind = match &self.kind {
            Kind::List(offsets, items) => Kind::List(offsets.clone(), items.within(path).into()),
            Kind::Dictionary(places, values) => {
                Kind::Dictionary(places.clone(), values.within(path).into())
            }
            Kind::Struct(fields) => match fields.iter().find(|(own, _)| own == name) {
                Some((_, field)) => {
                    let Column { nulls: own, kind } = field.within(rest);
                    return Column { nulls: NullBuffer::union(nulls.as_ref(), own.as_ref()), kind };
                }
                None => Kind::Null,
            },
            _ => Kind::Null,
        };
        Column { nulls, kind }
    }

    /// `rows` in memory of their own, so that they do not keep the rest alive.
    pub fn copy(&self, rows: Range<usize>) -> Column {
        self.copy_with(rows, &Bytes::copy_from_slice)
    }

    pub fn copy_with(&self, rows: Range<usize>, copy: &Copier) -> Column {
        let nulls = self.nulls.as_ref().filter(|_| self.has_nulls(rows.clone()));
        let nulls = nulls.map(|nulls| rows.clone().map(|row| nulls.is_valid(row)).collect());
        let kind = match &self.kind {
            &Kind::Numbers(dtype, ref bytes) => Kind::Numbers(
                dtype,
                bytes[rows.start * dtype.size()..rows.end * dtype.size()].to_vec().into(),
            ),
            &Kind::Strings { ref strings, is_text } => {
                let own: Vec<Bytes> = rows.map(|row| copy(strings.get(row))).collect();
                Kind::Strings { strings: Arc::new(own), is_text }
            }
            Kind::List(offsets, items) => {
                let ends = (rows.start..=rows.end).map(|end| offsets.items(rows.start..end).len());
                let ends = Offsets::Wide(ends.map(|end| end as i64).collect());
                Kind::List(ends, items.copy_with(offsets.items(rows), copy).into())
            }
            Kind::Struct(fields) => Kind::Struct(
                fields
                    .iter()
                    .map(|(name, field)| (name.clone(), field.copy_with(rows.clone(), copy)))
                    .collect(),
            ),
            Kind::Dictionary(places, values) => {
                Kind::Dictionary(places[rows].into(), values.clone())
            }
            Kind::Null => Kind::Null,
        };
        Column { nulls, kind }
    }

    /// Gives `visit` the bytes of all numbers and strings in `rows`.
    pub fn each_part<'a>(&'a self, rows: Range<usize>, visit: &mut dyn FnMut(&'a [u8])) {
        match &self.kind {
            Kind::Numbers(dtype, bytes) => {
                visit(&bytes[rows.start * dtype.size()..rows.end * dtype.size()])
            }
            Kind::Strings { strings, .. } => rows.for_each(|row| visit(strings.get(row))),
            Kind::List(offsets, items) => items.each_part(offsets.items(rows), visit),
            Kind::Struct(fields) => {
                fields.iter().for_each(|(_, field)| field.each_part(rows.clone(), visit))
            }
            Kind::Dictionary(places, values) => rows
                .filter(|&row| !self.has_nulls(row..row + 1))
                .for_each(|row| values.each_part(places[row]..places[row] + 1, visit)),
            Kind::Null => {}
        }
    }

    pub fn bytes_in(&self, rows: Range<usize>) -> usize {
        let mut bytes = 0;
        self.each_part(rows, &mut |part| bytes += part.len());
        bytes
    }
}

impl<'a> Nested<'a> {
    /// For a list: the column of its items, and which of them are its own.
    #[inline]
    pub fn items(self) -> Option<(&'a Column, Range<usize>)> {
        let Kind::List(offsets, items) = &self.column.kind else { return None };
        Some((items, offsets.items(self.row..self.row + 1)))
    }

    /// Those of a struct. A list has none.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, Option<Element<'a>>)> {
        let fields = if let Kind::Struct(fields) = &self.column.kind { &fields[..] } else { &[] };
        fields.iter().map(move |(name, field)| (&name[..], field.get(self.row)))
    }

    /// The content and the name of a file, if it is Hugging Face's struct for one.
    pub fn as_file(self) -> Option<[Option<&'a [u8]>; 2]> {
        let Kind::Struct(fields) = &self.column.kind else { return None };
        let string = |wanted: &str| match self.fields().find(|&(name, _)| name == wanted)?.1 {
            Some(Element::Bytes(string) | Element::Text(string)) => Some(Some(string)),
            other => other.is_none().then_some(None),
        };
        Some([string("bytes")?, string("path")?]).filter(|_| fields.len() == 2)
    }

    /// Lists of numbers as one array, unless they differ in length or hold a null.
    pub fn as_array(self) -> Option<(Layout, &'a [u8])> {
        let (mut column, mut rows, mut shape) = (self.column, self.row..self.row + 1, Vec::new());
        while let Kind::List(offsets, items) = &column.kind {
            let length = offsets.items(rows.clone()).len() / rows.len().max(1);
            let is_even = rows.clone().all(|row| offsets.items(row..row + 1).len() == length);
            if !is_even || column.has_nulls(rows.clone()) {
                return None;
            }
            shape.push(length);
            (column, rows) = (items, offsets.items(rows));
        }
        column.numbers(rows).map(|(dtype, bytes)| (Layout { dtype, shape }, bytes))
    }

    /// As the only row of a column of its own.
    pub fn copy(self) -> Column {
        self.column.copy(self.row..self.row + 1)
    }
}

impl std::fmt::Debug for Nested<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.items().is_some() { "a list" } else { "a struct" })
    }
}
