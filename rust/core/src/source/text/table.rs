//! Finds a text file's rows, and a CSV file's delimiter and header. It refuses what could be misread.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::TextOptions;
use super::cursor::{Cursor, Mark};
use super::storage::Storage;
use crate::error::{DataError, Fault, Quoted};
use crate::format::csv::Dialect;
use crate::format::numerals::Numerals;
use crate::format::tar::lower;
use crate::format::without_bom;
use crate::source::OnCorruption;
use crate::source::samples::list;
use crate::{Error, Interrupt, Result};

const DELIMITERS: &[u8] = b",;\t|";
/// Past so many, there must be more good rows than bad ones.
const MAX_MALFORMED: usize = 10_000;
const MAX_REREAD_BYTES: u64 = 256 << 20;
const PROBED_ROWS: usize = 50;
const TITLE: &str = "if there are lines above the header, pass their number as skip=";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableOptions {
    pub delimiter: Option<char>,
    pub quotes: bool,
    /// For files that have no header.
    pub names: Option<Vec<String>>,
    pub decimal: Option<char>,
    pub thousands: Option<char>,
    /// Cells that count as empty.
    pub missing: Vec<String>,
    pub on_error: OnCorruption,
}

impl TableOptions {
    pub fn validate(&self) -> Result<()> {
        let TableOptions { delimiter, decimal, thousands, .. } = *self;
        Err(Error::invalid(if delimiter.is_some_and(|c| !c.is_ascii() || "\"\r\n".contains(c)) {
            "delimiter must be one ASCII character, and no quote or line break"
        } else if decimal.is_some_and(|c| !".,".contains(c)) {
            "decimal must be \".\" or \",\""
        } else if thousands.is_some_and(|c| !".,' _".contains(c) || c == decimal.unwrap_or('.')) {
            "thousands must be a point, comma, apostrophe, space or underscore, and not the decimal"
        } else {
            return Ok(());
        }))
    }
}

/// One file. Plain lines make a table of one column.
pub struct Table {
    pub url: Arc<str>,
    /// What its rows' keys begin with.
    pub key_name: Vec<u8>,
    /// Each row's, and then that of the end.
    pub marks: Vec<Mark>,
    /// `None` for plain lines.
    pub numerals: Option<Numerals>,
    pub dialect: Dialect,
    pub names: Vec<Vec<u8>>,
    /// By name, and by name in lower case unless several have that.
    columns: OnceLock<[HashMap<Vec<u8>, Option<usize>>; 2]>,
    /// Whether spaces around a cell are layout, as they are in its header.
    pub trims: bool,
    /// The numbers of the rows of data that look like the names of the columns.
    pub lookalikes: Vec<usize>,
    /// The numbers of the rows that follow a skipped one, or one whose cells are all there but empty.
    pub gaps: Vec<u64>,
    /// The rows that were skipped.
    pub malformed: Vec<DataError>,
}

impl Table {
    pub fn scan(
        storage: &Storage,
        number: usize,
        options: &TextOptions,
        interrupt: &Interrupt,
    ) -> Result<Table> {
        let cursor = &mut Cursor::new(storage, number, interrupt)?;
        while cursor.next.line <= options.skip && cursor.advance(Dialect::LINES)? {}
        let mut table = Table {
            url: storage.files[number].url.clone(),
            key_name: Vec::new(),
            marks: Vec::new(),
            numerals: None,
            dialect: Dialect::LINES,
            names: Vec::new(),
            columns: OnceLock::new(),
            trims: false,
            lookalikes: Vec::new(),
            gaps: Vec::new(),
            malformed: Vec::new(),
        };
        if let Some(options) = &options.table {
            table.scan_csv(cursor, options)?;
            // Doubled line ends put an empty line before every row.
            if table.malformed.is_empty() && table.gaps.len() == table.marks.len() {
                table.gaps = Vec::new();
            }
            if table.malformed.len() > table.marks.len().max(2) {
                return Err(mostly_malformed(table.malformed.swap_remove(0)));
            }
        } else {
            table.names.push("text".into());
            let advance =
                if options.keep_empty { Cursor::advance } else { Cursor::advance_to_text };
            while advance(cursor, Dialect::LINES)? {
                table.marks.push(cursor.mark);
            }
        }
        table.marks.push(cursor.next);
        table.marks.shrink_to_fit();
        Ok(table)
    }

    /// Reads from `cursor` to the end of the file.
    fn scan_csv(&mut self, cursor: &mut Cursor, options: &TableOptions) -> Result<()> {
        let delimiter = delimiter(cursor, options)?;
        self.dialect = Dialect { delimiter: Some(delimiter), has_quotes: options.quotes };
        self.numerals = Some(Numerals {
            decimal: options.decimal.map(|mark| mark as u8),
            thousands: options.thousands.map(|mark| mark as u8),
            has_semicolons: delimiter == b';',
        });
        match &options.names {
            Some(names) => self.names.extend(names.iter().map(|name| name.as_bytes().into())),
            None if cursor.advance_to_text(self.dialect)? => self.take_header(cursor),
            None => return Err(cursor.blame("the file ends before its header".into())),
        }
        let (names, header_line) = (&self.names.clone(), cursor.mark.line);
        let mut sorted: Vec<_> = names.iter().filter(|name| !name.is_empty()).collect();
        sorted.sort_unstable();
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(cursor.blame(format!(
                "two columns are named {}; if this is no header, pass names= or skip=",
                Quoted(twice[0])
            )));
        }
        // Delimiters at the end of a line add nothing.
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut reread = 0;
        loop {
            match cursor.advance_to_text(self.dialect) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                // The quote that began it may be a stray one, with good rows after it.
                Err(Error::Data(fault)) if fault.kind == Fault::Corruption => {
                    // Quotes can be so placed that each row seems to reach the end.
                    reread += cursor.cells.last().map_or(0, |cell| cell.span.end as u64);
                    if reread > MAX_REREAD_BYTES + 4 * cursor.mark.offset {
                        let cause =
                            format!("too many quotes are astray to skip them; {}", fault.cause);
                        return Err(fault.place.blame(cause).into());
                    }
                    self.skip(*fault, options).and_then(|()| cursor.skip_line())?;
                    continue;
                }
                Err(error) => return Err(error),
            }
            if cursor.passed_cells >= named {
                self.gaps.push(self.marks.len() as u64);
            }
            let cells = cursor.cells.len();
            if cells < named || (named..cells).any(|column| !cursor.cell(column).is_empty()) {
                let (source, advice) = match options.names {
                    Some(_) => ("names= has".into(), "check that"),
                    None => (format!("the header in line {header_line} names"), TITLE),
                };
                let advice =
                    if self.marks.is_empty() { format!("{advice}; otherwise ") } else { "".into() };
                let lines = cursor.next.line - cursor.mark.line;
                let lines = if lines > 1 { format!(" in {lines} lines") } else { String::new() };
                let fault = cursor.fault(format!(
                    "the row has {cells} cells{lines}, but {source} {named}; {advice}\
                     check delimiter= and decimal=, and that cells which hold one are quoted"
                ));
                self.skip(fault.of_kind(Fault::Value), options)?;
                if has_rows_within(cursor.row(), delimiter, named) {
                    reread += cursor.row().len() as u64;
                    cursor.skip_line()?;
                }
                continue;
            }
            if is_like(cursor, &names[..named], <[u8]>::eq_ignore_ascii_case) {
                // A header comes again where files were joined. One in another case may be data,
                // unless it begins as a file does.
                let is_header = begins_file(cursor) || is_like(cursor, &names[..named], <[u8]>::eq);
                if is_header && options.names.is_none() {
                    continue;
                }
                self.lookalikes.push(self.marks.len());
            }
            self.marks.push(cursor.mark);
        }
    }

    fn skip(&mut self, fault: DataError, options: &TableOptions) -> Result<()> {
        let (bad, good) = (self.malformed.len(), self.marks.len());
        if options.on_error == OnCorruption::Stop {
            return Err(fault.skippable_beside(good > 0));
        } else if bad >= MAX_MALFORMED && bad > good {
            return Err(mostly_malformed(fault));
        }
        self.gaps.push(good as u64);
        self.malformed.push(fault);
        Ok(())
    }

    fn take_header(&mut self, cursor: &Cursor) {
        for cell in &cursor.cells {
            let mut name = Vec::new();
            cell.append(cursor.row(), &mut name);
            let before = &cursor.row()[..cell.span.start - usize::from(cell.is_quoted)];
            let is_spaced =
                if cell.is_quoted { before.ends_with(b" ") } else { name.trim_ascii() != name };
            self.trims |= is_spaced;
            self.names.push(name.trim_ascii().into());
        }
    }

    /// The column of that name, or the only one that has it in another case.
    pub fn column(&self, name: &[u8]) -> Option<usize> {
        let [exact, lowered] = self.columns.get_or_init(|| {
            let [mut exact, mut lowered] = [HashMap::new(), HashMap::new()];
            for (column, name) in self.names.iter().enumerate() {
                exact.entry(name.clone()).or_insert(Some(column));
                lowered
                    .entry(lower(name).into())
                    .and_modify(|own| *own = None)
                    .or_insert(Some(column));
            }
            [exact, lowered]
        });
        *exact.get(name).or_else(|| lowered.get(&*lower(name)))?
    }

    pub fn describe_names(&self) -> String {
        let names = list(&self.names);
        match self.numerals {
            Some(_) => format!(
                "its columns are {names} (if that is no header, see skip=, names= and delimiter=)"
            ),
            None => format!("a line has only {names} (path= picks a value out of its JSON)"),
        }
    }

    pub fn span(&self, row: usize) -> Range<u64> {
        self.marks[row].offset..self.marks[row + 1].offset
    }
}

/// Whether its inner lines are rows of so many `cells` that two stray quotes have enclosed.
fn has_rows_within(row: &[u8], delimiter: u8, cells: usize) -> bool {
    let lines = Vec::from_iter(row.trim_ascii_end().split(|&byte| byte == b'\n'));
    let is_row = |line: &&[u8]| memchr::memchr_iter(delimiter, line).count() + 1 == cells;
    lines.len() > 2 && lines[1..lines.len() - 1].iter().all(is_row)
}

/// The header or the options are then what is wrong.
fn mostly_malformed(DataError { place, cause, .. }: DataError) -> Error {
    place.blame(format!("most rows are malformed, so none is skipped; {cause}")).into()
}

/// Whether the row has `names` for its cells. One cell alone is taken for a value, unless it begins a file.
fn is_like(cursor: &Cursor, names: &[Vec<u8>], equal: fn(&[u8], &[u8]) -> bool) -> bool {
    let is_same = |(column, name): (usize, &Vec<u8>)| {
        let cell = without_bom(cursor.cell(column));
        let unquoted = cell.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
        equal(unquoted.unwrap_or(cell), name)
    };
    (names.len() > 1 || begins_file(cursor)) && names.iter().enumerate().all(is_same)
}

fn begins_file(cursor: &Cursor) -> bool {
    without_bom(cursor.row()).len() < cursor.row().len()
}

/// The one that is given, or that Excel's first line names, or under which the first rows have equally
/// many cells. The cursor stays before the header.
fn delimiter(cursor: &mut Cursor, options: &TableOptions) -> Result<u8> {
    let start = cursor.next;
    if cursor.advance(Dialect::LINES)?
        && let Some(&[named]) = cursor.row()[cursor.cells[0].span.clone()].strip_prefix(b"sep=")
    {
        return Ok(options.delimiter.map_or(named, |given| given as u8));
    }
    cursor.next = start;
    if let Some(given) = options.delimiter {
        return Ok(given as u8);
    }
    let mut tried = Vec::new();
    for &delimiter in DELIMITERS {
        let dialect = Dialect { delimiter: Some(delimiter), has_quotes: options.quotes };
        let mut widths: Vec<_> = options.names.iter().map(Vec::len).collect();
        for _ in 0..PROBED_ROWS {
            match cursor.advance_to_text(dialect) {
                Ok(true) => widths.push(cursor.cells.len()),
                Ok(false) | Err(Error::Data(_)) => break,
                Err(error) => return Err(error),
            }
        }
        cursor.next = start;
        tried.push((delimiter, widths));
    }
    let is_even = |widths: &[usize]| {
        widths.first().is_some_and(|&first| first > 1 && widths.iter().all(|&width| width == first))
    };
    let even: Vec<_> = tried
        .iter()
        .filter(|(_, widths)| is_even(widths))
        .map(|&(delimiter, _)| char::from(delimiter))
        .collect();
    match even[..] {
        [one] => Ok(one as u8),
        [] if options.decimal == Some(',')
            && tried.iter().all(|(_, widths)| widths.first() == Some(&1)) =>
        {
            Ok(b';')
        }
        // The scan will tell which row is wrong.
        [] => Ok(tried
            .iter()
            .rev()
            .max_by_key(|(_, widths)| widths.first().copied())
            .map_or(b',', |best| best.0)),
        _ => {
            cursor.mark = start;
            Err(cursor.blame(format!("each of {even:?} could be the delimiter; pass delimiter=")))
        }
    }
}
