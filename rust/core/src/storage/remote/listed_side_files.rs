//! The index files, manifests and markers that a listing has shown, so that no other is asked for.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::storage::own_files::{MARKER_PREFIX, is_manifest, is_side_file};

pub struct SideFiles {
    prefix: String,
    is_deep: bool,
    keys: HashSet<String>,
    markers: Vec<String>,
    /// A listing of the folder's markers, if they lie outside this one.
    pub of_markers: OnceLock<Arc<SideFiles>>,
    /// A manifest that lies outside the listing, and was not found.
    absent: OnceLock<String>,
}

impl SideFiles {
    /// `keys` are all that begin with `prefix`, and unless `is_deep` have no further slash.
    pub fn new<'a>(
        prefix: &str,
        is_deep: bool,
        keys: impl Iterator<Item = &'a String> + Clone,
    ) -> Self {
        let markers = keys.clone().filter(|key| key.contains(MARKER_PREFIX)).cloned().collect();
        let keys = keys.filter(|key| is_side_file(Path::new(key))).cloned().collect();
        SideFiles {
            prefix: prefix.into(),
            is_deep,
            keys,
            markers,
            of_markers: OnceLock::new(),
            absent: OnceLock::new(),
        }
    }

    /// A folder's manifest is wanted twice at the start.
    pub fn note_absent(&self, key: &str) {
        if is_manifest(key) {
            _ = self.absent.set(key.into());
        }
    }

    pub fn lacks(&self, key: &str) -> bool {
        self.absent.get().is_some_and(|absent| absent == key)
            || self.covers(key) && is_side_file(Path::new(key)) && !self.keys.contains(key)
    }

    /// The names of the markers whose keys begin with `start`, which ends in their prefix. `None`
    /// if the listing would not have shown them.
    pub fn markers(&self, start: &str) -> Option<Vec<String>> {
        let rests = self.markers.iter().filter_map(|key| key.strip_prefix(start));
        let names =
            rests.filter(|rest| !rest.contains('/')).map(|rest| [MARKER_PREFIX, rest].concat());
        self.covers(start)
            .then(|| names.collect())
            .or_else(|| self.of_markers.get()?.markers(start))
    }

    fn covers(&self, key: &str) -> bool {
        key.strip_prefix(&self.prefix).is_some_and(|rest| self.is_deep || !rest.contains('/'))
    }
}
