//! Columns in memory, of which each row is a sample.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::samples::list;
use super::{Fetched, Indexed, Names, OwnedValue, Sample, Stored, Value};
use crate::Interrupt;
use crate::error::{DataError, Place, Quoted};
use crate::runtime::cpu::prefetch;
use crate::strided::Strided;
use crate::{Error, Result};

pub enum Column {
    Dense(Strided),
    Objects(Vec<Option<OwnedValue>>),
}

impl Column {
    fn count(&self) -> u64 {
        match self {
            Column::Dense(rows) => rows.count,
            Column::Objects(values) => values.len() as u64,
        }
    }

    /// `copy` is for a row whose elements are scattered.
    #[inline]
    fn get<'a>(&'a self, id: u64, copy: &'a [u8]) -> Option<Value<'a>> {
        match self {
            Column::Dense(rows) => {
                Some(Value::Array(&rows.row, rows.as_slice(id, 1, 1).unwrap_or(copy)))
            }
            Column::Objects(values) => values[id as usize].as_ref().map(OwnedValue::value),
        }
    }

    /// It is empty unless the row is scattered.
    fn copy(&self, id: u64) -> Vec<u8> {
        let mut copy = Vec::new();
        if let Column::Dense(rows) = self {
            rows.get(id, 1, 1, &mut copy);
        }
        copy
    }

    fn is_scattered(&self) -> bool {
        matches!(self, Column::Dense(rows) if rows.count > 0 && rows.as_slice(0, 1, 1).is_none())
    }
}

type Columns = [(Vec<u8>, Column)];

pub struct Arrays {
    columns: Arc<Columns>,
    sample_bytes: u64,
    fingerprint: u64,
}

impl Arrays {
    pub fn new(columns: Vec<(Vec<u8>, Column)>) -> Result<Arrays> {
        const PROBED_ROWS: u64 = 32;
        let Some((first_name, first)) = columns.first() else {
            return Err(Error::invalid("name at least one array, as in sl.Arrays(x=x, y=y)"));
        };
        let (count, mut hash, mut bytes) = (first.count(), Xxh3::new(), 0);
        hash.update(&count.to_le_bytes());
        let probed = count.min(PROBED_ROWS);
        for (name, column) in &columns {
            if column.count() != count {
                let (name, first_name, own) = (Quoted(name), Quoted(first_name), column.count());
                return Err(Error::invalid(format!(
                    "{name} has {own} rows, but {first_name} has {count}"
                )));
            }
            for id in (0..probed).map(|n| n * count / probed) {
                let copy = column.copy(id);
                let Some(value) = column.get(id, &copy) else { continue };
                hash.update(value.bytes());
                bytes += value.bytes().len() as u64;
            }
        }
        Ok(Arrays {
            columns: columns.into(),
            sample_bytes: bytes / probed.max(1),
            fingerprint: hash.digest(),
        })
    }
}

impl Indexed for Arrays {
    fn count(&self) -> u64 {
        self.columns[0].1.count()
    }

    fn sample_bytes(&self) -> u64 {
        self.sample_bytes
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn storage(&self) -> super::Storage {
        super::Storage::Cached
    }

    fn fetch(&self, ids: &[u64], names: &Names, _: &Interrupt) -> Result<Vec<Fetched>> {
        const MAX_PREFETCHED: usize = 1 << 10;
        let number = |name: &[u8]| self.columns.iter().position(|(own, _)| own == name);
        let wanted: Vec<_> = names.exact().into_iter().map(number).collect();
        for &number in wanted.iter().flatten() {
            let rows = ids.iter().filter_map(|&id| self.columns[number].1.get(id, &[]));
            rows.for_each(|row| prefetch(&row.bytes()[..row.bytes().len().min(MAX_PREFETCHED)]));
        }
        let columns = wanted.iter().map(|own| own.map(|number| &self.columns[number].1));
        let scatters = columns.clone().flatten().any(Column::is_scattered);
        let columns = Vec::from_iter(columns.filter(|_| scatters));
        let copies =
            |id| columns.iter().map(|own| own.map_or(Vec::new(), |own| own.copy(id))).collect();
        let table =
            Arc::new(Table { columns: self.columns.clone(), wanted, row_bytes: self.sample_bytes });
        Ok(ids
            .iter()
            .map(|&id| Ok(Box::new(Row { table: table.clone(), id, copies: copies(id) }) as _))
            .collect())
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        Some(vec![0, self.count()])
    }

    fn array(&self, name: &[u8]) -> Option<Strided> {
        match &self.columns.iter().find(|(own, _)| own == name)?.1 {
            Column::Dense(rows) => Some(rows.clone()),
            Column::Objects(_) => None,
        }
    }
}

struct Table {
    columns: Arc<Columns>,
    /// For each name, its column.
    wanted: Vec<Option<usize>>,
    row_bytes: u64,
}

struct Row {
    table: Arc<Table>,
    id: u64,
    /// One for each name, if any is of a scattered array.
    copies: Box<[Vec<u8>]>,
}

impl Sample for Row {
    fn place(&self) -> Place {
        Place::default().with_key(&self.key())
    }

    fn key(&self) -> Vec<u8> {
        self.id.to_string().into()
    }

    fn stored_bytes(&self) -> u64 {
        self.table.row_bytes
    }

    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        for (at, (value, number)) in values.iter_mut().zip(&self.table.wanted).enumerate() {
            let copy = self.copies.get(at).map_or(&[][..], Vec::as_slice);
            *value = number.and_then(|number| self.table.columns[number].1.get(self.id, copy));
        }
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.table.columns.iter().map(|(name, _)| name.to_vec()).collect()
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let columns = self.table.columns.iter();
        let values = columns.filter_map(|(name, column)| {
            Some((name.clone(), column.get(self.id, &column.copy(self.id))?.into()))
        });
        Ok(Stored::Values(values.collect()))
    }

    fn describe_names(&self) -> String {
        let present =
            self.table.columns.iter().filter(|(_, column)| column.get(self.id, &[]).is_some());
        format!("its values are {}", list(&present.map(|(name, _)| name).collect::<Vec<_>>()))
    }
}
