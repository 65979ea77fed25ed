//! Keys that a tar can hold, from any names.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::format::tar::{base_of, is_meta};

/// `key` itself, if it reads back.
pub fn writable(key: &[u8]) -> Cow<'_, [u8]> {
    let is_hidden =
        key.starts_with(b"__") && key.split(|&byte| byte == b'/').next().is_some_and(is_meta);
    if is_hidden && key.contains(&b'/') || key[base_of(key)..].contains(&b'.') {
        key_of(key)
    } else {
        key.into()
    }
}

fn key_of(stem: &[u8]) -> Cow<'_, [u8]> {
    let parts = || stem.split(|&byte| byte == b'/');
    if !stem[base_of(stem)..].contains(&b'.') && !parts().any(is_meta) {
        return stem.into();
    }
    let mut key = stem.to_vec();
    key[base_of(stem)..].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b'_');
    let parts = key.split(|&byte| byte == b'/');
    let parts = parts.map(|part| if is_meta(part) { [part, b"~"].concat() } else { part.into() });
    parts.collect::<Vec<_>>().join(&b'/').into()
}

/// The text before and after the last dot of a file's name.
pub fn stem_and_suffix(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let base = base_of(path);
    let dot = base + memchr::memrchr(b'.', &path[base..]).filter(|&dot| dot > 0)?;
    Some((&path[..dot], &path[dot + 1..]))
}

/// What the `copy`th sample with one key is called, from 2 on.
pub fn numbered(key: &[u8], copy: u64) -> Vec<u8> {
    [key, format!("~{copy}").as_bytes()].concat()
}

/// A key of its own for each. Stems that need no change have the first choice.
pub fn distinct_keys(stems: &[&[u8]]) -> Vec<Vec<u8>> {
    let mut keys = Vec::from_iter(stems.iter().map(|stem| key_of(stem).into_owned()));
    let mut order = Vec::from_iter(0..stems.len());
    order.sort_by_key(|&at| keys[at] != stems[at]);
    let mut taken = HashSet::new();
    for at in order {
        let plain = std::mem::take(&mut keys[at]);
        let mut choices = [plain.clone()].into_iter().chain((2..).map(|n| numbered(&plain, n)));
        keys[at] = choices.find(|key| taken.insert(key.clone())).expect("they never end");
    }
    keys
}
