//! One file with the counts of all shards in a folder, so that start-up need not open them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Summary;
use crate::io::Stamp;
use crate::io::own_files::{MANIFEST_NAME, open_regular};
use crate::reader::Format;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// Names are only ever looked up: nothing here says which files are opened.
    shards: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    format: Format,
    size: u64,
    modified: u64,
    count: u64,
    /// In hexadecimal.
    probe: String,
    damaged: bool,
}

impl Manifest {
    /// An empty one if `folder` has none that can be read.
    pub fn read(folder: &Path) -> Manifest {
        let manifest = open_regular(&folder.join(MANIFEST_NAME))
            .and_then(|file| serde_json::from_str(&std::io::read_to_string(file).ok()?).ok());
        manifest
            .filter(|manifest: &Manifest| manifest.version == VERSION)
            .unwrap_or(Manifest { version: VERSION, shards: BTreeMap::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    /// The summary of shard `name`, if it still has `stamp` and has no damage to tell of.
    pub fn get(&self, name: &str, stamp: Stamp) -> Option<Summary> {
        let &Entry { format, size, modified, count, ref probe, damaged } = self.shards.get(name)?;
        let probe = u64::from_str_radix(probe, 16).ok()?;
        // A count of zero would never be checked against the shard.
        let usable =
            stamp == (Stamp { size, modified }) && !damaged && (1..=size / 16).contains(&count);
        usable.then(|| Summary { format, stamp, count, probe, damage: Vec::new() })
    }

    pub fn insert(&mut self, name: String, summary: &Summary) {
        let &Summary { format, stamp: Stamp { size, modified }, count, probe, ref damage } =
            summary;
        let (probe, damaged) = (format!("{probe:016x}"), !damage.is_empty());
        self.shards.insert(name, Entry { format, size, modified, count, probe, damaged });
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("it is plain data")
    }
}
