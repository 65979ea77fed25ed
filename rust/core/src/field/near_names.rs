//! Finds the names and JSON paths in a sample that a mistyped one may have meant.

use super::one_string;
use crate::format::json::{self, JsonValue};
use crate::format::tar::lower;
use crate::source::Value;
use crate::suggest::is_near;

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
