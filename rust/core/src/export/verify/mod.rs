//! Whether a data set is whole: its shards against their manifest, and its keys against each other.

mod checksums;
mod folder;
mod series;

use std::collections::hash_map::{Entry, HashMap};

pub use checksums::Checksums;
pub use folder::{list, shard_names};

pub use crate::source::index::manifest::accept;

use crate::error::{DataError, Place};

fn fault(url: std::sync::Arc<str>, cause: impl std::fmt::Display) -> DataError {
    Place { url: Some(url), ..Place::default() }.blame(cause)
}

/// In which shard each key came first. It holds 96 bits of a key's hash.
#[derive(Default)]
pub struct KeySet(HashMap<[u32; 3], u32>);

impl KeySet {
    /// Gives the shard that had `key` before, if any did.
    pub fn add(&mut self, key: &[u8], shard: u32) -> Option<u32> {
        let [hash @ .., _]: [u32; 4] = bytemuck::cast(xxhash_rust::xxh3::xxh3_128(key));
        match self.0.entry(hash) {
            Entry::Occupied(first) => Some(*first.get()),
            Entry::Vacant(free) => {
                free.insert(shard);
                None
            }
        }
    }
}
