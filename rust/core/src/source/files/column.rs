//! The column that holds the paths: how to fetch it, and how to get a path out of it.

use std::borrow::Cow;

use crate::error::{DataError, Quoted};
use crate::format::json::{self, JsonValue};
use crate::source::{ListKind, Names, Sample, Value};

/// The one field of a line of text.
const LINE: &[u8] = b"text";

pub struct PathColumn {
    pub name: Vec<u8>,
    /// Its place in a line of JSON, if the data has lines.
    json_path: Option<Vec<String>>,
}

/// A consumer's names, with any more that it takes to find the paths.
pub struct Request {
    pub names: Names,
    /// How many are the consumer's.
    pub count: usize,
    /// The numbers of the consumer's names that may be the column's.
    alike: Vec<usize>,
    /// Only those that it takes, so that another column's missing file is no error yet.
    own: Names,
    column: usize,
    line: Option<usize>,
}

/// What a sample has in the column.
pub struct Cell {
    /// The numbers of the consumer's names that stand for the file.
    pub numbers: Vec<usize>,
    /// Whether the sample has the column at all, however empty.
    pub is_present: bool,
    /// Whether the path was in Hugging Face's struct, whose images are turned upright.
    pub is_struct: bool,
    /// `None` if it is empty.
    pub path: Result<Option<Vec<u8>>, String>,
}

impl PathColumn {
    pub fn new(name: Vec<u8>, has_lines: bool) -> PathColumn {
        let steps = || String::from_utf8_lossy(&name).split('.').map(Into::into).collect();
        PathColumn { json_path: (has_lines && name != LINE).then(steps), name }
    }

    /// A field's alternative names, as the underlying data knows them.
    pub fn stored_names(&self, field: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let line = (self.json_path.is_some() && field.contains(&self.name)).then(|| LINE.into());
        field.iter().cloned().chain(line).collect()
    }

    /// `None` if the consumer has no use for the files.
    pub fn request(&self, names: &Names) -> Option<Request> {
        let alike = names.exact.iter().filter(|(name, _)| Names::may_be_same(name, &self.name));
        let alike: Vec<_> = alike.map(|(_, &number)| number).collect();
        if alike.is_empty() && !names.wants_all() {
            return None;
        }
        let (count, mut names) = (names.count(), names.clone());
        let column = names.add(&self.name);
        let line = self.json_path.as_ref().map(|_| names.add(LINE));
        let own = names.only(&Vec::from_iter(alike.iter().copied().chain([column]).chain(line)));
        Some(Request { names, count, alike, own, column, line })
    }

    /// `sample` was fetched with the names of `request`.
    pub fn cell(&self, sample: &dyn Sample, request: &Request) -> Result<Cell, DataError> {
        let mut values = vec![None; request.names.count()];
        sample.values(&request.own, &mut values)?;
        let own = values[request.column];
        let is_struct = matches!(own, Some(Value::Nested(_)));
        // Hugging Face's struct for a file has either its bytes or only its path.
        let own = match own {
            Some(Value::Nested(nested)) => match nested.as_file() {
                Some([None, path]) => Some(Value::Bytes(path.unwrap_or_default())),
                Some(_) => {
                    return Ok(Cell {
                        numbers: Vec::new(),
                        is_present: true,
                        is_struct,
                        path: Ok(None),
                    });
                }
                None => own,
            },
            _ => own,
        };
        // Only the data knows whether a name in another case is this column or another one.
        let is_same = |&number: &usize| match (values[number], own) {
            _ if number == request.column => true,
            (Some(value), Some(own)) => std::ptr::eq(value.bytes(), own.bytes()),
            _ => false,
        };
        let numbers = request.alike.iter().copied().filter(is_same).collect();
        let line = request.line.and_then(|line| values[line]);
        let (is_present, path) = match (own, line, &self.json_path) {
            (Some(value), ..) => (true, path_in(value).map(Cow::from)),
            (None, Some(Value::Bytes(line)), Some(steps)) => match json::find(line, steps) {
                Ok(None) => (false, Ok(Cow::default())),
                Ok(Some(JsonValue::Null)) => (true, Ok(Cow::default())),
                Ok(Some(JsonValue::Str(text))) => (true, Ok(text.as_bytes().to_vec().into())),
                Ok(Some(_)) => (true, Err(NO_STRING.into())),
                Err(fault) => (false, Err(format!("its line is invalid JSON: {fault}"))),
            },
            _ => (false, Ok(Cow::default())),
        };
        let path = path.map(|path| (!path.is_empty()).then(|| path.into_owned()));
        Ok(Cell { numbers, is_present, is_struct, path })
    }

    /// For data in which no sample has the column. `sample` is one of them.
    pub fn not_found(&self, sample: &dyn Sample) -> String {
        let name = Quoted(&self.name);
        match self.json_path {
            Some(_) => format!(
                "with_files: no line is JSON with the key {name}; for lines that are paths, use 'text'"
            ),
            None => format!("with_files: there is no column {name}; {}", sample.describe_names()),
        }
    }
}

const NO_STRING: &str = "it is not a string, so it names no file";

/// Empty if there is none.
fn path_in(value: Value<'_>) -> Result<&[u8], String> {
    match value {
        Value::Bytes(text) | Value::Cell(text, _) => Ok(text),
        Value::List(list) if matches!(list.kind, ListKind::Bytes | ListKind::Unset) => {
            let (mut path, mut count) = (&[][..], 0);
            list.bytes(|text| (path, count) = (text, count + 1)).map_err(|why| why.to_string())?;
            if count > 1 { Err(format!("it holds {count} paths, not one")) } else { Ok(path) }
        }
        // An empty list of the caller's has no type.
        Value::Array(layout, _) if layout.shape == [0] => Ok(&[]),
        _ => Err(NO_STRING.into()),
    }
}
