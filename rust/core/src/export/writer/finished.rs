//! The shards that are whole, and their entries in the manifest.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Arc;

use crate::source::index::manifest::{self, Entry};
use crate::source::index::{Store, Summary};
use crate::storage::Location;
use crate::{Interrupt, Result};

#[derive(Default)]
pub struct Finished {
    pub names: Vec<Arc<str>>,
    indexed: Vec<(Location, Entry)>,
    /// Those without an index, whose names a manifest may have from before.
    pub(super) replaced: Vec<Location>,
}

impl Finished {
    pub fn extend(&mut self, other: Finished) {
        self.names.extend(other.names);
        self.replaced.extend(other.replaced);
        self.indexed.extend(other.indexed);
    }

    pub(super) fn add_indexed(
        &mut self,
        location: &Location,
        summary: Option<Summary>,
        hash: Option<u128>,
    ) {
        let xxh128 = hash.map(|hash| format!("{hash:032x}"));
        self.indexed
            .extend(summary.map(|own| (location.clone(), Entry { xxh128, ..Entry::from(&own) })));
    }

    /// Takes in a shard that an earlier run left, which may have been stopped before its index.
    pub fn adopt(
        location: &Location,
        hash: Option<u128>,
        interrupt: &Interrupt,
    ) -> Result<Finished> {
        let (store, url, mut adopted) = (Store::new(None), location.shown(), Finished::default());
        let summary = if store.own(location).exists(interrupt)? {
            store.find(location, &url, true, interrupt)?.ok().map(|found| found.summary)
        } else {
            location
                .open(&url, interrupt)?
                .map_or(Ok(None), |file| store.publish(location, file, interrupt))?
        };
        adopted.add_indexed(location, summary, hash);
        Ok(adopted)
    }

    /// Brings their folder's manifest up to date.
    pub fn publish(&self, interrupt: &Interrupt) -> Result<()> {
        if let Some(location) = self.replaced.first() {
            let names: HashSet<_> = self.replaced.iter().map(Location::name).collect();
            let is_replaced = |name: &str| names.contains(OsStr::new(name));
            manifest::remove(location, is_replaced, interrupt)?;
        }
        let (store, entries) = (Store::new(None), self.indexed.clone());
        manifest::publish(&store, entries, &manifest::by_index_file, |_| false, interrupt)
    }
}
