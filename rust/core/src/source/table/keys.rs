//! What a row's key begins with: its file's name, and any folders that tell equal names apart.

use std::collections::HashSet;

use crate::storage::{Source, paths};

/// How many parts at the end of their paths tell all of `sources` apart.
pub fn key_parts(sources: &[Source]) -> usize {
    let distinct = |parts| {
        HashSet::<_>::from_iter(sources.iter().map(|one| last_parts(&one.url, parts))).len()
    };
    let all = distinct(usize::MAX);
    (1..).find(|&parts| distinct(parts) == all).expect("whole paths do")
}

pub fn last_parts(url: &str, count: usize) -> Vec<u8> {
    let folders: Vec<_> = url.rsplit(std::path::is_separator).take(count).skip(1).collect();
    let folders = folders.iter().rev().flat_map(|folder| folder.bytes().chain([b'/']));
    folders.chain(paths::file_name(url).iter().copied()).collect()
}
