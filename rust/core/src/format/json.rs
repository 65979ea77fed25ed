//! JSON as Python's `json` writes it, NaN and Infinity included, and look-up by dotted path.

pub use jiter::JsonValue;
use jiter::{Jiter, JiterError, Peek};

use super::without_bom;

/// The value at `path`, or `None` if there is none. Only that value is built, but the whole
/// document must be valid. A step is an object's key or a list's index.
pub fn find<'a>(text: &'a [u8], path: &[String]) -> Result<Option<JsonValue<'a>>, JiterError> {
    let mut parser = Jiter::new(without_bom(text)).with_allow_inf_nan();
    let peek = parser.peek()?;
    let found = descend(&mut parser, peek, path)?;
    parser.finish().map(|()| found)
}

fn descend<'a>(
    parser: &mut Jiter<'a>,
    peek: Peek,
    path: &[String],
) -> Result<Option<JsonValue<'a>>, JiterError> {
    let Some((step, rest)) = path.split_first() else { return parser.known_value(peek).map(Some) };
    let mut found = None;
    let mut enter = |parser: &mut Jiter<'a>, peek, wanted| {
        if wanted {
            descend(parser, peek, rest).map(|value| found = value)
        } else {
            parser.known_skip(peek)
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
