//! Makes one data set of a writer's shards and those of earlier runs.

use std::collections::BTreeSet;

use super::{Finished, Series, Writer};
use crate::error::Place;
use crate::export::notes::{self, Notes, name_hash};
use crate::runtime::scheduler::in_parallel;
use crate::source::index::manifest::{self, Entry};
use crate::storage::Location;
use crate::storage::marker::{Run, Unfinished};
use crate::storage::sink::{Target, is_compressed};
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
    /// Whether the latest run was stopped, and this one may take its place.
    pub is_stopped: bool,
}

impl Earlier {
    /// It is an error if new shards, or a manifest that lists the old ones, would hide a fault.
    pub fn find(
        series: &Series,
        run: Run,
        indexes: bool,
        interrupt: &Interrupt,
    ) -> Result<Earlier> {
        let manifest = manifest::entries(&series.first, interrupt)?.unwrap_or_default();
        let listed = manifest.keys().filter_map(|name| series.number_of(name)).max();
        let existing = series.existing(interrupt)?;
        let (last, is_stopped) =
            (existing.last().copied(), is_stopped(series, &existing, run, interrupt)?);
        if let Some(last) = last.filter(|_| last >= listed) {
            let entry = manifest.get(&*series.location(last)?.name().to_string_lossy());
            check_is_last(series, last, entry, interrupt)?;
        }
        // A listed shard that has gone missing stays so, and is not taken for a new one.
        let next = last.max(listed).map_or(0, |last| last + 1);
        let indexes = indexes || !manifest.is_empty() && can_index(&series.first);
        let first = listed.map(|last| last + 1).or(existing.first().copied()).filter(|_| indexes);
        let first = first.unwrap_or(next);
        if let Some(number) = (first..next).find(|number| !existing.contains(number)) {
            return Err(missing(&series.location(number)?));
        }
        let shards = (first..next).map(|own| series.location(own)).collect::<Result<Vec<_>>>()?;
        let unlisted = in_parallel(shards.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            let (shard, url) = (shards[n].clone(), shards[n].shown());
            let Notes { checksum, origin, .. } = Notes::read(&shard, interrupt)?;
            let has_previous = checksum.as_ref().is_some_and(|own| own.has_previous)
                || origin.and_then(|own| own.part).is_some_and(|[start, ..]| start > 0);
            if n == 0 && first > 0 && listed.is_none() && has_previous {
                return Err(missing(&series.location(first - 1)?));
            }
            let Some(noted) = checksum else { return Ok((shard, None)) };
            if shard.open(&url, interrupt)?.is_some_and(|file| file.stamp().size != noted.size) {
                return Err(Place { url: Some(url), ..Place::default() }.blame(CHANGED).into());
            }
            Ok((shard, noted.xxh128.and_then(|own| u128::from_str_radix(&own, 16).ok())))
        })?;
        Ok(Earlier { next, indexes, unlisted, is_stopped })
    }
}

const CHANGED: &str = "the shard has changed since it was written, which a new manifest would hide; \
    fetch it again, or to keep it as it is, run `shardline index` on all shards";

fn can_index(shard: &Location) -> bool {
    !is_compressed(&shard.name().to_string_lossy())
}

const TRANSFORM_AGAIN: &str = "if a transform was stopped, run it again";

fn missing(shard: &Location) -> Error {
    refusal(&shard.shown(), shard, TRANSFORM_AGAIN)
}

fn refusal(missing: &str, beside: &Location, advice: &str) -> Error {
    let way_out = match can_index(beside) {
        true => "run `shardline index --force` on the remaining shards",
        false => "append under another name",
    };
    Error::NotFound(format!(
        "{missing} is missing, which appending would hide; fetch it again, or {advice}. To go on \
         without it, {way_out}"
    ))
}

/// Only a writer's run may be continued by any other, and a pack's by one of the same folder.
fn is_stopped(
    series: &Series,
    existing: &BTreeSet<u64>,
    run: Run,
    interrupt: &Interrupt,
) -> Result<bool> {
    let mut is_stopped = false;
    for other in Unfinished::find_for(&series.shards(), &series.first.parent(), interrupt)? {
        let mut names = existing.iter().map(|&number| series.name(number));
        let Some(shard) = names.rfind(|name| other.includes(name)) else { continue };
        let is_same = other.marker.as_ref().is_some_and(|own| own.run == run && !own.replaces);
        if !is_same && !other.is_usable() {
            let cause = other.explain(&shard, &other.file.shown());
            return Err(Error::NotFound(format!("cannot append: {cause}")));
        }
        is_stopped = true;
    }
    Ok(is_stopped)
}

/// Refuses a series of which more should be there. A writer that was stopped may go on.
fn check_is_last(
    series: &Series,
    last: u64,
    listed: Option<&Entry>,
    interrupt: &Interrupt,
) -> Result<()> {
    if listed.is_some_and(|own| own.accepted) {
        return Ok(());
    }
    let (shard, next) = (series.location(last)?, series.location(last + 1)?);
    let notes = notes_of(&shard, interrupt)?;
    let origin = notes.current_origin(&shard, interrupt)?;
    if origin.and_then(|own| own.part).is_some_and(|[_, end, count]| end < count) {
        return Err(missing(&next));
    }
    if listed.is_some() {
        return Ok(());
    }
    // A hidden file outlasts its shard.
    if let Some(own) = notes.checksum.filter(|own| own.has_next)
        && (own.needs_next || notes_of(&next, interrupt)?.checksum.is_some())
    {
        return Err(missing(&next));
    }
    if let Some(hash) = origin.and_then(|own| own.next)
        && let Some(names) = shard.names_beside("", interrupt)?
        && !names.iter().any(|name| name_hash(name) == hash)
    {
        let what = format!("a shard of the transform of {}", shard.shown());
        return Err(refusal(&what, &shard, TRANSFORM_AGAIN));
    }
    Ok(())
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
        match self.finished.names.len() as u64 {
            1 if self.is_job => Ok(()),
            1 => self.link_earlier(true),
            count => {
                self.before(self.first_number + count - 1)?.inspect(notes::note_next_written);
                Ok(())
            }
        }
    }

    /// Notes on the last shard of earlier runs whether this writer's follow.
    pub(super) fn link_earlier(&self, has_next: bool) -> Result<()> {
        let Some(shard) = self.before(self.first_number)?.filter(|own| !is_linked(own)) else {
            return Ok(());
        };
        let mut notes = notes_of(&shard, &self.interrupt)?;
        if notes.checksum.is_some() {
            notes.set_has_next(has_next);
            self.renew(&shard, &notes)?;
            if has_next {
                notes::note_next_written(&shard);
            }
        }
        Ok(())
    }

    fn before(&self, number: u64) -> Result<Option<Location>> {
        let previous = number.checked_sub(1).filter(|_| self.is_series);
        Ok(match previous.map(|own| self.destination.target(own)).transpose()? {
            Some(Target::Location(shard)) => Some(shard),
            _ => None,
        })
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
