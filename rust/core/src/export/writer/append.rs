//! Makes one data set of a writer's shards and those of earlier runs.

use super::{Finished, Series, Writer};
use crate::export::notes::Notes;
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
    /// Whether the new shards get an index. One without would have remote data streamed.
    pub indexes: bool,
    /// Those that then need one too, since a manifest stands for all.
    pub unlisted: Vec<Location>,
}

impl Earlier {
    pub fn find(series: &Series, indexes: bool, interrupt: &Interrupt) -> Result<Earlier> {
        let listed = manifest::entries(&series.first, interrupt)?.unwrap_or_default();
        // A shard that has gone missing must stay so, and not be taken for a new one.
        let listed = listed.keys().filter_map(|name| series.number_of(name)).max();
        let existing = series.existing(interrupt)?;
        let next = existing.last().copied().max(listed).map_or(0, |last| last + 1);
        let (indexes, mut unlisted) = (indexes || listed.is_some(), Vec::new());
        let first = listed.map(|last| last + 1).or(existing.first().copied()).filter(|_| indexes);
        for number in first.unwrap_or(next)..next {
            let shard = series.location(number)?;
            if !existing.contains(&number) {
                return Err(Error::NotFound(format!(
                    "{} is missing, which a new manifest would hide; fetch it again, or to do \
                     without it, run `shardline index` on the others",
                    shard.shown()
                )));
            }
            unlisted.push(shard);
        }
        Ok(Earlier { next, indexes, unlisted })
    }
}

impl Writer {
    /// Notes on the last shard of an earlier run that it is no longer the last.
    pub(super) fn link_previous(&self) -> Result<()> {
        let Target::Location(shard) = self.destination.target(self.first_number - 1)? else {
            return Ok(());
        };
        match Notes::read(&shard.clone().with_one_retry(), &self.interrupt) {
            Ok(mut notes) if notes.checksum.is_some() && !is_linked(&shard) => {
                notes.set_has_next(true);
                self.renew(&shard, &notes)
            }
            Ok(_) | Err(Error::Read { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn index_unlisted(&mut self) -> Result<()> {
        let shards = std::mem::take(&mut self.unlisted);
        let adopted =
            in_parallel(shards.len(), SHARDS_AT_ONCE, &self.interrupt, |n, interrupt| {
                let (shard, noted) = (&shards[n], Notes::read(&shards[n], interrupt)?.checksum);
                let size = shard.open(&shard.shown(), interrupt)?.map(|file| file.stamp().size);
                let hash = noted.filter(|own| Some(own.size) == size).and_then(|own| own.xxh128);
                Finished::adopt(
                    shard,
                    hash.and_then(|own| u128::from_str_radix(&own, 16).ok()),
                    interrupt,
                )
            })?;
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
