//! A sample in which a file's bytes stand for its path.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::column::{PathColumn, Request};
use crate::error::{DataError, Place, Quoted};
use crate::format::column::{Column, Kind};
use crate::format::numerals::Numerals;
use crate::runtime::memory::Copier;
use crate::source::tar::Member;
use crate::source::{Names, Sample, Stored, Value};

pub struct File {
    pub url: Arc<str>,
    pub bytes: Bytes,
}

pub struct WithFile {
    pub row: Box<dyn Sample>,
    pub column: Arc<PathColumn>,
    pub request: Arc<Request>,
    /// Those of the names that stand for the file.
    pub numbers: Vec<usize>,
    /// `None` for an empty cell. A failure waits until the file is asked for, so that `where=` can
    /// leave the sample out by its other values.
    pub file: Result<Option<File>, String>,
    /// The file in the struct that had only its path.
    pub as_struct: Option<Column>,
}

impl WithFile {
    fn bytes(&self) -> Result<Option<&Bytes>, DataError> {
        match &self.file {
            Ok(file) => Ok(file.as_ref().map(|file| &file.bytes)),
            Err(cause) => {
                Err(self.place().blame(format!("field {}: {cause}", Quoted(&self.column.name))))
            }
        }
    }
}

impl Sample for WithFile {
    fn place(&self) -> Place {
        self.row.place()
    }

    fn key(&self) -> Vec<u8> {
        self.row.key()
    }

    fn numerals(&self) -> Option<Numerals> {
        self.row.numerals()
    }

    fn identity(&self) -> u64 {
        self.row.identity()
    }

    fn stored_bytes(&self) -> u64 {
        let file = self.file.iter().flatten().map(|file| file.bytes.len() as u64);
        self.row.stored_bytes() + file.sum::<u64>()
    }

    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError> {
        let all = &self.request.names;
        if all.count() > self.request.count && names.count() < all.count() {
            // The row has a value for each name that it was fetched with.
            let mut more = SmallVec::<[_; 8]>::from_elem(None, all.count());
            self.row.values(names, &mut more)?;
            values.iter_mut().zip(more).for_each(|(value, own)| *value = own);
        } else {
            self.row.values(names, values)?;
        }
        for &number in &self.numbers {
            let is_wanted = !names.is_sparse || names.exact.values().any(|&own| own == number);
            let bytes = if is_wanted { self.bytes()? } else { None };
            if let Some(value) = values.get_mut(number) {
                let own = self.as_struct.as_ref().and_then(|column| column.get(0));
                *value = bytes.map(|bytes| own.map_or(Value::Bytes(bytes), Value::from));
            }
        }
        Ok(())
    }

    fn file_of(&self, name: &[u8]) -> Option<&str> {
        match &self.file {
            Ok(Some(file)) if Names::may_be_same(name, &self.column.name) => Some(&file.url),
            _ => self.row.file_of(name),
        }
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.row.names()
    }

    fn describe_names(&self) -> String {
        let others = self.row.describe_names();
        match self.file {
            Ok(None) => format!("{} names no file; {others}", Quoted(&self.column.name)),
            _ => others,
        }
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let (stored, name) = (self.row.stored()?, &self.column.name[..]);
        let Some(bytes) = self.bytes()? else { return Ok(stored) };
        let mut sample = match stored {
            Stored::Members(sample) => sample,
            Stored::Row(mut row) => {
                let content =
                    Kind::Strings { strings: Arc::new(vec![bytes.clone()]), is_text: false };
                let column =
                    self.as_struct.clone().unwrap_or(Column { nulls: None, kind: content });
                row.columns.retain(|(own, _)| own.as_bytes() != name);
                row.columns.push((String::from_utf8_lossy(name).into(), column));
                return Ok(Stored::Row(row));
            }
            Stored::Values(mut values) => {
                values.retain(|(own, _)| own != name);
                values.push((name.into(), Value::Bytes(bytes).into()));
                return Ok(Stored::Values(values));
            }
            Stored::Record(_) => {
                return Err(self
                    .place()
                    .blame("with its files, it can only be read through fields"));
            }
        };
        let members = &mut sample.members;
        let own = (members.iter().position(|member| member.field[..] == *name))
            .or_else(|| members.iter().position(|member| Names::may_be_same(&member.field, name)));
        let data = Some(bytes.clone());
        match own {
            Some(own) => members[own].data = data,
            None => {
                members.push(Member { numbers: None, field: name.into(), data, end: sample.end })
            }
        }
        Ok(Stored::Members(sample))
    }

    fn compact(&mut self, copy: &Copier) {
        self.row.compact(copy);
    }
}
