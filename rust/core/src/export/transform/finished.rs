//! Finds the shards that an earlier run has finished, and refuses any other file in their place.

use super::Job;
use super::hashes::{sample_hash, source_stamp};
use super::inputs::Inputs;
use crate::export::notes::Origin;
use crate::runtime::scheduler::in_parallel;
use crate::source::{Names, OnCorruption, StreamOptions, Streamed, or_error};
use crate::storage::sink::Target;
use crate::storage::{Location, Source};
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 32;

impl Job {
    /// For each of `targets`, its origin if it is finished.
    pub(super) fn finished(
        &self,
        targets: &[Target],
        interrupt: &Interrupt,
    ) -> Result<Vec<Option<Origin>>> {
        in_parallel(targets.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| match &targets[n] {
            Target::Location(location) if location.is_taken(interrupt)? => {
                self.checked_origin(location, &self.sources[n], interrupt).map(Some)
            }
            _ => Ok(None),
        })
    }

    fn checked_origin(
        &self,
        shard: &Location,
        source: &Source,
        interrupt: &Interrupt,
    ) -> Result<Origin> {
        let origin = self.own_origin(shard, self.options.recipe(false), interrupt)?;
        let reason = format!("was made from other samples than {} has now", source.url);
        let is_same = self.is_source_of(origin, source, interrupt)?;
        if is_same { Ok(origin) } else { Err(Error::exists_and(shard.shown(), &reason)) }
    }

    /// Fails unless this `recipe` has made the shard as it is.
    pub(super) fn own_origin(
        &self,
        shard: &Location,
        recipe: u64,
        interrupt: &Interrupt,
    ) -> Result<Origin> {
        let reason = match Origin::read(shard, interrupt)? {
            None => {
                "has no note that this transform made it as it is (if it is corrupt, delete it)"
            }
            Some(origin) if origin.recipe != recipe => "was made with other fields or options",
            Some(origin) if origin.skipped > 0 && self.options.raises() => {
                "lacks the bad samples that an earlier run skipped"
            }
            Some(origin) => return Ok(origin),
        };
        Err(Error::exists_and(shard.shown(), reason))
    }

    fn is_source_of(&self, origin: Origin, source: &Source, interrupt: &Interrupt) -> Result<bool> {
        if origin.source_stamp.is_some() && origin.source_stamp == source_stamp(source, interrupt)?
        {
            return Ok(true);
        }
        let inputs = Inputs::new(
            std::slice::from_ref(source),
            self.key_parts,
            self.options.regroup,
            interrupt,
        );
        let (names, on_corruption) = (Names::stored(None).into(), OnCorruption::Resynchronize);
        let options = StreamOptions {
            names,
            on_corruption,
            share: 1.0,
            threads: 1,
            interrupt: interrupt.clone(),
        };
        let mut found = Origin::default();
        for sample in inputs.open(&[0], &options).flat_map(or_error) {
            found.add(sample_hash(&*interrupt.check().and(sample)?));
        }
        Ok(found.source_content == origin.source_content)
    }
}
