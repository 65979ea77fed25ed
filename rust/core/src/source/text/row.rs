//! Rows that were fetched together, and each of them as a sample.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Part;
use super::cursor::Mark;
use crate::error::{DataError, Place};
use crate::source::tar::{Member, TarSample};
use crate::source::{Names, Sample, Stored, Value};
use crate::storage::paths;

pub struct Block {
    pub part: Arc<Part>,
    /// For each name that was asked for, its column.
    pub wanted: Vec<Option<usize>>,
    pub text: Vec<u8>,
    /// Row after row, with one for each of the table's names.
    pub cells: Vec<Range<usize>>,
}

pub struct Row {
    pub block: Arc<Block>,
    pub first_cell: usize,
    pub mark: Mark,
    pub bytes: u64,
}

impl Row {
    fn cell(&self, column: usize) -> &[u8] {
        &self.block.text[self.block.cells[self.first_cell + column].clone()]
    }
}

impl Sample for Row {
    fn place(&self) -> Place {
        Place::at(&self.block.part.url, self.mark.offset).with_key(&self.key())
    }

    fn key(&self) -> Vec<u8> {
        [&paths::file_name(&self.block.part.url), format!(":{}", self.mark.line).as_bytes()]
            .concat()
    }

    fn stored_bytes(&self) -> u64 {
        self.bytes
    }

    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        for (value, column) in values.iter_mut().zip(&self.block.wanted) {
            *value = column.map(|column| match self.block.part.numerals {
                Some(numerals) => Value::Cell(self.cell(column), numerals),
                None => Value::Bytes(self.cell(column)),
            });
        }
        Ok(())
    }

    fn describe_names(&self) -> String {
        self.block.part.describe_names()
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let Part { url, table, .. } = &*self.block.part;
        let (start, end) = (self.mark.offset, self.mark.offset + self.bytes);
        let members = table.names.iter().enumerate().map(|(column, name)| Member {
            field: name[..].into(),
            data: Some(Bytes::copy_from_slice(self.cell(column))),
            end,
        });
        let (url, key, members) = (url.clone(), self.key().into(), members.collect());
        Ok(Stored::Members(Box::new(TarSample { url, key, start, end, members })))
    }
}
