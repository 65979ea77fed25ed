//! The index files and manifests that a listing has shown, so that no other is asked for.

use std::collections::HashSet;
use std::path::Path;
use std::sync::OnceLock;

use crate::storage::own_files::{is_manifest, is_side_file};

pub struct SideFiles {
    prefix: String,
    is_deep: bool,
    keys: HashSet<String>,
    /// A manifest that lies outside the listing, and was not found.
    absent: OnceLock<String>,
}

impl SideFiles {
    /// `keys` are all that begin with `prefix`, and unless `is_deep` have no further slash.
    pub fn new<'a>(prefix: &str, is_deep: bool, keys: impl Iterator<Item = &'a String>) -> Self {
        let keys = keys.filter(|key| is_side_file(Path::new(key))).cloned().collect();
        SideFiles { prefix: prefix.into(), is_deep, keys, absent: OnceLock::new() }
    }

    /// A folder's manifest is wanted twice at the start.
    pub fn note_absent(&self, key: &str) {
        if is_manifest(key) {
            _ = self.absent.set(key.into());
        }
    }

    pub fn lacks(&self, key: &str) -> bool {
        self.absent.get().is_some_and(|absent| absent == key)
            || key
                .strip_prefix(&self.prefix)
                .is_some_and(|rest| self.is_deep || !rest.contains('/'))
                && is_side_file(Path::new(key))
                && !self.keys.contains(key)
    }
}
