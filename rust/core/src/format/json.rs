//! JSON as Python's `json` writes it, NaN and Infinity included, and look-up by dotted path.

pub use jiter::JsonValue;
use jiter::{Jiter, JiterError, Peek};

use super::without_bom;

/// The value at `path`, or `None` if there is none. Only that value is built, but the whole
/// document must be valid. A step is an object's key or a list's index.
pub fn find_exactly<'a>(
    text: &'a [u8],
    path: &[String],
) -> Result<Option<JsonValue<'a>>, JiterError> {
    search(without_bom(text), path, Jiter::known_value, Jiter::known_skip)
}

/// Likewise, with U+FFFD for each half of a surrogate pair that stands alone.
pub fn find<'a>(text: &'a [u8], path: &[String]) -> Result<Option<JsonValue<'a>>, JiterError> {
    find_exactly(text, path).or_else(|_| {
        let mended = mended(without_bom(text));
        let found = search(&mended, path, Jiter::known_value, skip_deep)?;
        Ok(found.map(JsonValue::into_static))
    })
}

/// The text of the value at `path`, for one that `find_exactly` cannot give.
pub fn source<'a>(text: &'a [u8], path: &[String]) -> Result<Option<&'a [u8]>, JiterError> {
    let span = |parser: &mut Jiter, peek| {
        let start = parser.current_index();
        skip_deep(parser, peek).map(|()| start..parser.current_index())
    };
    let text = without_bom(text);
    Ok(search(&mended(text), path, span, skip_deep)?.map(|span| &text[span]))
}

/// It keeps its length.
fn mended(text: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (text.to_vec(), 0);
    while let Some(step) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += step;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 6,
            (Some(0xd800..0xe000), _) => mended[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
    mended
}

/// As deep as Python goes, which is deeper than the parser does by itself.
fn skip_deep(parser: &mut Jiter, mut peek: Peek) -> Result<(), JiterError> {
    const MAX_DEPTH: usize = 700;
    let mut open = Vec::new();
    loop {
        let mut next = match peek {
            Peek::Array if open.len() < MAX_DEPTH => parser.known_array()?,
            Peek::Object if open.len() < MAX_DEPTH => {
                parser.known_object()?.is_some().then(|| parser.peek()).transpose()?
            }
            _ => parser.known_skip(peek).map(|()| None)?,
        };
        open.extend(next.map(|_| peek));
        while next.is_none() {
            next = match open.last() {
                None => return Ok(()),
                Some(&Peek::Array) => parser.array_step()?,
                Some(_) => parser.next_key()?.is_some().then(|| parser.peek()).transpose()?,
            };
            open.truncate(open.len() - usize::from(next.is_none()));
        }
        peek = next.expect("the loop has found one");
    }
}

fn search<'a, T>(
    text: &'a [u8],
    path: &[String],
    take: impl Fn(&mut Jiter<'a>, Peek) -> Result<T, JiterError> + Copy,
    skip: impl Fn(&mut Jiter<'a>, Peek) -> Result<(), JiterError> + Copy,
) -> Result<Option<T>, JiterError> {
    let mut parser = Jiter::new(text).with_allow_inf_nan();
    let peek = parser.peek()?;
    let found = descend(&mut parser, peek, path, take, skip)?;
    parser.finish().map(|()| found)
}

fn descend<'a, T>(
    parser: &mut Jiter<'a>,
    peek: Peek,
    path: &[String],
    take: impl Fn(&mut Jiter<'a>, Peek) -> Result<T, JiterError> + Copy,
    skip: impl Fn(&mut Jiter<'a>, Peek) -> Result<(), JiterError> + Copy,
) -> Result<Option<T>, JiterError> {
    let Some((step, rest)) = path.split_first() else { return take(parser, peek).map(Some) };
    let mut found = None;
    let mut enter = |parser: &mut Jiter<'a>, peek, wanted| {
        if wanted {
            descend(parser, peek, rest, take, skip).map(|value| found = value)
        } else {
            skip(parser, peek)
        }
    };
    match peek {
        Peek::Object => {
            let mut matches = parser.known_object()?.map(|key| key == step);
            while let Some(wanted) = matches {
                let peek = parser.peek()?;
                enter(parser, peek, wanted)?;
                matches = parser.next_key()?.map(|key| key == step);
            }
        }
        Peek::Array => {
            let (wanted, mut index) = (step.parse::<usize>().ok(), 0);
            let mut item = parser.known_array()?;
            while let Some(peek) = item {
                enter(parser, peek, wanted == Some(index))?;
                (item, index) = (parser.array_step()?, index + 1);
            }
        }
        _ => parser.known_skip(peek)?,
    }
    Ok(found)
}
