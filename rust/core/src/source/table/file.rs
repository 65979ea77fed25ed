//! What a file of rows and columns offers, whatever its format.

use std::ops::Range;

use super::reader::Reader;
use crate::error::DataError;
use crate::format::column::{Column, Path, Schema};
use crate::{Interrupt, Result};

pub trait TableFile: Send + Sync {
    fn schema(&self) -> &Schema;

    fn rows(&self) -> u64;

    /// All its rows, in order. It is the same for every copy of the file.
    fn spans(&self) -> Vec<Span>;

    /// About what all its values take in memory.
    fn decoded_bytes(&self) -> u64;

    /// Tells it from other files.
    fn hash(&self) -> u64;

    /// What it takes in memory itself.
    fn memory(&self) -> u64;

    /// The columns at `paths`, which its schema has and supports, in parts that cover `rows`.
    fn read(
        &self,
        rows: Range<u64>,
        paths: &[Path],
        reader: &mut Reader,
        interrupt: &Interrupt,
    ) -> Result<Vec<Part>>;
}

/// Rows that can be read without those around them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub rows: u64,
    /// It may be cut at multiples of so many rows. The pieces are cheapest to read in their order.
    pub step: u64,
    /// Whether its pieces repeat work, so that it is cut only for the sake of memory.
    pub is_costly: bool,
}

impl Span {
    pub fn whole(rows: u64) -> Span {
        Span { rows, step: rows, is_costly: false }
    }
}

pub struct Part {
    /// In the file.
    pub rows: Range<u64>,
    /// One for each path, from the first of `rows` on. An error costs just these rows.
    pub columns: Result<Vec<Column>, DataError>,
}

/// The items of `all`, which lie end to end, that have some of `rows`, each with those.
pub fn overlapping<'a, T>(
    all: &'a [T],
    rows_of: impl Fn(&T) -> Range<u64> + 'a,
    rows: Range<u64>,
) -> impl Iterator<Item = (&'a T, Range<u64>)> {
    let first = all.partition_point(|item| rows_of(item).end <= rows.start);
    all[first..].iter().map_while(move |item| {
        let own = rows_of(item);
        (own.start < rows.end).then(|| (item, own.start.max(rows.start)..own.end.min(rows.end)))
    })
}
