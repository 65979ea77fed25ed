//! What a shard was made from, so that a later run can tell whether to keep it.
//!
//! The note is an extended attribute of the shard, or else a hidden file beside it.

use std::any::Any;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::source::index::probe;
use crate::source::tar::TarSample;
use crate::source::tfrecord::Record;
use crate::source::{Lost, Sample, Stored, hash_words};
use crate::storage::sink::Pending;
use crate::storage::{Location, Seekable, Source, attributes};
use crate::{Interrupt, Result};

const VERSION: u32 = 1;
const ATTRIBUTE: &str = "user.shardline.origin";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Origin {
    /// A hash of the fields and of the options that change the output.
    pub recipe: u64,
    /// See [`source_stamp`].
    pub source_stamp: Option<u64>,
    /// The [`sample_hash`] of each of the source's samples, joined by [`Origin::add`].
    pub source_content: u64,
    pub samples: u64,
    pub skipped: u64,
    #[serde(default)]
    pub filtered: u64,
    /// For a shard of a plan: its first position, the one after its last, and the count of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<[u64; 3]>,
    /// With a shard for each source: the [`name_hash`] of the next, or for the last of the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
    /// That of the shard, for the manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xxh128: Option<u128>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    /// Ties the note to the shard that it was written for.
    shard: u64,
    origin: Origin,
}

impl Origin {
    pub fn add(&mut self, sample_hash: u64) {
        self.source_content = hash_words(&[self.source_content, sample_hash]);
    }

    /// Comes before the commit, so that no shard is ever without its note.
    pub fn write(self, shard: &Location, pending: &Pending, interrupt: &Interrupt) -> Result<()> {
        let note = Note { version: VERSION, shard: shard_hash(&pending.open()?)?, origin: self };
        note.write(shard, pending.local_path(), interrupt)
    }

    /// Gives the note of a finished shard another `next`.
    pub fn relink(shard: &Location, next: Option<u64>, interrupt: &Interrupt) -> Result<()> {
        let Some(mut note) = Note::read(shard, interrupt)? else { return Ok(()) };
        note.origin.next = next;
        let path = if let Location::Local(path) = shard { Some(path.as_path()) } else { None };
        note.write(shard, path, interrupt)
    }

    /// `None` if the shard has no note, or has changed since.
    pub fn read(shard: &Location, interrupt: &Interrupt) -> Result<Option<Origin>> {
        let Some(note) = Note::read(shard, interrupt)? else { return Ok(None) };
        let file = shard.open(&shard.shown(), interrupt)?;
        let found = file.map(|file| shard_hash(&*file)).transpose()?;
        Ok(found.is_none_or(|found| found == note.shard).then_some(note.origin))
    }
}

impl Note {
    /// `path` is where the shard's file is now, if it is local.
    fn write(&self, shard: &Location, path: Option<&Path>, interrupt: &Interrupt) -> Result<()> {
        let text = serde_json::to_vec(self).expect("it is plain data");
        match path.is_some_and(|path| attributes::set(path, ATTRIBUTE, &text)) {
            true => Ok(()),
            false => beside(shard).write(&text, interrupt),
        }
    }

    fn read(shard: &Location, interrupt: &Interrupt) -> Result<Option<Note>> {
        let mut text = match shard {
            Location::Local(path) => attributes::get(path, ATTRIBUTE).unwrap_or_default(),
            Location::Remote(_) => Vec::new(),
        };
        if text.is_empty()
            && let Some(file) = beside(shard).side_file(&[b"{"], interrupt)?
        {
            _ = file.take(attributes::MAX_BYTES as u64).read_to_end(&mut text);
        }
        Ok(serde_json::from_slice(&text).ok().filter(|note: &Note| note.version == VERSION))
    }
}

pub fn beside(shard: &Location) -> Location {
    shard.parent().join(format!(".{}.origin", shard.name().to_string_lossy()))
}

pub fn name_hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

fn shard_hash(file: &dyn Seekable) -> Result<u64> {
    Ok(hash_words(&[file.stamp().size, probe(file)?]))
}

/// While this stays the same, so does the source's content, which then need not be read.
pub fn source_stamp(source: &Source, interrupt: &Interrupt) -> Result<Option<u64>> {
    let Some(location) = source.location() else { return Ok(None) };
    let Some(file) = location.open(&source.url, interrupt)? else { return Ok(None) };
    let stamp = file.stamp();
    // A store's tag follows the content, but a file's time can be set.
    let has_tag = location.is_remote() && stamp.modified != xxh3_64(b"");
    let sampled = if has_tag { 0 } else { probe(&*file)? };
    let name = xxh3_64(location.name().as_encoded_bytes());
    Ok(Some(hash_words(&[name, stamp.size, stamp.modified, sampled])))
}

pub fn sample_hash(sample: &dyn Sample) -> u64 {
    let (mut hash, any) = (0, sample as &dyn Any);
    if any.is::<Lost>() {
        return 0;
    }
    let mut add = |bytes: &[u8]| hash = xxh3_64_with_seed(bytes, hash);
    add(&sample.key());
    if let Some(record) = any.downcast_ref::<Record>() {
        add(&record.body);
    }
    let mut add_members = |sample: &TarSample| {
        for member in &sample.members {
            add(&member.field);
            add(member.data.as_deref().unwrap_or_default());
        }
    };
    any.downcast_ref().into_iter().for_each(&mut add_members);
    match (!any.is::<Record>() && !any.is::<TarSample>()).then(|| sample.stored()) {
        None | Some(Err(_)) => {}
        Some(Ok(Stored::Members(sample))) => add_members(&sample),
        Some(Ok(Stored::Record(record))) => add(&record),
        Some(Ok(Stored::Values(values))) => {
            values.iter().flat_map(|(name, value)| [name, value.value().bytes()]).for_each(add)
        }
        Some(Ok(Stored::Row(row))) => {
            for (name, column) in &row.columns {
                add(name.as_bytes());
                add(&[column.get(0).is_some().into()]);
                column.each_part(0..1, &mut add);
            }
        }
    }
    hash
}
