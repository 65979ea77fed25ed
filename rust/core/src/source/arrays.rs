//! Columns in memory, of which each row is a sample.

use std::ops::Deref;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::samples::list;
use super::{Fetched, Indexed, Names, OwnedValue, Sample, Stored, Value};
use crate::Interrupt;
use crate::array::Layout;
use crate::error::{DataError, Place, Quoted};
use crate::runtime::cpu::prefetch;
use crate::{Error, Result};

pub enum Column {
    /// `row` is the layout of one sample.
    Dense {
        row: Layout,
        count: u64,
        bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    },
    Objects(Vec<Option<OwnedValue>>),
}

impl Column {
    fn count(&self) -> u64 {
        match self {
            Column::Dense { count, .. } => *count,
            Column::Objects(values) => values.len() as u64,
        }
    }

    #[inline]
    fn get(&self, id: u64) -> Option<Value<'_>> {
        match self {
            Column::Dense { row, bytes, .. } => {
                Some(Value::Array(row, &bytes[id as usize * row.bytes()..][..row.bytes()]))
            }
            Column::Objects(values) => values[id as usize].as_ref().map(OwnedValue::value),
        }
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
            for value in (0..probed).filter_map(|n| column.get(n * count / probed)) {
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
            let rows = ids.iter().filter_map(|&id| self.columns[number].1.get(id));
            rows.for_each(|row| prefetch(&row.bytes()[..row.bytes().len().min(MAX_PREFETCHED)]));
        }
        let table =
            Arc::new(Table { columns: self.columns.clone(), wanted, row_bytes: self.sample_bytes });
        Ok(ids.iter().map(|&id| Ok(Box::new(Row { table: table.clone(), id }) as _)).collect())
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
        for (value, number) in values.iter_mut().zip(&self.table.wanted) {
            *value = number.and_then(|number| self.table.columns[number].1.get(self.id));
        }
        Ok(())
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.table.columns.iter().map(|(name, _)| name.to_vec()).collect()
    }

    fn stored(&self) -> Result<Stored, DataError> {
        let columns = self.table.columns.iter();
        let values =
            columns.filter_map(|(name, column)| Some((name.clone(), column.get(self.id)?.into())));
        Ok(Stored::Values(values.collect()))
    }

    fn describe_names(&self) -> String {
        let present = self.table.columns.iter().filter(|(_, column)| column.get(self.id).is_some());
        format!("its values are {}", list(&present.map(|(name, _)| name).collect::<Vec<_>>()))
    }
}
