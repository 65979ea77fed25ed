//! What a writer notes on each local shard, so that `verify` can check it without a manifest.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::storage::{Location, attributes};

const VERSION: u32 = 1;
const ATTRIBUTE: &str = "user.shardline.checksum";

#[derive(Serialize, Deserialize)]
pub struct Checksum {
    version: u32,
    pub size: u64,
    /// As in the manifest. A compressed shard has none.
    pub xxh128: Option<String>,
    pub has_previous: bool,
    /// It holds for the latest shard too, until its writer has closed.
    pub has_next: bool,
}

impl Checksum {
    pub fn new(size: u64, hash: Option<u128>, has_previous: bool, has_next: bool) -> Checksum {
        let xxh128 = hash.map(|hash| format!("{hash:032x}"));
        Checksum { version: VERSION, size, xxh128, has_previous, has_next }
    }

    /// Where that fails, `verify` says that the shard has no hash.
    pub fn write(&self, path: &Path) {
        attributes::set(path, ATTRIBUTE, &serde_json::to_vec(self).expect("it is plain data"));
    }

    pub fn read(shard: &Location) -> Option<Checksum> {
        let Location::Local(path) = shard else { return None };
        let found: Checksum = serde_json::from_slice(&attributes::get(path, ATTRIBUTE)?).ok()?;
        (found.version == VERSION).then_some(found)
    }

    /// A file that another tool has written over keeps its attributes.
    pub fn fits(&self, shard: &Location) -> bool {
        matches!(shard, Location::Local(path) if path.metadata().is_ok_and(|own| own.len() == self.size))
    }

    pub fn mark_as_last(shard: &Location) {
        if let (Location::Local(path), Some(own)) = (shard, Checksum::read(shard)) {
            Checksum { has_next: false, ..own }.write(path);
        }
    }
}
