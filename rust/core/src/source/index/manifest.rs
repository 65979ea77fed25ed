//! One file with the counts of all shards in a folder, so that start-up need not open them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Found, Store, Summary};
use crate::error::Place;
use crate::runtime::scheduler::in_parallel;
use crate::source::Format;
use crate::storage::lost::without_digits;
use crate::storage::own_files::{
    cache_folder, create_private_folder, is_side_file, manifest_name, write_atomically,
};
use crate::storage::{Location, Source, Stamp, look_up};
use crate::{Error, Interrupt, Result};

const VERSION: u32 = 1;
/// So many remote shards can all be looked up in the time of one.
const FEW_REMOTE: usize = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Manifest {
    version: u32,
    /// Names are only ever looked up: nothing here says which files are opened.
    shards: BTreeMap<String, Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub format: ListedFormat,
    pub size: u64,
    pub modified: u64,
    pub count: u64,
    /// In hexadecimal.
    pub probe: String,
    #[serde(rename = "damaged")]
    pub corrupt: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableEntry>,
    /// Of the whole file, in hexadecimal. Only its writer knows that without reading it all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xxh128: Option<String>,
    /// Whether the user has said that no shard which belongs beside it is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ListedFormat {
    Shard(Format),
    Table(String),
}

/// What a file of rows and columns adds to its entry.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TableEntry {
    pub spans: String,
    pub decoded_bytes: u64,
    /// A hash of its class names, in hexadecimal.
    pub classes: String,
}

impl From<&Summary> for Entry {
    fn from(summary: &Summary) -> Entry {
        let &Summary { format, stamp: Stamp { size, modified }, count, probe, ref corruption } =
            summary;
        let (probe, corrupt) = (format!("{probe:016x}"), !corruption.is_empty());
        Entry {
            format: ListedFormat::Shard(format),
            size,
            modified,
            count,
            probe,
            corrupt,
            table: None,
            xxh128: None,
            accepted: false,
        }
    }
}

impl Entry {
    /// For a tar or TFRecord shard, whose content is checked when it is first read.
    pub fn found(&self) -> Option<Found> {
        let &Entry { format: ListedFormat::Shard(format), size, modified, count, corrupt, .. } =
            self
        else {
            return None;
        };
        let (probe, stamp) = (u64::from_str_radix(&self.probe, 16).ok()?, Stamp { size, modified });
        let mut found =
            Found::from(Summary { format, stamp, count, probe, corruption: Vec::new() });
        found.is_unchecked = true;
        // A count of zero would never be checked against the shard.
        (!corrupt && (1..=size.min(1 << 44) / 16).contains(&count)).then_some(found)
    }
}

/// What `read` makes of each shard's entry in a manifest. `shards` are the locations of `sources`.
pub fn listed<T>(
    store: &Store,
    sources: &[Source],
    shards: &[Location],
    read: impl Fn(&Entry) -> Option<T>,
    interrupt: &Interrupt,
) -> Result<Vec<Option<T>>> {
    let has_many = shards.iter().filter(|shard| shard.is_remote()).count() > FEW_REMOTE;
    if !has_many {
        look_up(sources.iter(), interrupt)?;
    }
    let mut found: Vec<_> = shards.iter().map(|_| None).collect();
    let is_wanted =
        |shard: &Location| has_many || !shard.is_remote() || shard.listed_size().is_some();
    let wanted = shards.iter().enumerate().filter(|(_, shard)| is_wanted(shard));
    let folders = by_manifest(store, wanted);
    let manifests = in_parallel(folders.len(), FEW_REMOTE, interrupt, |n, interrupt| {
        Manifest::read(&folders[n].0, interrupt)
    })?;
    for ((_, numbers), manifest) in folders.into_iter().zip(manifests) {
        numbers.into_iter().for_each(|n| found[n] = manifest.get(&shards[n]).and_then(&read));
    }
    Ok(found)
}

/// What the entry of a listed file should be, given the one that it has. `None` leaves it as it is.
pub type Describe<'a> =
    &'a (dyn Fn(&Store, &Location, Option<&Entry>, &Interrupt) -> Result<Option<Entry>> + Sync);

/// A [`Describe`] for shards that have an index file. One may have been rewritten at the same size.
pub fn by_index_file(
    store: &Store,
    shard: &Location,
    known: Option<&Entry>,
    interrupt: &Interrupt,
) -> Result<Option<Entry>> {
    let found = store.find_unchecked(shard, &shard.shown(), interrupt)?;
    let is_new = |entry: &Entry| {
        known.is_none_or(|known| (known.count, &known.probe) != (entry.count, &entry.probe))
    };
    Ok(found.map(|found| Entry::from(&found.summary)).filter(is_new))
}

/// Adds shards to their folders' manifests, and takes out the other names of which `is_gone` holds.
pub fn publish(
    store: &Store,
    entries: Vec<(Location, Entry)>,
    describe: Describe,
    is_gone: impl Fn(&str) -> bool,
    interrupt: &Interrupt,
) -> Result<()> {
    for (_, numbers) in by_manifest(store, entries.iter().map(|(shard, _)| shard).enumerate()) {
        let own = || numbers.iter().map(|&number| &entries[number]);
        let names: HashSet<_> = own().map(|(shard, _)| shard.name()).collect();
        Manifest::update(store, &entries[numbers[0]].0, describe, interrupt, |manifest| {
            manifest.shards.retain(|name, _| names.contains(OsStr::new(name)) || !is_gone(name));
            own().for_each(|(shard, entry)| manifest.insert(shard, entry.clone()));
        })?;
    }
    Ok(())
}

/// By name, all that the manifest which would list `shard` has. One that is corrupt is an error.
pub fn entries(shard: &Location, interrupt: &Interrupt) -> Result<Option<BTreeMap<String, Entry>>> {
    let (location, mut bytes) = (location_for(&Store::new(None), shard), Vec::new());
    let Some(mut file) = location.side_file(&[b"{"], interrupt)? else { return Ok(None) };
    file.read_to_end(&mut bytes).map_err(|error| Error::read(&location.shown(), &error))?;
    let place = Place { url: Some(location.shown()), ..Place::default() };
    Ok(Some(Manifest::parse(&bytes).map_err(|cause| place.blame(cause))?.shards))
}

/// The user's cache has a manifest of its own for each file that needs no index beside that.
fn cached_path(file: &Location) -> Option<PathBuf> {
    let hash = xxhash_rust::xxh3::xxh3_128(file.identity().as_encoded_bytes());
    Some(cache_folder()?.join("index").join(format!("{hash:032x}.json")))
}

/// A remote file's version is compared too, unless only a listing has shown it so far.
pub fn cached(file: &Location, url: &Arc<str>, interrupt: &Interrupt) -> Result<Option<Entry>> {
    let bytes = cached_path(file).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let Some(entry) = Manifest::parse(&bytes).ok().and_then(|own| own.get(file).cloned()) else {
        return Ok(None);
    };
    let stamp = Stamp { size: entry.size, modified: entry.modified };
    let is_current = !file.is_remote()
        || file.listed_size().is_some()
        || file.open(url, interrupt)?.is_some_and(|file| file.stamp() == stamp);
    Ok(is_current.then_some(entry))
}

/// A failure only costs time at the next start.
pub fn cache(file: &Location, entry: Entry) {
    let Some(path) = cached_path(file) else { return };
    let mut manifest = Manifest::default();
    manifest.insert(file, entry);
    let bytes = serde_json::to_vec(&manifest).expect("it is plain data");
    _ = cache_folder().map(|folder| create_private_folder(&folder));
    _ = write_atomically(&path, &bytes);
}

pub fn forget_cached(file: &Location) {
    _ = cached_path(file).map(std::fs::remove_file);
}

/// Takes the names of which `is_gone` holds out of the manifest beside `shard`, if it has any.
pub fn remove(
    shard: &Location,
    is_gone: impl Fn(&str) -> bool,
    interrupt: &Interrupt,
) -> Result<()> {
    if !Manifest::read(&location_for(&Store::new(None), shard), interrupt)?
        .shards
        .keys()
        .any(|name| is_gone(name))
    {
        return Ok(());
    }
    let change = |manifest: &mut Manifest| manifest.shards.retain(|name, _| !is_gone(name));
    Manifest::update(&Store::new(None), shard, &by_index_file, interrupt, change)
}

/// Marks listed shards as [`Entry::accepted`]. Where they are all that is left of a series, its
/// other names are taken out.
pub fn accept(sources: &[Source], interrupt: &Interrupt) -> Result<()> {
    let (store, shards) =
        (Store::new(None), Vec::from_iter(sources.iter().flat_map(Source::location)));
    for (_, numbers) in by_manifest(&store, shards.iter().enumerate()) {
        let names = numbers.iter().map(|&number| shards[number].name().to_string_lossy().into());
        let (names, first): (HashSet<String>, _) = (names.collect(), &shards[numbers[0]]);
        let mut whole = HashSet::new();
        if let Some(beside) = first.names_beside("", interrupt)? {
            whole.extend(names.iter().map(|name| without_digits(name)));
            for other in beside.iter().filter(|name| !names.contains(*name)) {
                whole.remove(&without_digits(other));
            }
        }
        Manifest::update(&store, first, &by_index_file, interrupt, |manifest| {
            manifest.shards.retain(|name, entry| {
                entry.accepted |= names.contains(name);
                names.contains(name) || !whole.contains(&without_digits(name))
            });
        })?;
    }
    Ok(())
}

fn location_for(store: &Store, shard: &Location) -> Location {
    store.folder_of(shard).join(manifest_name(shard.name()))
}

/// Each manifest, with the numbers of its shards.
fn by_manifest<'a>(
    store: &Store,
    shards: impl Iterator<Item = (usize, &'a Location)>,
) -> Vec<(Location, Vec<usize>)> {
    let mut manifests = BTreeMap::new();
    for (number, shard) in shards {
        let own = location_for(store, shard);
        manifests.entry(own.identity()).or_insert((own, Vec::new())).1.push(number);
    }
    manifests.into_values().collect()
}

impl Default for Manifest {
    fn default() -> Manifest {
        Manifest { version: VERSION, shards: BTreeMap::new() }
    }
}

impl Manifest {
    /// An empty one if there is none that can be read.
    fn read(location: &Location, interrupt: &Interrupt) -> Result<Manifest> {
        let file = location.side_file(&[b"{"], interrupt)?;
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
        describe: Describe,
        interrupt: &Interrupt,
        change: impl Fn(&mut Manifest),
    ) -> Result<()> {
        let location = location_for(store, shard);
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
                let old = old.map_err(unreadable)?;
                let mut new = old.clone();
                new.shards.extend(missing.shards.clone());
                change(&mut new);
                let bytes = (new != old).then(|| serde_json::to_vec_pretty(&new));
                latest.replace(new);
                Ok(bytes.transpose().expect("it is plain data"))
            };
            if !location.update(&change, interrupt)? {
                return Ok(());
            }
            missing = latest.take().missing_beside(store, shard, describe, interrupt)?;
            if missing.shards.is_empty() {
                return Ok(());
            }
        }
    }

    /// The entries that it lacks, or has out of date, for the files beside `shard`.
    fn missing_beside(
        &self,
        store: &Store,
        shard: &Location,
        describe: Describe,
        interrupt: &Interrupt,
    ) -> Result<Manifest> {
        let mut missing = Manifest::default();
        let Location::Remote(object) = shard else { return Ok(missing) };
        let mut others = object.beside("", interrupt)?.unwrap_or_default();
        others.retain(|other| !is_side_file(other.name().as_ref()));
        let others: Vec<_> = others.into_iter().map(Location::Remote).collect();
        let found = in_parallel(others.len(), FEW_REMOTE, interrupt, |n, interrupt| {
            describe(store, &others[n], self.get(&others[n]), interrupt)
        })?;
        for (other, found) in others.iter().zip(found) {
            found.into_iter().for_each(|entry| missing.insert(other, entry));
        }
        Ok(missing)
    }

    /// A local shard must still have its stamp, and a listed one its size.
    fn get(&self, shard: &Location) -> Option<&Entry> {
        let entry @ &Entry { size, modified, .. } = self.shards.get(shard.name().to_str()?)?;
        let is_current = match shard {
            Location::Local(path) => Stamp::of(&path.metadata().ok()?) == Stamp { size, modified },
            Location::Remote(object) => object.listed_size().is_none_or(|listed| listed == size),
        };
        is_current.then_some(entry)
    }

    fn insert(&mut self, shard: &Location, mut entry: Entry) {
        if let Ok(name) = shard.name().into_string() {
            // Indexing a shard again must not hide that a byte of it has changed.
            if let Some(old) = self
                .shards
                .get(&name)
                .filter(|old| entry.xxh128.is_none() && old.size == entry.size)
            {
                entry.xxh128.clone_from(&old.xxh128);
                entry.accepted = old.accepted;
            }
            self.shards.insert(name, entry);
        }
    }
}
