//! What writers note about each shard: in its extended attributes, or else in a hidden file beside it.

use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::EEXIST;
use crate::source::hash_words;
use crate::source::index::probe;
use crate::storage::{Location, Seekable, attributes};
use crate::{Error, Interrupt, Result};

const VERSION: u32 = 1;
const ORIGIN_ATTRIBUTE: &str = "user.shardline.origin";
const CHECKSUM_ATTRIBUTE: &str = "user.shardline.checksum";
const MAX_FILE_BYTES: u64 = 4096;

/// The layout of the hidden file, and without `checksum` that of the origin's attribute.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    version: u32,
    /// Ties the origin to the shard that it was written for.
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    /// Whether the checksum was read from the hidden file.
    #[serde(skip)]
    pub is_in_file: bool,
}

/// What a shard was made from, so that a later transform can tell whether to keep it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Origin {
    /// A hash of the fields and of the options that change the output.
    pub recipe: u64,
    /// While this stays the same, so does the source's content.
    pub source_stamp: Option<u64>,
    /// The hash of each of the source's samples, joined by [`Origin::add`].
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

/// What lets `verify` check a shard without a manifest.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checksum {
    version: u32,
    pub size: u64,
    /// As in the manifest. A compressed shard has none.
    pub xxh128: Option<String>,
    pub has_previous: bool,
    /// It holds for the latest shard too, until its writer has closed.
    pub has_next: bool,
    /// Whether the next shard has been written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_next: bool,
}

impl Checksum {
    pub fn new(size: u64, hash: Option<u128>, has_previous: bool, has_next: bool) -> Checksum {
        let xxh128 = hash.map(|hash| format!("{hash:032x}"));
        Checksum { version: VERSION, size, xxh128, has_previous, has_next, needs_next: false }
    }
}

impl Origin {
    pub fn add(&mut self, sample_hash: u64) {
        self.source_content = hash_words(&[self.source_content, sample_hash]);
    }

    /// `None` if the shard has no such note, or has changed since.
    pub fn read(shard: &Location, interrupt: &Interrupt) -> Result<Option<Origin>> {
        Notes::read(shard, interrupt)?.current_origin(shard, interrupt)
    }

    /// Replaces the one that `shard` has.
    pub fn save(self, shard: &Location, interrupt: &Interrupt) -> Result<()> {
        let notes = Notes { origin: Some(self), ..Notes::read(shard, interrupt)? };
        match notes.set_attributes(shard.local_path()) {
            true => Ok(()),
            false => notes.write_file(shard, true, interrupt),
        }
    }
}

impl Notes {
    pub fn new(file: &dyn Seekable, checksum: Checksum, origin: Option<Origin>) -> Result<Notes> {
        let shard = origin.map(|_| shard_hash(file)).transpose()?;
        Ok(Notes { version: VERSION, shard, origin, checksum: Some(checksum), is_in_file: false })
    }

    /// They may be of an earlier shard of this name, if another tool has written over that.
    pub fn read(shard: &Location, interrupt: &Interrupt) -> Result<Notes> {
        let mut notes: Option<Notes> = attribute(shard, ORIGIN_ATTRIBUTE);
        if notes.is_none()
            && let Some(file) = file_beside(shard).side_file(&[b"{"], interrupt)?
        {
            notes =
                serde_json::from_reader(std::io::BufReader::new(file.take(MAX_FILE_BYTES))).ok();
        }
        let notes = notes.filter(|own| own.version == VERSION).unwrap_or_default();
        let attribute: Option<Checksum> = attribute(shard, CHECKSUM_ATTRIBUTE);
        let is_in_file = attribute.is_none() && notes.checksum.is_some();
        let checksum = attribute.or(notes.checksum).filter(|own| own.version == VERSION);
        Ok(Notes { checksum, is_in_file, ..notes })
    }

    pub fn current_origin(
        &self,
        shard: &Location,
        interrupt: &Interrupt,
    ) -> Result<Option<Origin>> {
        let Some(origin) = self.origin else { return Ok(None) };
        let file = shard.open(&shard.shown(), interrupt)?;
        let found = file.map(|file| shard_hash(&*file)).transpose()?;
        Ok((found.is_none() || found == self.shard).then_some(origin))
    }

    /// Whether the local file at `path` could take them.
    pub fn set_attributes(&self, path: Option<&Path>) -> bool {
        let Some(path) = path else { return false };
        let origin = self.origin.map(|_| self.without_checksum());
        self.checksum.iter().all(|own| attributes::set(path, CHECKSUM_ATTRIBUTE, &json(own)))
            && origin.iter().all(|own| attributes::set(path, ORIGIN_ATTRIBUTE, &json(own)))
    }

    pub fn write_file(
        &self,
        shard: &Location,
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        self.write_to(&file_beside(shard), overwrite, interrupt)
    }

    /// For the sake of the checksum alone. A failure is no error, and `verify` tells of the missing note.
    pub fn try_write_file(&self, shard: &Location, interrupt: &Interrupt) -> Result<()> {
        self.write_to(&file_beside(shard).with_one_retry(), false, interrupt)
            .or_else(Error::unless_write)
    }

    /// Unless `overwrite`, it first asks for a new object, as a bucket's policy may demand, and
    /// replaces only a note.
    fn write_to(&self, file: &Location, overwrite: bool, interrupt: &Interrupt) -> Result<()> {
        if let Location::Remote(object) = file
            && !overwrite
        {
            match object.write(json(self).into(), false, interrupt) {
                Err(taken @ Error::Write { errno: Some(EEXIST), .. }) => {
                    let old = object.side_file(&[b""], interrupt).map_err(Error::in_writing)?;
                    if old.is_some_and(|old| !old.starts_with(b"{")) {
                        return Err(taken);
                    }
                }
                outcome => return outcome,
            }
        }
        file.write(&json(self), interrupt)
    }

    pub fn set_has_next(&mut self, has_next: bool) {
        if let Some(own) = &mut self.checksum {
            (own.has_next, own.needs_next) = (has_next, has_next && own.needs_next);
        }
    }

    pub fn without_checksum(&self) -> Notes {
        Notes { checksum: None, ..self.clone() }
    }
}

/// Credentials may allow only the shards' own names, so a failure is no error.
pub fn delete_file(shard: &Location, interrupt: &Interrupt) -> Result<()> {
    file_beside(shard).with_one_retry().delete(interrupt).or_else(Error::unless_write)
}

/// Notes on a local shard that the next one has been written.
pub fn note_next_written(shard: &Location) {
    if let (Some(path), Some(own)) = (shard.local_path(), attribute(shard, CHECKSUM_ATTRIBUTE)) {
        let checksum = Checksum { needs_next: true, ..own };
        attributes::set(path, CHECKSUM_ATTRIBUTE, &json(&checksum));
    }
}

fn file_beside(shard: &Location) -> Location {
    shard.parent().join(format!(".{}.origin", shard.name().to_string_lossy()))
}

pub fn name_hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

fn shard_hash(file: &dyn Seekable) -> Result<u64> {
    Ok(hash_words(&[file.stamp().size, probe(file)?]))
}

fn attribute<T: DeserializeOwned>(shard: &Location, name: &str) -> Option<T> {
    serde_json::from_slice(&attributes::get(shard.local_path()?, name)?).ok()
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}
