//! Groups files into samples as a tar does: by their names up to the first dot.

use std::collections::HashMap;
use std::path::Path;

use crate::format::tar::{base_of, lower};
use crate::storage::paths::portable;

/// The key and the field of a file, unless its name has no stem or no dot.
pub fn key_and_field(path: &Path) -> Option<(Vec<u8>, Vec<u8>)> {
    let path = portable(path);
    let base = base_of(&path);
    let dot = base + path[base..].iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    Some((path[..dot].into(), lower(&path[dot + 1..]).into()))
}

/// The numbers of each sample's files, in the order in which the stems first occur. The error is a
/// file that belongs to no sample.
pub fn grouped<'a>(files: impl Iterator<Item = &'a Path>) -> Result<Vec<Vec<usize>>, &'a Path> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (number, path) in files.enumerate() {
        let (key, _) = key_and_field(path).ok_or(path)?;
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(number);
    }
    Ok(groups)
}
