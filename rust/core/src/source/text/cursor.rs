//! Steps through the rows of one text file.

use super::NAME_THE_ENCODING;
use super::storage::Storage;
use crate::Interrupt;
use crate::error::Place;
use crate::format::csv::{Cell, Dialect, breaks};
use crate::{Error, Result, limits};

const READ_BYTES: u64 = 1 << 20;

/// Where a row begins.
#[derive(Clone, Copy)]
pub struct Mark {
    pub offset: u64,
    /// From 1.
    pub line: u64,
}

pub struct Cursor<'a> {
    storage: &'a Storage,
    number: usize,
    interrupt: &'a Interrupt,
    /// The bytes from `window_at` on.
    window: Vec<u8>,
    window_at: u64,
    /// Of the present row, and of the next.
    pub mark: Mark,
    pub next: Mark,
    pub cells: Vec<Cell>,
}

impl<'a> Cursor<'a> {
    pub fn new(storage: &'a Storage, number: usize, interrupt: &'a Interrupt) -> Result<Self> {
        let size = storage.files[number].size;
        let window =
            storage.read_stored(number, std::slice::from_ref(&(0..size.min(READ_BYTES))))?;
        let offset = (window.len() - crate::format::without_bom(&window).len()) as u64;
        let mark = Mark { offset, line: 1 };
        Ok(Cursor {
            storage,
            number,
            interrupt,
            window,
            window_at: 0,
            mark,
            next: mark,
            cells: Vec::new(),
        })
    }

    /// Moves to the row at `next`. `false` at the end.
    pub fn advance(&mut self, dialect: Dialect) -> Result<bool> {
        let size = self.storage.files[self.number].size;
        self.mark = self.next;
        let Mark { offset, line } = self.mark;
        if offset >= size {
            return Ok(false);
        }
        loop {
            let at =
                offset.checked_sub(self.window_at).and_then(|at| self.window.get(at as usize..));
            let text = at.unwrap_or_default();
            let known = text.len() as u64;
            let length = dialect.row(text, offset + known == size, &mut self.cells);
            let length = length.map_err(|fault| {
                let advice = "mend that, or if quotes are plain text there, pass quotes=False";
                self.blame(format!("{fault}; {advice}"))
            })?;
            if let Some(row) = length.map(|length| &text[..length]) {
                if std::str::from_utf8(row).is_err() || memchr::memchr(0, row).is_some() {
                    return Err(self.blame(format!("the text is not UTF-8; {NAME_THE_ENCODING}")));
                }
                let spans_lines = self.cells.iter().any(|cell| cell.is_quoted);
                let line = line + if spans_lines { breaks(row) } else { 1 };
                self.next = Mark { offset: offset + row.len() as u64, line };
                return Ok(true);
            }
            if let Err(exceeded) = limits::RECORD_BYTES.check(known) {
                return Err(self.blame(format!("a row of over {known} bytes {exceeded}")));
            }
            self.interrupt.check()?;
            let more = offset..size.min(offset + READ_BYTES.max(2 * known));
            (self.window, self.window_at) =
                (self.storage.read_stored(self.number, &[more])?, offset);
        }
    }

    /// Like `advance`, past rows that have nothing but spaces in their cells.
    pub fn advance_to_text(&mut self, dialect: Dialect) -> Result<bool> {
        while self.advance(dialect)? {
            // A writer quotes a row's only cell to tell it from an empty line.
            let is_marked = matches!(self.cells[..], [Cell { is_quoted: true, .. }]);
            if is_marked || (0..self.cells.len()).any(|column| !self.cell(column).is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As it is stored, without its outer quotes and spaces.
    pub fn cell(&self, column: usize) -> &[u8] {
        self.row()[self.cells[column].span.clone()].trim_ascii()
    }

    pub fn row(&self) -> &[u8] {
        &self.window[(self.mark.offset - self.window_at) as usize
            ..(self.next.offset - self.window_at) as usize]
    }

    pub fn blame(&self, cause: String) -> Error {
        let (url, Mark { offset, line }) = (&self.storage.files[self.number].url, self.mark);
        Place::at(url, offset).blame(format!("line {line}: {cause}")).into()
    }
}
