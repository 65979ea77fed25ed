//! What changes whenever a file is written again, for results that are cached on disk.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::hash_words;
use super::index::IndexFolder;
use crate::runtime::scheduler::in_parallel;
use crate::storage::Location;
use crate::{Interrupt, Result};

const FILES_AT_ONCE: usize = 16;

pub struct Version {
    pub hash: u64,
    /// That of the first file, where other machines can find such results too.
    pub index_folder: Option<IndexFolder>,
}

/// `None` if it has neither a time nor a tag.
pub fn of_file(location: &Location, url: &Arc<str>, interrupt: &Interrupt) -> Option<u64> {
    let stamp = location.open(url, interrupt).ok()??.stamp();
    let has_tag = stamp.modified != xxh3_64(b"");
    let name = xxh3_64(location.identity().as_encoded_bytes());
    has_tag.then(|| hash_words(&[name, stamp.size, stamp.modified]))
}

pub fn of_files(
    count: usize,
    location: impl Fn(usize) -> Location + Sync,
    index_folder: Option<IndexFolder>,
    interrupt: &Interrupt,
) -> Result<Option<Version>> {
    let all = in_parallel(count, FILES_AT_ONCE, interrupt, |number, interrupt| {
        let own = location(number);
        Ok(of_file(&own, &own.shown(), interrupt))
    })?;
    Ok(hash_of(all.into_iter()).map(|hash| Version { hash, index_folder }))
}

pub fn joined(all: Vec<Option<Version>>) -> Option<Version> {
    let hash = hash_of(all.iter().map(|own| Some(own.as_ref()?.hash)))?;
    Some(Version { hash, index_folder: all.into_iter().find_map(|own| own?.index_folder) })
}

fn hash_of(all: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    let all: Vec<_> = all.collect::<Option<_>>()?;
    (!all.is_empty()).then(|| hash_words(&all))
}
