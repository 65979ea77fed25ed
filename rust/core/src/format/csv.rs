//! One row of delimited text, or one line.
//!
//! The `csv` crate accepts any quoting, so with it one stray quote swallows rows in silence.

use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Dialect {
    /// `None` makes each line one cell.
    pub delimiter: Option<u8>,
    pub has_quotes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CsvError {
    #[error("a quote is never closed")]
    Unclosed,
    #[error("a closing quote is followed by more text")]
    AfterQuote,
}

#[derive(Clone)]
pub struct Cell {
    /// Without its outer quotes.
    pub span: Range<usize>,
    pub is_quoted: bool,
}

impl Cell {
    /// Appends its text: doubled quotes as one, and each line break as a line feed.
    #[inline]
    pub fn append(&self, row: &[u8], out: &mut Vec<u8>) {
        let mut rest = &row[self.span.clone()];
        while let Some(at) = memchr::memchr2(b'"', b'\r', if self.is_quoted { rest } else { &[] }) {
            out.extend_from_slice(&rest[..at]);
            out.push(if rest[at] == b'"' { b'"' } else { b'\n' });
            let is_pair = rest[at] == b'"' || rest.get(at + 1) == Some(&b'\n');
            rest = &rest[at + 1 + usize::from(is_pair)..];
        }
        out.extend_from_slice(rest);
    }
}

impl Dialect {
    pub const LINES: Dialect = Dialect { delimiter: None, has_quotes: false };

    /// Sets `cells` to those of the row that `text` begins with, and gives its length with its line
    /// break. `None` if that depends on more text, which cannot be if it `is_all`.
    #[inline]
    pub fn row(
        self,
        text: &[u8],
        is_all: bool,
        cells: &mut Vec<Cell>,
    ) -> Result<Option<usize>, CsvError> {
        let (mut at, delimiter) = (0, self.delimiter.unwrap_or(b'\n'));
        let spaces = |at: usize| {
            text[at..].iter().take_while(|&&byte| byte == b' ' && byte != delimiter).count()
        };
        cells.clear();
        loop {
            let (opening, end) = (at + spaces(at), text.len());
            if self.has_quotes && text.get(opening) == Some(&b'"') {
                let Some(closing) = closing_quote(text, opening + 1) else {
                    return if is_all { Err(CsvError::Unclosed) } else { Ok(None) };
                };
                cells.push(Cell { span: opening + 1..closing, is_quoted: true });
                at = closing + 1 + spaces(closing + 1);
            } else {
                let length =
                    memchr::memchr3(delimiter, b'\n', b'\r', &text[at..]).unwrap_or(end - at);
                cells.push(Cell { span: at..at + length, is_quoted: false });
                at += length;
            }
            match text[at..] {
                [] | [b'\r'] => return Ok(is_all.then_some(end)),
                [b'\r', b'\n', ..] => return Ok(Some(at + 2)),
                [b'\r' | b'\n', ..] => return Ok(Some(at + 1)),
                [byte, ..] if byte == delimiter => at += 1,
                _ => return Err(CsvError::AfterQuote),
            }
        }
    }
}

fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The line breaks in `text`.
pub fn breaks(text: &[u8]) -> u64 {
    let is_last = |at: &usize| text[*at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(is_last).count() as u64
}
