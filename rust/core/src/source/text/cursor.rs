//! Steps through the rows of one text file.

use super::NAME_THE_ENCODING;
use super::storage::Storage;
use crate::Interrupt;
use crate::error::{DataError, Fault, Place};
use crate::format::csv::{Cell, Dialect, breaks};
use crate::format::foreign::wrong_format;
use crate::source::has_shard_header;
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
    /// The most cells of any empty row that `advance_to_text` has just passed.
    pub passed_cells: usize,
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
            passed_cells: 0,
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
                self.malformed(format!("{fault}; {advice}"))
            })?;
            if let Err(exceeded) = limits::LINE_BYTES.check(length.unwrap_or(text.len()) as u64) {
                let may_be =
                    if dialect.has_quotes { ", or a quote that is never closed," } else { "" };
                return Err(self.malformed(format!("the row{may_be} {exceeded}")));
            }
            if let Some(row) = length.map(|length| &text[..length]) {
                if std::str::from_utf8(row).is_err() || memchr::memchr(0, row).is_some() {
                    return Err(self.blame(self.not_text()));
                }
                let spans_lines = self.cells.iter().any(|cell| cell.is_quoted);
                let line = line + if spans_lines { breaks(row) } else { 1 };
                self.next = Mark { offset: offset + row.len() as u64, line };
                return Ok(true);
            }
            self.interrupt.check()?;
            self.load(offset, (2 * known).min(limits::LINE_BYTES.get().saturating_add(2)))?;
        }
    }

    fn not_text(&self) -> String {
        let head = if self.window_at == 0 { &self.window[..] } else { &[] };
        let is_binary = head.iter().take(1024).any(|&byte| byte == 0);
        match wrong_format(head).filter(|_| is_binary) {
            _ if has_shard_header(head) => {
                "this is not text but a shard, which sl.Dataset reads".into()
            }
            Some(what) => format!("this is not text but {what}"),
            None => format!("the text is not UTF-8; {NAME_THE_ENCODING}"),
        }
    }

    fn load(&mut self, offset: u64, least: u64) -> Result<()> {
        let size = self.storage.files[self.number].size;
        self.window = Vec::new();
        let more = offset..size.min(offset + READ_BYTES.max(least));
        (self.window, self.window_at) = (self.storage.read_stored(self.number, &[more])?, offset);
        Ok(())
    }

    /// Moves `next` to the line after the one with which the present row begins.
    pub fn skip_line(&mut self) -> Result<()> {
        let (Mark { mut offset, line }, size) = (self.mark, self.storage.files[self.number].size);
        loop {
            let text = &self.window[(offset - self.window_at) as usize..];
            let is_all = offset + text.len() as u64 == size;
            if let Ok(Some(length)) = Dialect::LINES.row(text, is_all, &mut self.cells) {
                self.next = Mark { offset: offset + length as u64, line: line + 1 };
                return Ok(());
            }
            // Its last byte may be half of a line break.
            offset += text.len().saturating_sub(1) as u64;
            self.interrupt.check().and_then(|()| self.load(offset, 0))?;
        }
    }

    /// Like `advance`, past rows that have nothing but spaces in their cells.
    pub fn advance_to_text(&mut self, dialect: Dialect) -> Result<bool> {
        self.passed_cells = 0;
        while self.advance(dialect)? {
            // A writer quotes a row's only cell to tell it from an empty line.
            let is_marked = matches!(self.cells[..], [Cell { is_quoted: true, .. }]);
            if is_marked || (0..self.cells.len()).any(|column| !self.cell(column).is_empty()) {
                return Ok(true);
            }
            self.passed_cells = self.passed_cells.max(self.cells.len());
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

    /// For what is wrong with the whole file, or with the options.
    pub fn blame(&self, cause: String) -> Error {
        self.fault(cause).of_kind(Fault::Misfit).into()
    }

    pub fn malformed(&self, cause: String) -> Error {
        self.fault(cause).into()
    }

    pub fn fault(&self, cause: String) -> DataError {
        let (url, Mark { offset, line }) = (&self.storage.files[self.number].url, self.mark);
        Place::at(url, offset).blame(format!("line {line}: {cause}"))
    }
}
