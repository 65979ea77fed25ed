//! Text files, of which each line or CSV row is a sample. Opening them finds where each begins.

mod cursor;
mod row;
mod storage;
mod table;

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::{Fetched, Indexed, Names};
use crate::error::{Place, Quoted};
use crate::format::csv::Dialect;
use crate::format::numerals::Numerals;
use crate::format::tar::lower;
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::source::samples::list;
use crate::storage::Source;
use crate::{Interrupt, Result};
use cursor::{Cursor, Mark};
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
    parts: Vec<Arc<Part>>,
    /// The id of each file's first row, then the count of all.
    firsts: Vec<u64>,
    missing: Vec<String>,
    /// The ids of every file's lookalikes.
    lookalikes: Vec<u64>,
    fingerprint: u64,
}

/// One file.
struct Part {
    url: Arc<str>,
    table: Table,
    /// `None` for plain lines.
    numerals: Option<Numerals>,
    /// Each row's, and then that of the end.
    marks: Vec<Mark>,
}

impl Part {
    fn scan(
        storage: &Storage,
        number: usize,
        options: &TextOptions,
        interrupt: &Interrupt,
    ) -> Result<Part> {
        let (mut cursor, mut marks) = (Cursor::new(storage, number, interrupt)?, Vec::new());
        while cursor.next.line <= options.skip && cursor.advance(Dialect::LINES)? {}
        let table = match &options.table {
            Some(options) => Table::scan(&mut cursor, options, &mut marks)?,
            None => {
                let advance =
                    if options.keep_empty { Cursor::advance } else { Cursor::advance_to_text };
                while advance(&mut cursor, Dialect::LINES)? {
                    marks.push(cursor.mark);
                }
                Table {
                    dialect: Dialect::LINES,
                    names: vec!["text".into()],
                    trims: false,
                    lookalikes: Vec::new(),
                }
            }
        };
        marks.push(cursor.next);
        marks.shrink_to_fit();
        let numerals = options.table.as_ref().map(|options| Numerals {
            decimal: options.decimal.map(|mark| mark as u8),
            thousands: options.thousands.map(|mark| mark as u8),
            has_semicolons: table.dialect.delimiter == Some(b';'),
        });
        Ok(Part { url: storage.homes[number].0.clone(), table, numerals, marks })
    }

    /// The column of that name, or the only one that has it in another case.
    fn column(&self, name: &[u8]) -> Option<usize> {
        let (names, lowered) = (&self.table.names, lower(name));
        let mut alike = (0..names.len()).filter(|&column| lower(&names[column]) == lowered);
        names
            .iter()
            .position(|own| own == name)
            .or_else(|| alike.next().filter(|_| alike.next().is_none()))
    }

    fn describe_names(&self) -> String {
        let names = list(&self.table.names.iter().map(Vec::as_slice).collect::<Vec<_>>());
        match self.numerals {
            Some(_) => format!(
                "its columns are {names} (if that is no header, see skip=, names= and delimiter=)"
            ),
            None => format!("a line has only {names}"),
        }
    }

    fn span(&self, row: usize) -> Range<u64> {
        self.marks[row].offset..self.marks[row + 1].offset
    }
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
        let parts = in_parallel(sources.len(), cores(), interrupt, |number, interrupt| {
            Part::scan(&storage, number, &options, interrupt).map(Arc::new)
        })?;
        let (mut firsts, mut lookalikes, mut hash) = (vec![0], Vec::new(), Xxh3::new());
        for (number, Part { marks, table, .. }) in parts.iter().map(Arc::as_ref).enumerate() {
            lookalikes.extend(table.lookalikes.iter().map(|&row| firsts[number] + row as u64));
            firsts.push(firsts[number] + marks.len() as u64 - 1);
            // Saved states have fingerprints that leave the lookalikes out.
            let count = (marks.len() - 1 - table.lookalikes.len()) as u64;
            let first =
                table.lookalikes.iter().enumerate().take_while(|(at, row)| at == *row).count();
            let (start, end) = (marks[first].offset, marks[marks.len() - 1].offset);
            hash.update(bytemuck::cast_slice(&[count, end - start]));
            hash.update(
                &storage
                    .read_stored(number, std::slice::from_ref(&(start..end.min(start + 4096))))?,
            );
        }
        let missing = options.table.map(|table| table.missing).unwrap_or_default();
        Ok(TextRows { storage, parts, firsts, missing, lookalikes, fingerprint: hash.digest() })
    }

    /// The columns of the first file.
    pub fn names(&self) -> &[Vec<u8>] {
        &self.parts[0].table.names
    }

    fn fetch_part(&self, number: usize, rows: &[usize], names: &Names) -> Result<Vec<Row>> {
        let part = &self.parts[number];
        let runs = crate::storage::ranges::join_adjacent(rows.iter().map(|&row| part.span(row)));
        let stored = self.storage.read(number, &runs)?;
        let Table { dialect, names: columns, trims, .. } = &part.table;
        let (mut text, mut spans) =
            (Vec::with_capacity(stored.len()), Vec::with_capacity(rows.len() * columns.len()));
        let (mut rest, mut cells) = (&stored[..], Vec::new());
        for span in rows.iter().map(|&row| part.span(row)) {
            let row = rest.split_off(..(span.end - span.start) as usize).expect("it was read");
            if dialect.row(row, true, &mut cells).is_err() {
                return Err(Place::at(&part.url, span.start).blame("the file has changed").into());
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
        let wanted = names.exact().into_iter().map(|name| part.column(name)).collect();
        let block = Arc::new(Block { part: part.clone(), wanted, text, cells: spans });
        let sample = |(at, &row): (usize, &usize)| {
            let (mark, bytes) = (part.marks[row], part.span(row).count() as u64);
            Row { block: block.clone(), first_cell: at * columns.len(), mark, bytes }
        };
        Ok(rows.iter().enumerate().map(sample).collect())
    }
}

impl Indexed for TextRows {
    fn count(&self) -> u64 {
        self.firsts[self.parts.len()]
    }

    fn sample_bytes(&self) -> u64 {
        self.storage.homes.iter().map(|(_, home)| home.size()).sum::<u64>() / self.count().max(1)
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn content_hash(&self, _: &Interrupt) -> Result<u64> {
        Ok(self.count())
    }

    fn restored(&self) -> &[u64] {
        &self.lookalikes
    }

    /// A file may lack some of the columns that others have, but not all.
    fn check_fields(&self, fields: &[&[Vec<u8>]]) -> Result<()> {
        let has = |part: &Part, field: &[Vec<u8>]| field.iter().any(|n| part.column(n).is_some());
        let unknown = fields.iter().find(|field| !self.parts.iter().any(|part| has(part, field)));
        let foreign = self.parts.iter().find(|part| !fields.iter().any(|field| has(part, field)));
        let Some((field, part)) = unknown.zip(self.parts.first()).or(fields.first().zip(foreign))
        else {
            return Ok(());
        };
        let (name, names) = (field.join(&b';'), part.describe_names());
        let cause = format!("field {} is missing, and {names}", Quoted(&name));
        Err(Place::at(&part.url, 0).blame(cause).into())
    }

    fn fetch(&self, ids: &[u64], names: &Names, _: &Interrupt) -> Result<Vec<Fetched>> {
        let part_of = |id| self.firsts.partition_point(|&first| first <= id) - 1;
        let mut places: Vec<_> = ids.iter().zip(0..).map(|(&id, at)| (part_of(id), at)).collect();
        places.sort_unstable();
        let mut samples: Vec<Option<Fetched>> = ids.iter().map(|_| None).collect();
        for own in places.chunk_by(|a, b| a.0 == b.0) {
            let rows: Vec<_> =
                own.iter().map(|&(part, at)| (ids[at] - self.firsts[part]) as usize).collect();
            for (&(_, at), row) in own.iter().zip(self.fetch_part(own[0].0, &rows, names)?) {
                samples[at] = Some(Ok(Box::new(row)));
            }
        }
        Ok(samples.into_iter().flatten().collect())
    }
}
