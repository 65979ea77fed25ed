//! The hidden file that lies beside shards while the run that writes them is unfinished.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Location;
use super::numbering::Numbering;
use super::own_files::{MARKER_PREFIX, is_marker};
use super::sink::{Sink, Target};
use crate::error::{EEXIST, Quoted, REFUSALS};
use crate::runtime::scheduler::in_parallel;
use crate::wording::OVERWRITE;
use crate::{Error, Interrupt, Result};

const VERSION: u32 = 1;
const SERIES: &str = "series-";
/// A file of a marker's name and this suffix cancels it, for credentials that may not delete.
const DONE: &str = ".done";
const MARKERS_AT_ONCE: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub struct Marker {
    version: u32,
    pub run: Run,
    /// Whether its shards replace those of an earlier run.
    pub replaces: bool,
    pub shards: Shards,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Run {
    Transform,
    /// A transform that cuts a stream into shards, and so cannot keep those of an earlier run.
    Stream,
    /// With a hash of its folder's path.
    Pack(u64),
    Writer,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shards {
    Series(Numbering),
    Names(BTreeSet<String>),
}

impl Shards {
    pub fn includes(&self, name: &str) -> bool {
        match self {
            Shards::Series(numbering) => numbering.number_of(name).is_some(),
            Shards::Names(names) => names.contains(name),
        }
    }

    /// What the names of their markers begin with.
    fn stem(&self) -> String {
        let kind = if matches!(self, Shards::Series(_)) { SERIES } else { "names-" };
        format!("{MARKER_PREFIX}{kind}{:016x}-", xxh3_64(&json(self)))
    }
}

impl Marker {
    pub fn new(run: Run, replaces: bool, shards: Shards) -> Marker {
        Marker { version: VERSION, run, replaces, shards }
    }

    /// Gives its file, unless the store refuses it, as one may that takes only the shards' names.
    pub fn write(
        &self,
        folder: &Location,
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<Option<Location>> {
        let stem = self.shards.stem();
        let taken = listing(folder, &stem, interrupt).map_err(Error::in_writing)?;
        let mut names = (0..).map(|number| format!("{stem}{number}"));
        let name = names.find(|name| !taken.contains(&format!("{name}{DONE}")));
        let name = name.expect("they never end");
        let (file, exists) = (folder.join(&name), taken.contains(&name));
        match create(&file, &json(self), overwrite || exists, interrupt) {
            Err(Error::Write { errno: Some(EEXIST), .. }) => Ok(Some(file)),
            Err(Error::Write { errno: Some(errno), .. }) if REFUSALS.contains(&errno) => {
                Ok(exists.then_some(file))
            }
            written => written.map(|()| Some(file)),
        }
    }
}

/// A marker in a folder.
pub struct Unfinished {
    pub file: Location,
    /// `None` if it cannot be read, or is of a later version. It then stands for every shard.
    pub marker: Option<Marker>,
}

impl Unfinished {
    /// All in `folder`, as far as it can be listed.
    pub fn find(folder: &Location, interrupt: &Interrupt) -> Result<Vec<Unfinished>> {
        Unfinished::among(listing(folder, MARKER_PREFIX, interrupt)?, folder, interrupt)
    }

    /// Likewise, for a caller that has listed `folder`.
    pub fn among(
        names: impl IntoIterator<Item = String>,
        folder: &Location,
        interrupt: &Interrupt,
    ) -> Result<Vec<Unfinished>> {
        read(
            folder,
            &standing(names.into_iter().filter(|name| is_marker(name)).collect()),
            interrupt,
        )
    }

    /// Those that may stand for some of `shards`. Each of many ranks may be writing a series, so
    /// the markers of other series are not read.
    pub fn find_for(
        shards: &Shards,
        folder: &Location,
        interrupt: &Interrupt,
    ) -> Result<Vec<Unfinished>> {
        let (mut names, stem) =
            (standing(listing(folder, MARKER_PREFIX, interrupt)?), shards.stem());
        let is_series = |name: &str| name[MARKER_PREFIX.len()..].starts_with(SERIES);
        names.retain(|name| name.starts_with(&stem) || !(is_series(name) && is_series(&stem)));
        read(folder, &names, interrupt)
    }

    pub fn name(&self) -> String {
        self.file.name().to_string_lossy().into()
    }

    pub fn includes(&self, name: &str) -> bool {
        self.marker.as_ref().is_none_or(|own| own.shards.includes(name))
    }

    /// One of its shards among `present`. A run that replaces shards may have deleted them all, so
    /// then it is any that `is_wanted`.
    pub fn shard<'a>(
        &self,
        present: impl IntoIterator<Item = &'a String>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let found = present.into_iter().find(|name| self.includes(name) && is_wanted(name));
        found.cloned().or_else(|| match &self.marker.as_ref().filter(|own| own.replaces)?.shards {
            Shards::Series(numbering) => Some(numbering.name(0)).filter(|name| is_wanted(name)),
            Shards::Names(names) => names.iter().find(|name| is_wanted(name)).cloned(),
        })
    }

    /// Whether its shards are valid as far as they go: a writer has no end that it must reach.
    pub fn is_usable(&self) -> bool {
        self.marker.as_ref().is_some_and(|own| own.run == Run::Writer && !own.replaces)
    }

    /// What is wrong with `shard`, which it includes, and what to do. `file` names the marker.
    pub fn explain(&self, shard: &str, file: &str) -> String {
        let replaces = self.marker.as_ref().is_some_and(|own| own.replaces);
        let anew = format!("run it again with {OVERWRITE}");
        let (run, advice) = match (self.marker.as_ref().map(|own| own.run), replaces) {
            (Some(Run::Transform), _) => ("transform", "run it again"),
            (Some(Run::Stream), _) => ("transform", &*anew),
            (Some(Run::Pack(_)), false) => ("pack", "pack the same folder again with --append"),
            (Some(Run::Pack(_)), true) => ("pack", "run it again with --force"),
            (Some(Run::Writer), false) => {
                ("writer", "write the remaining samples with append=True")
            }
            (Some(Run::Writer), true) => ("writer", "run it again with overwrite=True"),
            (None, _) => ("run", "run it again"),
        };
        let effect = if replaces { "missing, or left from an earlier run" } else { "missing" };
        format!(
            "{} belongs to a {run} that has not finished, so shards may be {effect}. If it was \
             stopped, {advice}. To use the shards as they are, delete {file}",
            Quoted(shard.as_bytes())
        )
    }
}

/// Removes the markers of `shards`, and those of other runs that have left no shard but these.
/// `written` is a marker that need not show in a listing.
pub fn remove_for(
    shards: &Shards,
    folder: &Location,
    written: Option<&Location>,
    interrupt: &Interrupt,
) -> Result<()> {
    let (found, stem) = (Unfinished::find_for(shards, folder, interrupt)?, shards.stem());
    let (own, others): (Vec<_>, Vec<_>) =
        found.iter().partition(|own| own.name().starts_with(&stem));
    let present =
        if others.is_empty() { BTreeSet::new() } else { new_listing(folder, "", interrupt)? };
    let superseded = others.into_iter().filter(|other| {
        let mut left = present.iter().filter(|name| other.includes(name)).peekable();
        left.peek().is_some() && left.all(|name| shards.includes(name))
    });
    let files = own.into_iter().chain(superseded).map(|own| &own.file).chain(written);
    let names = BTreeSet::from_iter(files.map(|file| file.name().to_string_lossy().into_owned()));
    names.iter().try_for_each(|name| match folder.join(name).delete(interrupt) {
        Err(Error::Write { errno: Some(_), .. }) => {
            match create(&folder.join(format!("{name}{DONE}")), &[], false, interrupt) {
                Err(Error::Write { errno: Some(EEXIST), .. }) => Ok(()),
                created => created,
            }
        }
        deleted => deleted,
    })
}

/// Of markers. It costs no request if the listing of a glob has covered these names, or on a store that
/// cannot be written.
fn listing(folder: &Location, start: &str, interrupt: &Interrupt) -> Result<BTreeSet<String>> {
    let names = match folder {
        Location::Remote(object) => {
            object.listed_markers().or_else(|| (!object.is_writable()).then(Vec::new))
        }
        Location::Local(_) => None,
    };
    match names {
        Some(names) => Ok(names.into_iter().filter(|name| name.starts_with(start)).collect()),
        None => new_listing(folder, start, interrupt),
    }
}

fn new_listing(folder: &Location, start: &str, interrupt: &Interrupt) -> Result<BTreeSet<String>> {
    let names = folder.join("_").names_beside(start, interrupt)?.into_iter().flatten();
    Ok(names.filter(|name| name.starts_with(start)).collect())
}

/// Those that are not cancelled.
pub(super) fn standing(names: BTreeSet<String>) -> Vec<String> {
    let stands =
        |name: &&String| !name.ends_with(DONE) && !names.contains(&format!("{name}{DONE}"));
    names.iter().filter(stands).cloned().collect()
}

fn read(folder: &Location, names: &[String], interrupt: &Interrupt) -> Result<Vec<Unfinished>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut found = in_parallel(names.len(), MARKERS_AT_ONCE, interrupt, |n, interrupt| {
        let file = folder.join(&names[n]);
        let bytes = file.side_file(&[b"{"], interrupt)?.map(std::io::BufReader::new);
        let marker = bytes.and_then(|bytes| serde_json::from_reader::<_, Marker>(bytes).ok());
        Ok(Unfinished { file, marker: marker.filter(|own| own.version == VERSION) })
    })?;
    // A run may have finished since the listing.
    if found.iter().any(|own| own.marker.is_none()) {
        let left = new_listing(folder, MARKER_PREFIX, interrupt)?;
        found.retain(|own| own.marker.is_some() || left.contains(&own.name()));
    }
    Ok(found)
}

fn create(file: &Location, bytes: &[u8], overwrite: bool, interrupt: &Interrupt) -> Result<()> {
    let mut sink = Sink::open(&Target::Location(file.clone()), overwrite, interrupt)?;
    sink.write(bytes).and_then(|()| sink.commit())
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}
