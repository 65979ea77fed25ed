//! One file with the counts of all shards in a folder, so that start-up need not open them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

use super::{Found, Store, Summary};
use crate::runtime::scheduler::in_parallel;
use crate::source::Format;
use crate::storage::own_files::{MANIFEST_NAME, is_side_file};
use crate::storage::{Location, Stamp};
use crate::{Error, Interrupt, Result};

const VERSION: u32 = 1;
/// So many remote shards can all be looked up in the time of one.
pub const FEW_REMOTE: usize = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Manifest {
    version: u32,
    /// Names are only ever looked up: nothing here says which files are opened.
    shards: BTreeMap<String, Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    format: Format,
    size: u64,
    modified: u64,
    count: u64,
    /// In hexadecimal.
    probe: String,
    #[serde(rename = "damaged")]
    corrupt: bool,
}

/// What manifests say of `shards`.
pub fn listed(
    store: &Store,
    shards: &[Location],
    interrupt: &Interrupt,
) -> Result<Vec<Option<Found>>> {
    let has_many = shards.iter().filter(|shard| shard.is_remote()).count() > FEW_REMOTE;
    let mut found: Vec<_> = shards.iter().map(|_| None).collect();
    let is_wanted =
        |shard: &Location| has_many || !shard.is_remote() || shard.listed_size().is_some();
    let wanted = shards.iter().enumerate().filter(|(_, shard)| is_wanted(shard));
    let folders = by_folder(store, wanted);
    let manifests = in_parallel(folders.len(), FEW_REMOTE, interrupt, |n, interrupt| {
        Manifest::read(&folders[n].0, interrupt)
    })?;
    for ((_, numbers), manifest) in folders.into_iter().zip(manifests) {
        numbers.into_iter().for_each(|number| found[number] = manifest.get(&shards[number]));
    }
    Ok(found)
}

/// Adds `shards` to their folders' manifests, and takes out the other names of which `is_gone` holds.
pub fn publish(
    store: &Store,
    shards: &[Location],
    summaries: &[Summary],
    is_gone: impl Fn(&str) -> bool,
    interrupt: &Interrupt,
) -> Result<()> {
    for (_, numbers) in by_folder(store, shards.iter().enumerate()) {
        let names: HashSet<_> = numbers.iter().map(|&number| shards[number].name()).collect();
        Manifest::update(store, &shards[numbers[0]], interrupt, |manifest| {
            manifest.shards.retain(|name, _| names.contains(OsStr::new(name)) || !is_gone(name));
            numbers.iter().for_each(|&number| manifest.insert(&shards[number], &summaries[number]));
        })?;
    }
    Ok(())
}

/// Takes the names of which `is_gone` holds out of the manifest beside `shard`, if it has any.
pub fn remove(
    shard: &Location,
    is_gone: impl Fn(&str) -> bool,
    interrupt: &Interrupt,
) -> Result<()> {
    if !Manifest::read(&shard.parent(), interrupt)?.shards.keys().any(|name| is_gone(name)) {
        return Ok(());
    }
    let change = |manifest: &mut Manifest| manifest.shards.retain(|name, _| !is_gone(name));
    Manifest::update(&Store::new(None), shard, interrupt, change)
}

fn by_folder<'a>(
    store: &Store,
    shards: impl Iterator<Item = (usize, &'a Location)>,
) -> Vec<(Location, Vec<usize>)> {
    let mut folders = BTreeMap::new();
    for (number, shard) in shards {
        let folder = store.folder_of(shard);
        folders.entry(folder.identity()).or_insert((folder, Vec::new())).1.push(number);
    }
    folders.into_values().collect()
}

impl Default for Manifest {
    fn default() -> Manifest {
        Manifest { version: VERSION, shards: BTreeMap::new() }
    }
}

impl Manifest {
    /// An empty one if `folder` has none that can be read.
    fn read(folder: &Location, interrupt: &Interrupt) -> Result<Manifest> {
        let file = folder.join(MANIFEST_NAME).side_file(&[b"{"], interrupt)?;
        let text = file.and_then(|file| std::io::read_to_string(file).ok());
        Ok(text.and_then(|text| Manifest::parse(text.as_bytes()).ok()).unwrap_or_default())
    }

    /// The error says what is wrong, and what to do.
    fn parse(bytes: &[u8]) -> Result<Manifest, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let corrupt = |error: serde_json::Error| {
            format!(
                "it is corrupt at line {}, column {}; delete it, and call sl.write_index() for \
                 all shards of the folder",
                error.line(),
                error.column()
            )
        };
        match serde_json::from_slice::<Manifest>(bytes) {
            Ok(manifest) if manifest.version == VERSION => Ok(manifest),
            parsed => match serde_json::from_slice(bytes).map_err(corrupt)? {
                Versioned { version: VERSION } => parsed.map_err(corrupt),
                Versioned { version } => {
                    Err(format!("it has version {version}; use the shardline that wrote it"))
                }
            },
        }
    }

    /// Changes the manifest of `shard`. `change` is run anew on what other writers have made of it.
    ///
    /// Without conditional writes, one writer can undo another's entries. But each writes its index
    /// files first, so whoever writes last finds them all in a listing, and adds what is missing.
    fn update(
        store: &Store,
        shard: &Location,
        interrupt: &Interrupt,
        change: impl Fn(&mut Manifest),
    ) -> Result<()> {
        let location = store.folder_of(shard).join(MANIFEST_NAME);
        let unreadable = |cause| Error::Write {
            url: location.shown(),
            cause: format!("the manifest there cannot be read, so it is not replaced: {cause}"),
            errno: None,
        };
        let (mut missing, latest) = (Manifest::default(), RefCell::default());
        loop {
            let change = |old: &[u8]| {
                let old =
                    if old.is_empty() { Ok(Manifest::default()) } else { Manifest::parse(old) };
                let (old, mut new) = (old.map_err(unreadable)?, missing.clone());
                new.shards.extend(old.shards.clone());
                change(&mut new);
                let bytes = (new != old).then(|| serde_json::to_vec_pretty(&new));
                latest.replace(new);
                Ok(bytes.transpose().expect("it is plain data"))
            };
            if !location.update(&change, interrupt)? {
                return Ok(());
            }
            missing = latest.take().missing_beside(store, shard, interrupt)?;
            if missing.shards.is_empty() {
                return Ok(());
            }
        }
    }

    /// The entries that it lacks for the shards beside `shard` that have an index file.
    fn missing_beside(
        &self,
        store: &Store,
        shard: &Location,
        interrupt: &Interrupt,
    ) -> Result<Manifest> {
        let mut missing = Manifest::default();
        let Location::Remote(object) = shard else { return Ok(missing) };
        let mut others = object.beside("", interrupt)?.unwrap_or_default();
        others.retain(|other| {
            !self.shards.contains_key(&other.name()) && !is_side_file(other.name().as_ref())
        });
        let others: Vec<_> = others.into_iter().map(Location::Remote).collect();
        let found = in_parallel(others.len(), FEW_REMOTE, interrupt, |n, interrupt| {
            store.find_unchecked(&others[n], &others[n].shown(), interrupt)
        })?;
        for (other, found) in others.iter().zip(found) {
            found.inspect(|found| missing.insert(other, &found.summary));
        }
        Ok(missing)
    }

    /// A local shard must still have its stamp, and a listed one its size. Any shard's content is
    /// checked when it is first read.
    fn get(&self, shard: &Location) -> Option<Found> {
        let &Entry { format, size, modified, count, ref probe, corrupt } =
            self.shards.get(shard.name().to_str()?)?;
        let (probe, stamp) = (u64::from_str_radix(probe, 16).ok()?, Stamp { size, modified });
        let is_current = match shard {
            Location::Local(path) => Stamp::of(&path.metadata().ok()?) == stamp,
            Location::Remote(object) => object.listed_size().is_none_or(|listed| listed == size),
        };
        let mut found =
            Found::from(Summary { format, stamp, count, probe, corruption: Vec::new() });
        found.is_unchecked = true;
        // A count of zero would never be checked against the shard.
        (is_current && !corrupt && (1..=size.min(1 << 44) / 16).contains(&count)).then_some(found)
    }

    fn insert(&mut self, shard: &Location, summary: &Summary) {
        let &Summary { format, stamp: Stamp { size, modified }, count, probe, ref corruption } =
            summary;
        let (probe, corrupt) = (format!("{probe:016x}"), !corruption.is_empty());
        if let Ok(name) = shard.name().into_string() {
            self.shards.insert(name, Entry { format, size, modified, count, probe, corrupt });
        }
    }
}
