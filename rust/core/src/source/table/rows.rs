//! Rows that were decoded together, and each of them as a sample.

use std::sync::Arc;

use bytes::Bytes;

use super::file::Part;
use crate::array::DType;
use crate::error::{DataError, Place};
use crate::format::column::{Column, Kind, Schema};
use crate::runtime::cpu::prefetch;
use crate::runtime::memory::{Copier, OutOfMemory, Zeros};
use crate::source::samples::list;
use crate::source::{Fetched, Names, Sample, Stored, StoredRow, Value};

/// What the rows of one file have in common.
pub struct Origin {
    /// Data in memory has none.
    pub url: Option<Arc<str>>,
    /// What the keys of its rows begin with.
    pub name: Vec<u8>,
    pub schema: Schema,
}

/// Which columns were read, and for which names.
pub struct Projection {
    pub origin: Arc<Origin>,
    /// For each name that was asked for, its place among the columns.
    pub wanted: Vec<Option<usize>>,
    /// Likewise for the names of a row's stored form.
    pub stored: Vec<(Arc<str>, usize)>,
}

pub struct Rows {
    projection: Arc<Projection>,
    pub first: u64,
    content: Result<Content, DataError>,
}

struct Content {
    /// For each name that was asked for.
    slots: Arc<[Slot]>,
    columns: Vec<Column>,
    /// The columns of single numbers without nulls, row by row, so that a row is one look at memory.
    records: Bytes,
    record_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Absent,
    Column(u32),
    /// With its offset in a record.
    Packed(DType, u32),
}

impl Content {
    fn new(
        projection: &Projection,
        mut columns: Vec<Column>,
        rows: usize,
        packs: bool,
    ) -> Result<Content, OutOfMemory> {
        let numbers: Vec<_> = columns.iter().map(|column| column.numbers(0..rows)).collect();
        let (mut places, mut packed, mut record_bytes) = (Vec::new(), Vec::new(), 0);
        for (number, numbers) in numbers.into_iter().enumerate() {
            places.push(numbers.filter(|_| packs).map_or(Slot::Column(number as u32), |own| {
                packed.push((record_bytes, own));
                record_bytes += own.0.size();
                Slot::Packed(own.0, (record_bytes - own.0.size()) as u32)
            }));
        }
        let records = transposed(&packed, rows, record_bytes)?;
        for (column, place) in columns.iter_mut().zip(&places) {
            if matches!(place, Slot::Packed(..)) {
                column.kind = Kind::Null;
            }
        }
        let slots = projection.wanted.iter().map(|own| own.map_or(Slot::Absent, |at| places[at]));
        Ok(Content { slots: slots.collect(), columns, records, record_bytes })
    }

    #[inline]
    fn record(&self, row: usize) -> &[u8] {
        &self.records[row * self.record_bytes..][..self.record_bytes]
    }
}

/// Each of `columns` has its offset in a record.
fn transposed(
    columns: &[(usize, (DType, &[u8]))],
    rows: usize,
    record_bytes: usize,
) -> Result<Bytes, OutOfMemory> {
    fn scatter<const N: usize>(values: &[u8], records: &mut [u8], record_bytes: usize) {
        for (value, record) in
            values.as_chunks::<N>().0.iter().zip(records.chunks_mut(record_bytes))
        {
            record[..N].copy_from_slice(value);
        }
    }
    const TILE_ROWS: usize = 128;
    let mut memory = Zeros::new(rows * record_bytes)?;
    let records = &mut memory.bytes_mut()[..rows * record_bytes];
    for (tile, records) in records.chunks_mut(TILE_ROWS * record_bytes.max(1)).enumerate() {
        for &(offset, (dtype, values)) in columns {
            let (values, records) =
                (&values[tile * TILE_ROWS * dtype.size()..], &mut records[offset..]);
            match dtype.size() {
                1 => scatter::<1>(values, records, record_bytes),
                2 => scatter::<2>(values, records, record_bytes),
                4 => scatter::<4>(values, records, record_bytes),
                _ => scatter::<8>(values, records, record_bytes),
            }
        }
    }
    Ok(memory.into_bytes(rows * record_bytes))
}

impl Rows {
    /// With `packs`, single numbers are copied to where they are faster to get. The rows then have
    /// no stored form.
    pub fn new(
        projection: Arc<Projection>,
        Part { rows, columns }: Part,
        packs: bool,
    ) -> Result<Rows, OutOfMemory> {
        let count = (rows.end - rows.start) as usize;
        let content = match columns {
            Ok(columns) => Ok(Content::new(&projection, columns, count, packs)?),
            Err(loss) => Err(loss),
        };
        Ok(Rows { projection, first: rows.start, content })
    }

    /// Where the value of each name lies, unless the rows are corrupt.
    pub fn slots(&self) -> Option<&[Slot]> {
        self.content.as_ref().ok().map(|content| &content.slots[..])
    }

    /// That of `row`, which counts within the file.
    #[inline]
    pub fn record(&self, row: u64) -> &[u8] {
        self.content.as_ref().map_or(&[], |content| content.record((row - self.first) as usize))
    }

    /// `row` counts within the file.
    #[inline]
    pub fn sample(self: &Arc<Self>, row: u64) -> Fetched {
        let at = (row - self.first) as usize;
        match &self.content {
            Ok(content) => {
                prefetch(content.record(at));
                Ok(Box::new(Row { rows: self.clone(), at }))
            }
            Err(DataError { place, cause, .. }) => {
                Err(Box::new(place.clone().with_key(&self.key(at)).blame(cause)))
            }
        }
    }

    fn key(&self, at: usize) -> Vec<u8> {
        [&self.projection.origin.name, (self.first + at as u64).to_string().as_bytes()].concat()
    }
}

struct Row {
    rows: Arc<Rows>,
    at: usize,
}

impl Row {
    #[inline]
    fn content(&self) -> &Content {
        self.rows.content.as_ref().expect("corrupt rows give no samples")
    }
}

impl Sample for Row {
    fn place(&self) -> Place {
        Place { url: self.rows.projection.origin.url.clone(), offset: None, key: Some(self.key()) }
    }

    fn key(&self) -> Vec<u8> {
        self.rows.key(self.at)
    }

    fn stored_bytes(&self) -> u64 {
        let Content { columns, record_bytes, .. } = self.content();
        let bytes = columns.iter().map(|column| column.bytes_in(self.at..self.at + 1));
        (record_bytes + bytes.sum::<usize>()) as u64
    }

    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        let content = self.content();
        let record = content.record(self.at);
        for (value, slot) in values.iter_mut().zip(&*content.slots) {
            *value = match *slot {
                Slot::Absent => None,
                Slot::Column(number) => {
                    content.columns[number as usize].get(self.at).map(Value::from)
                }
                Slot::Packed(dtype, offset) => {
                    Some(Value::Array(dtype.scalar(), &record[offset as usize..][..dtype.size()]))
                }
            };
        }
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.rows.projection.origin.schema.names().into_iter().map(Into::into).collect()
    }

    fn describe_names(&self) -> String {
        let Projection { origin, stored, .. } = &*self.rows.projection;
        let Content { columns, .. } = self.content();
        let is_null = |column: &Column| column.nulls.is_some() && column.get(self.at).is_none();
        let nulls = stored.iter().filter(|(_, at)| is_null(&columns[*at]));
        let names = list(&origin.schema.names());
        match &nulls.map(|(name, _)| name.as_bytes()).collect::<Vec<_>>()[..] {
            [] => format!("its columns are {names}"),
            nulls => format!("this row has null for {}", list(nulls)),
        }
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let (Projection { origin, stored, .. }, content) = (&*self.rows.projection, self.content());
        if content.record_bytes > 0 {
            return Err(self.place().blame("it was read for fields, and has no stored form"));
        }
        let own = |at: usize| content.columns[at].copy(self.at..self.at + 1);
        let columns = stored.iter().map(|(name, at)| (name.clone(), own(*at))).collect();
        Ok(Stored::Row(Box::new(StoredRow { url: origin.url.clone(), key: self.key(), columns })))
    }

    fn compact(&mut self, copy: &Copier) {
        let (whole, row) = (self.content(), self.at..self.at + 1);
        let content = Content {
            slots: whole.slots.clone(),
            columns: whole
                .columns
                .iter()
                .map(|column| column.copy_with(row.clone(), copy))
                .collect(),
            records: Bytes::copy_from_slice(whole.record(self.at)),
            record_bytes: whole.record_bytes,
        };
        let (projection, first) = (self.rows.projection.clone(), self.rows.first + self.at as u64);
        (self.rows, self.at) = (Arc::new(Rows { projection, first, content: Ok(content) }), 0);
    }
}
