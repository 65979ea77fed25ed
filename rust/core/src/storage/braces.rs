//! Shell-style brace expansion: `{a,b}`, `{000..146}`, `{0..90..10}`, `{a..f}`, nested.

use crate::{Error, Result};

const MAX_NAMES: usize = 10_000_000;
const MAX_GROUPS: usize = 200;

pub fn expand(pattern: &str) -> Result<Vec<String>> {
    if pattern.matches('{').count() > MAX_GROUPS {
        return Err(Error::invalid(format!("a source has more than {MAX_GROUPS} brace groups")));
    }
    let too_many = || Error::invalid(format!("braces expand to more than {MAX_NAMES} names"));
    for (open, _) in pattern.match_indices('{') {
        // `${NAME}` belongs to the shell of a `pipe:` command.
        if pattern[..open].ends_with('$') {
            continue;
        }
        let Some((parts, rest)) = group(&pattern[open + 1..]) else { continue };
        let mut choices = Vec::new();
        if let [only] = parts[..] {
            let Some(range) = Range::parse(only) else { continue };
            if range.len() > MAX_NAMES as u64 {
                return Err(too_many());
            }
            choices.extend(range.names());
        } else {
            for part in parts {
                choices.extend(expand(part)?);
                if choices.len() > MAX_NAMES {
                    return Err(too_many());
                }
            }
        }
        let (head, tails) = (&pattern[..open], expand(rest)?);
        if choices.len().saturating_mul(tails.len()) > MAX_NAMES {
            return Err(too_many());
        }
        let pairs = choices.iter().flat_map(|choice| tails.iter().map(move |tail| (choice, tail)));
        return Ok(pairs.map(|(choice, tail)| format!("{head}{choice}{tail}")).collect());
    }
    Ok(vec![pattern.to_owned()])
}

/// The comma-separated parts up to the closing brace, and the text after it.
fn group(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth > 0 => depth -= 1,
            b',' | b'}' if depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
                if byte == b'}' {
                    return Some((parts, &text[start..]));
                }
            }
            _ => {}
        }
    }
    None
}

struct Range {
    first: i64,
    last: i64,
    step: u64,
    /// Digits to pad numbers to; `None` for letters.
    width: Option<usize>,
}

impl Range {
    fn parse(text: &str) -> Option<Range> {
        let (first, last, step) = match text.split("..").collect::<Vec<_>>()[..] {
            [first, last] => (first, last, 1),
            [first, last, step] => (first, last, step.parse::<i64>().ok()?.unsigned_abs().max(1)),
            _ => return None,
        };
        if let (&[a], &[b]) = (first.as_bytes(), last.as_bytes())
            && a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
        {
            return Some(Range { first: a.into(), last: b.into(), step, width: None });
        }
        let padded = |end: &str| end.len() > 1 && end.starts_with('0');
        let width = if padded(first) || padded(last) { first.len().max(last.len()) } else { 0 };
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        Some(Range { first, last, step, width: Some(width) })
    }

    fn len(&self) -> u64 {
        (self.first.abs_diff(self.last) / self.step).saturating_add(1)
    }

    fn names(&self) -> impl Iterator<Item = String> {
        let direction = if self.last < self.first { -1 } else { 1 };
        (0..self.len()).map(move |n| {
            let value = i128::from(self.first) + direction * i128::from(n * self.step);
            match self.width {
                Some(width) => format!("{value:0width$}"),
                None => char::from(value as u8).to_string(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    fn expanded(pattern: &str) -> String {
        super::expand(pattern).unwrap().join(" ")
    }

    #[test]
    fn ranges_lists_and_nesting() {
        assert_eq!(expanded("a{08..10}"), "a08 a09 a10");
        assert_eq!(expanded("{10..0..5}"), "10 5 0");
        assert_eq!(expanded("{a,b{1..2},}.{x..y}"), "a.x a.y b1.x b1.y b2.x b2.y .x .y");
    }

    #[test]
    fn other_braces_stay() {
        assert_eq!(expanded("{a}{1..2}{"), "{a}1{ {a}2{");
        assert_eq!(expanded("${A,,}"), "${A,,}");
    }

    #[test]
    fn an_absurd_range_is_refused() {
        assert!(super::expand("{0..99999999999}").is_err());
    }
}
