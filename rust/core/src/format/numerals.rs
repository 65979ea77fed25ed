//! How a table writes its numbers.

use std::borrow::Cow;

use crate::error::Quoted;

const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

#[derive(Clone, Copy, Debug, Default)]
pub struct Numerals {
    /// `None` unless the user has said.
    pub decimal: Option<u8>,
    pub thousands: Option<u8>,
    /// Whether the delimiter is the one that goes with decimal commas.
    pub has_semicolons: bool,
}

impl Numerals {
    /// `cell` with decimal points and no grouping, or why that cannot be told. `is_integer` says
    /// that a fraction would be no use.
    #[inline]
    pub fn plain(self, cell: &[u8], is_integer: bool) -> Result<Cow<'_, [u8]>, String> {
        let Numerals { decimal, thousands, has_semicolons } = self;
        let (cell, point) = (cell.trim_ascii(), decimal.unwrap_or(b'.'));
        if cell.starts_with(b"[") {
            return Ok(cell.into());
        }
        if let (Some(b' '), false, Ok(text)) = (thousands, cell.is_ascii(), str::from_utf8(cell))
            && text.contains(NO_BREAK_SPACES)
        {
            let spaced = text.replace(NO_BREAK_SPACES, " ");
            return self
                .plain(spaced.as_bytes(), is_integer)
                .map(|plain| plain.into_owned().into());
        }
        let refuse = |why: &str| Err(format!("{} {why}", Quoted(&cell[..cell.len().min(40)])));
        let whole = cell.split(|&byte| byte == point).next().unwrap_or_default();
        if let Some(mark) = thousands.filter(|mark| cell.contains(mark)) {
            if !is_grouped(whole, mark) {
                return refuse("is not in groups of three digits, as thousands= says");
            }
            let ungrouped: Vec<_> = cell.iter().copied().filter(|&byte| byte != mark).collect();
            return Numerals { thousands: None, ..self }
                .plain(&ungrouped, false)
                .map(|plain| plain.into_owned().into());
        }
        match (point, cell.contains(&b',')) {
            (b',', _) if cell.contains(&b'.') => {
                refuse("has a point; if it groups digits, pass thousands=\".\"")
            }
            (b',', _) => {
                Ok(cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect())
            }
            (_, true) => refuse("has a comma; give the Csv decimal=\",\" or thousands=\",\""),
            _ if decimal.is_none() && (is_integer || has_semicolons) && is_grouped(cell, b'.') => {
                refuse(
                    "may have a fraction or thousands; give the Csv decimal=\".\", or decimal=\",\" and thousands=\".\"",
                )
            }
            _ => Ok(cell.into()),
        }
    }
}

/// Whether `mark` stands before each three digits, and there is at least one.
fn is_grouped(number: &[u8], mark: u8) -> bool {
    let digits = number.strip_prefix(b"-").or(number.strip_prefix(b"+")).unwrap_or(number);
    let mut groups = digits.split(|&byte| byte == mark);
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && first.len() < digits.len()
        && first[0] != b'0'
        && groups.all(|group| group.len() == 3)
        && digits.iter().all(|&byte| byte == mark || byte.is_ascii_digit())
}
