//! Neighbouring rows as an array for each name, so that a window is a slice of those.

use std::ops::Range;
use std::sync::Arc;

use crate::array::{DType, Layout, Number};
use crate::source::{Indexed, Names, Value};
use crate::strided::Strided;
use crate::{Interrupt, Result};

pub struct Tile {
    pub source: Arc<dyn Indexed>,
    pub names: Names,
    pub first_row: u64,
    pub row_bytes: u64,
    /// For each name, unless its values are no arrays of one layout.
    pub columns: Vec<Option<Column>>,
}

pub struct Column {
    pub values: Strided,
    /// The rows that have no value, or are bad, and hold zeros. They count from the tile's first.
    pub gaps: Vec<Gap>,
    /// Whether it has the numbers of a table's cells, and whether a field of integers takes those too.
    pub parsed: Option<bool>,
}

pub struct Gap {
    pub row: u64,
    pub is_bad: bool,
}

impl Tile {
    pub fn without_arrays(source: &Arc<dyn Indexed>, names: &Names) -> Tile {
        let (source, names, row_bytes) = (source.clone(), names.clone(), source.sample_bytes());
        Tile { source, names, first_row: 0, row_bytes, columns: Vec::new() }
    }

    pub fn in_memory(source: &Arc<dyn Indexed>, names: &Names) -> Option<Tile> {
        let column = |name| {
            Some(Some(Column { values: source.array(name)?, gaps: Vec::new(), parsed: None }))
        };
        let columns = names.exact().into_iter().map(column).collect::<Option<_>>()?;
        Some(Tile { columns, ..Tile::without_arrays(source, names) })
    }

    pub fn read(
        source: &Arc<dyn Indexed>,
        rows: Range<u64>,
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Tile> {
        let samples = source.fetch(&Vec::from_iter(rows.clone()), names, interrupt)?;
        let mut builders = Vec::from_iter((0..names.count()).map(|_| Some(Builder::default())));
        let mut values = vec![None; names.count()];
        for (row, sample) in (0..).zip(&samples) {
            values.fill(None);
            let is_bad = !sample.as_ref().is_ok_and(|own| own.values(names, &mut values).is_ok());
            for (builder, value) in builders.iter_mut().zip(&values) {
                builder.take_if(|own| own.add(row, value.filter(|_| !is_bad), is_bad).is_none());
            }
        }
        let columns = builders.into_iter().map(|own| own?.finish(samples.len())).collect();
        Ok(Tile { first_row: rows.start, columns, ..Tile::without_arrays(source, names) })
    }

    pub fn bytes(&self) -> u64 {
        let each = self.columns.iter().flatten().map(|Column { values, gaps, .. }| {
            values.count * values.row.bytes() as u64 + size_of_val(&gaps[..]) as u64
        });
        each.sum::<u64>() + 256 * (1 + self.columns.len() as u64)
    }
}

#[derive(Default)]
struct Builder {
    row: Option<Layout>,
    bytes: Vec<u8>,
    gaps: Vec<Gap>,
    parsed: Option<bool>,
}

impl Builder {
    /// `None` if the value does not fit.
    fn add(&mut self, row: u64, value: Option<Value>, is_bad: bool) -> Option<()> {
        let number;
        let (layout, bytes) = match value {
            None | Some(Value::Cell([], _)) => {
                self.gaps.push(Gap { row, is_bad });
                return Some(());
            }
            Some(Value::Array(layout, bytes)) => (layout, bytes),
            Some(Value::Cell(text, numerals)) => {
                let plain = numerals.plain(text, false).ok()?;
                let own = Number::parse(str::from_utf8(&plain).ok()?)?;
                let is_integer = matches!(own, Number::Int(_));
                (!is_integer || own.float().abs() < (1u64 << 53) as f64).then_some(())?;
                self.parsed = Some(is_integer && self.parsed != Some(false));
                number = own.float().to_le_bytes();
                (DType::Float64.scalar(), &number[..])
            }
            Some(_) => return None,
        };
        (self.row.get_or_insert_with(|| layout.clone()) == layout).then_some(())?;
        self.bytes.resize(row as usize * bytes.len(), 0);
        self.bytes.extend_from_slice(bytes);
        Some(())
    }

    fn finish(mut self, count: usize) -> Option<Column> {
        let row = self.row?;
        self.bytes.resize(count * row.bytes(), 0);
        self.bytes.shrink_to_fit();
        Some(Column {
            values: Strided::contiguous(row, count as u64, self.bytes),
            gaps: self.gaps,
            parsed: self.parsed,
        })
    }
}
