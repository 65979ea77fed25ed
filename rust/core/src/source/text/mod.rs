//! Text files, of which each line or CSV row is a sample. Opening them finds where each begins.

mod cursor;
mod row;
mod storage;
mod table;

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::table::{key_parts, last_parts};
use super::{Fetched, Indexed, Names};
use crate::error::{DataError, Place, Quoted};
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::storage::Source;
use crate::{Interrupt, Result};
use row::{Block, Row};
use storage::Storage;
use table::Table;

const NAME_THE_ENCODING: &str =
    "pass encoding=, such as \"cp1252\", \"utf-16-le\" or \"utf-16-be\"";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextOptions {
    /// Lines at the start of each file.
    skip: u64,
    encoding: Option<String>,
    /// For plain lines.
    keep_empty: bool,
    table: Option<table::TableOptions>,
}

pub struct TextRows {
    storage: Storage,
    /// One for each file.
    tables: Vec<Arc<Table>>,
    /// The id of each file's first row, then the count of all.
    firsts: Vec<u64>,
    missing: Vec<String>,
    /// The ids of every file's lookalikes.
    lookalikes: Vec<u64>,
    malformed: Vec<DataError>,
    fingerprint: u64,
}

impl TextRows {
    pub fn open(
        sources: &[Source],
        options: TextOptions,
        interrupt: &Interrupt,
    ) -> Result<TextRows> {
        options.table.iter().try_for_each(table::TableOptions::validate)?;
        let encoding = options.encoding.as_deref().map(storage::encoding).transpose()?;
        let storage = Storage::new(sources, encoding, interrupt)?;
        let parts = key_parts(sources);
        let tables = in_parallel(sources.len(), cores(), interrupt, |number, interrupt| {
            let mut table = Table::scan(&storage, number, &options, interrupt)?;
            table.key_name = last_parts(&table.url, parts);
            Ok(Arc::new(table))
        })?;
        let (mut firsts, mut lookalikes, mut hash) = (vec![0], Vec::new(), Xxh3::new());
        for (number, table) in tables.iter().enumerate() {
            let marks = &table.marks;
            lookalikes.extend(table.lookalikes.iter().map(|&row| firsts[number] + row as u64));
            firsts.push(firsts[number] + marks.len() as u64 - 1);
            // Saved states have fingerprints that leave the lookalikes out.
            let count = (marks.len() - 1 - table.lookalikes.len()) as u64;
            let first =
                table.lookalikes.iter().enumerate().take_while(|(at, row)| at == *row).count();
            let (start, end) = (marks[first].offset, marks[marks.len() - 1].offset);
            hash.update(bytemuck::cast_slice(&[count, end - start]));
            let head = start..end.min(start + 4096);
            hash.update(&storage.read_stored(number, &[head])?);
        }
        let malformed = tables.iter().flat_map(|table| table.malformed.clone()).collect();
        let missing = options.table.map(|table| table.missing).unwrap_or_default();
        Ok(TextRows {
            storage,
            tables,
            firsts,
            missing,
            lookalikes,
            malformed,
            fingerprint: hash.digest(),
        })
    }

    /// The columns of the first file.
    pub fn names(&self) -> &[Vec<u8>] {
        &self.tables[0].names
    }

    fn fetch_rows(&self, number: usize, rows: &[usize], names: &Names) -> Result<Vec<Row>> {
        let table = &self.tables[number];
        let runs = crate::storage::ranges::join_adjacent(rows.iter().map(|&row| table.span(row)));
        let stored = self.storage.read(number, &runs)?;
        let Table { dialect, names: columns, trims, .. } = &**table;
        let (mut text, mut spans) =
            (Vec::with_capacity(stored.len()), Vec::with_capacity(rows.len() * columns.len()));
        let (mut rest, mut cells) = (&stored[..], Vec::new());
        for span in rows.iter().map(|&row| table.span(row)) {
            let row = rest.split_off(..(span.end - span.start) as usize).expect("it was read");
            if dialect.row(row, true, &mut cells).is_err() {
                return Err(Place::at(&table.url, span.start).blame("the file has changed").into());
            }
            for column in 0..columns.len() {
                let (start, cell) = (text.len(), cells.get(column));
                cell.iter().for_each(|cell| cell.append(row, &mut text));
                let (whole, trimmed) = (&text[start..], text[start..].trim_ascii());
                spans.push(if self.missing.iter().any(|missing| missing.as_bytes() == trimmed) {
                    start..start
                } else if *trims && cell.is_some_and(|cell| !cell.is_quoted) {
                    let start = text.len() - whole.trim_ascii_start().len();
                    start..start + trimmed.len()
                } else {
                    start..text.len()
                });
            }
        }
        let wanted = names.exact().into_iter().map(|name| table.column(name)).collect();
        let block = Arc::new(Block { table: table.clone(), wanted, text, cells: spans });
        let sample = |(at, &row): (usize, &usize)| {
            let (mark, bytes) = (table.marks[row], table.span(row).count() as u64);
            Row { block: block.clone(), first_cell: at * columns.len(), mark, bytes }
        };
        Ok(rows.iter().enumerate().map(sample).collect())
    }
}

impl Indexed for TextRows {
    fn count(&self) -> u64 {
        self.firsts[self.tables.len()]
    }

    fn sample_bytes(&self) -> u64 {
        self.storage.files.iter().map(|file| file.size).sum::<u64>() / self.count().max(1)
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn content_hash(&self, _: &Interrupt) -> Result<u64> {
        Ok(self.count())
    }

    fn file_bounds(&self) -> Option<Vec<u64>> {
        let mut bounds = self.firsts.clone();
        for (table, first) in self.tables.iter().zip(&self.firsts) {
            bounds.extend(table.gaps.iter().map(|row| first + row));
        }
        bounds.sort_unstable();
        Some(bounds)
    }

    fn corruption(&self) -> &[DataError] {
        &self.malformed
    }

    fn restored(&self) -> &[u64] {
        &self.lookalikes
    }

    /// A file may lack some of the columns that others have, but not all.
    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        let tables = &self.tables;
        let has =
            |table: &Table, field: &[Vec<u8>]| field.iter().any(|n| table.column(n).is_some());
        let unknown = fields.iter().find(|field| !tables.iter().any(|table| has(table, field)));
        let foreign = tables.iter().find(|table| !fields.iter().any(|field| has(table, field)));
        let Some((field, table)) = unknown.zip(tables.first()).or(fields.first().zip(foreign))
        else {
            return Ok(());
        };
        let (name, names) = (field.join(&b';'), table.describe_names());
        let cause = format!("field {} is missing, and {names}", Quoted(&name));
        Err(Place::at(&table.url, 0).blame(cause).into())
    }

    fn fetch(&self, ids: &[u64], names: &Names, _: &Interrupt) -> Result<Vec<Fetched>> {
        let table_of = |id| self.firsts.partition_point(|&first| first <= id) - 1;
        let mut places: Vec<_> = ids.iter().zip(0..).map(|(&id, at)| (table_of(id), at)).collect();
        places.sort_unstable();
        let mut samples: Vec<Option<Fetched>> = ids.iter().map(|_| None).collect();
        for own in places.chunk_by(|a, b| a.0 == b.0) {
            let rows: Vec<_> =
                own.iter().map(|&(table, at)| (ids[at] - self.firsts[table]) as usize).collect();
            for (&(_, at), row) in own.iter().zip(self.fetch_rows(own[0].0, &rows, names)?) {
                samples[at] = Some(Ok(Box::new(row)));
            }
        }
        Ok(samples.into_iter().flatten().collect())
    }
}
