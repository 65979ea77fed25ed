//! Rows that were fetched together, and each of them as a sample.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::cursor::Mark;
use super::table::Table;
use crate::error::{DataError, Place};
use crate::format::numerals::Numerals;
use crate::source::tar::{Member, TarSample};
use crate::source::{Names, Sample, Stored, Value};

pub struct Block {
    pub table: Arc<Table>,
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
        Place::at(&self.block.table.url, self.mark.offset).with_key(&self.key())
    }

    fn key(&self) -> Vec<u8> {
        [&self.block.table.key_name, format!(":{}", self.mark.line).as_bytes()].concat()
    }

    fn stored_bytes(&self) -> u64 {
        self.bytes
    }

    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        for (value, column) in values.iter_mut().zip(&self.block.wanted) {
            *value = column.map(|column| match self.block.table.numerals {
                Some(numerals) => Value::Cell(self.cell(column), numerals),
                None => Value::Bytes(self.cell(column)),
            });
        }
        Ok(())
    }

    fn numerals(&self) -> Option<Numerals> {
        self.block.table.numerals
    }

    fn describe_names(&self) -> String {
        self.block.table.describe_names()
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let Table { url, names, .. } = &*self.block.table;
        let (start, end) = (self.mark.offset, self.mark.offset + self.bytes);
        let members = names.iter().enumerate().map(|(column, name)| Member {
            numbers: None,
            field: name[..].into(),
            data: Some(Bytes::copy_from_slice(self.cell(column))),
            end,
        });
        let (url, key, members) = (url.clone(), self.key().into(), members.collect());
        Ok(Stored::Members(Box::new(TarSample { url, key, start, end, members })))
    }
}
