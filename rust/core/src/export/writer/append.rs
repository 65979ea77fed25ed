//! Makes one data set of a writer's shards and those of earlier runs.

use super::{Finished, Series, Writer};
use crate::error::Place;
use crate::export::notes::{self, Notes};
use crate::runtime::scheduler::in_parallel;
use crate::source::index::manifest;
use crate::storage::Location;
use crate::storage::sink::Target;
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 32;

/// What earlier runs have left.
#[derive(Default)]
pub struct Earlier {
    /// The number after all that are or were taken.
    pub next: u64,
    /// Whether the new shards get an index. They do if the earlier ones have a manifest, since
    /// remote data is streamed unless every shard has an index.
    pub indexes: bool,
    /// The earlier shards that a new manifest must list too, with their noted hashes.
    pub unlisted: Vec<(Location, Option<u128>)>,
}

impl Earlier {
    pub fn find(series: &Series, indexes: bool, interrupt: &Interrupt) -> Result<Earlier> {
        let listed = manifest::entries(&series.first, interrupt)?.unwrap_or_default();
        let listed = listed.keys().filter_map(|name| series.number_of(name)).max();
        let existing = series.existing(interrupt)?;
        // A shard that has gone missing must stay so, and not be taken for a new one.
        let next = match (existing.last(), listed) {
            (Some(&last), _) if Some(last) > listed => after_lost(series, last, interrupt)?,
            (Some(&last), Some(listed)) if last == listed => {
                check_transform_ended(&series.location(last)?, interrupt)?;
                last + 1
            }
            _ => listed.map_or(0, |last| last + 1),
        };
        let indexes = indexes || listed.is_some();
        let first = listed.map(|last| last + 1).or(existing.first().copied()).filter(|_| indexes);
        let first = first.unwrap_or(next);
        if let Some(number) = (first..next).find(|number| !existing.contains(number)) {
            return Err(missing(&series.location(number)?));
        }
        let shards = (first..next).map(|own| series.location(own)).collect::<Result<Vec<_>>>()?;
        let unlisted = in_parallel(shards.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            let (shard, url) = (shards[n].clone(), shards[n].shown());
            let Some(noted) = Notes::read(&shard, interrupt)?.checksum else {
                return Ok((shard, None));
            };
            if n == 0 && first > 0 && listed.is_none() && noted.has_previous {
                return Err(missing(&series.location(first - 1)?));
            }
            if shard.open(&url, interrupt)?.is_some_and(|file| file.stamp().size != noted.size) {
                return Err(Place { url: Some(url), ..Place::default() }.blame(CHANGED).into());
            }
            Ok((shard, noted.xxh128.and_then(|own| u128::from_str_radix(&own, 16).ok())))
        })?;
        Ok(Earlier { next, indexes, unlisted })
    }
}

const CHANGED: &str = "the shard has changed since it was written, which a new manifest would hide; \
    fetch it again, or to keep it as it is, run `shardline index` on all shards";

fn missing(shard: &Location) -> Error {
    Error::NotFound(format!(
        "{} is missing, which a new manifest would hide; fetch it again, or to do without it, run \
         `shardline index` on the others",
        shard.shown()
    ))
}

/// The number after `last`, and after the shards that notes show to have followed it.
fn after_lost(series: &Series, last: u64, interrupt: &Interrupt) -> Result<u64> {
    let mut noted = check_transform_ended(&series.location(last)?, interrupt)?.checksum;
    let mut next = last + 1;
    while let Some(before) = noted.filter(|own| own.has_next) {
        // A hidden file outlasts its shard. With neither sign, the writer was stopped.
        noted = notes_of(&series.location(next)?, interrupt)?.checksum;
        next += u64::from(noted.is_some() || before.next_was_written);
    }
    Ok(next)
}

/// A new shard must not take a number that a stopped transform needs. Gives the notes of `last`.
fn check_transform_ended(last: &Location, interrupt: &Interrupt) -> Result<Notes> {
    let notes = notes_of(last, interrupt)?;
    match notes.current_origin(last, interrupt)?.and_then(|own| own.part) {
        Some([_, end, count]) if end < count => Err(Error::NotFound(format!(
            "the shards after {} are missing; run its transform again before appending",
            last.shown()
        ))),
        _ => Ok(notes),
    }
}

/// Credentials may allow writing and not reading.
fn notes_of(shard: &Location, interrupt: &Interrupt) -> Result<Notes> {
    match Notes::read(&shard.clone().with_one_retry(), interrupt) {
        Err(Error::Read { .. }) => Ok(Notes::default()),
        notes => notes,
    }
}

impl Writer {
    /// Notes on the shard before the one that has just got its name that this one follows.
    pub(super) fn link_previous(&self) -> Result<()> {
        let number = self.first_number + self.finished.names.len() as u64 - 1;
        let Some(previous) = number.checked_sub(1).filter(|_| self.is_series) else {
            return Ok(());
        };
        let Target::Location(shard) = self.destination.target(previous)? else { return Ok(()) };
        if previous < self.first_number {
            if is_linked(&shard) {
                return Ok(());
            }
            let mut notes = notes_of(&shard, &self.interrupt)?;
            if notes.checksum.is_some() {
                notes.set_has_next(true);
                self.renew(&shard, &notes)?;
            }
        }
        notes::note_next_written(&shard);
        Ok(())
    }

    pub(super) fn index_unlisted(&mut self) -> Result<()> {
        let shards = std::mem::take(&mut self.unlisted);
        let adopt =
            |n: usize, interrupt: &Interrupt| Finished::adopt(&shards[n].0, shards[n].1, interrupt);
        let adopted = in_parallel(shards.len(), SHARDS_AT_ONCE, &self.interrupt, adopt)?;
        adopted.into_iter().for_each(|own| self.finished.extend(own));
        Ok(())
    }
}

/// Whether another data set may have the same file, and so the same attributes.
fn is_linked(shard: &Location) -> bool {
    let Some(Ok(file)) = shard.local_path().map(|path| path.symlink_metadata()) else {
        return false;
    };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&file) > 1 {
        return true;
    }
    file.is_symlink()
}
