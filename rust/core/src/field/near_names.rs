//! Finds the names and JSON paths in a sample that a mistyped one may have meant.

use super::one_string;
use crate::format::json::{self, JsonValue};
use crate::format::tar::lower;
use crate::source::Value;

/// The name of a value, and then the steps into its JSON.
pub type Address = Vec<Vec<u8>>;

pub fn differ_only_in_case(name: &[u8], other: &[u8]) -> bool {
    lower(name) == lower(other)
}

/// `None` if the path is there, though it holds null or nothing.
pub fn near_paths(name: &[u8], value: Value, path: &[String]) -> Option<Vec<Address>> {
    let document = json::find(one_string(value).ok()?, &[]).ok()??;
    let (mut inner, mut address) = (&document, vec![name.to_vec()]);
    for step in path {
        let next = match inner {
            JsonValue::Object(object) => {
                object.iter().find(|(key, _)| key == step).map(|(_, item)| item)
            }
            JsonValue::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            _ => None,
        };
        let Some(next) = next else {
            let JsonValue::Object(object) = inner else { return Some(Vec::new()) };
            let keys = object.iter().map(|(key, _)| key.as_bytes());
            let near = keys.filter(|key| is_near(step.as_bytes(), key));
            return Some(near.map(|key| [&address[..], &[key.into()]].concat()).collect());
        };
        inner = next;
        address.push(step.as_bytes().into());
    }
    None
}

/// Whether one could be a slip for the other. Short names and numbered ones differ on purpose.
pub fn is_near(given: &[u8], other: &[u8]) -> bool {
    let text = |name| String::from_utf8_lossy(name).to_lowercase();
    let (given, other) = (text(given), text(other));
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let slips = match given.len().max(other.len()) {
        0..3 => 0,
        3..7 => 1,
        _ => 2,
    };
    given == other
        || given.len().abs_diff(other.len()) <= slips
            && letters(&given) != letters(&other)
            && strsim::damerau_levenshtein(&given, &other) <= slips
}

#[cfg(test)]
mod tests {
    #[test]
    fn slips_are_near_and_other_names_are_not() {
        let is_near = |(a, b): (&str, &str)| super::is_near(a.as_bytes(), b.as_bytes());
        let slips =
            [("lable", "label"), ("Label", "label"), ("jpeg", "jpg"), ("captoins", "caption")];
        assert!(slips.into_iter().all(is_near));
        let others =
            [("x", "y"), ("png", "jpg"), ("cls2", "cls"), ("view1", "view2"), ("mask", "mark2")];
        assert!(!others.into_iter().any(is_near));
    }
}
