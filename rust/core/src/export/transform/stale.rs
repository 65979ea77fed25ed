//! Outputs in a folder that belong with those which a run replaces, and that it does not write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;

use super::Job;
use super::hashes::source_stamp;
use super::routes::name_for;
use crate::export::notes::Origin;
use crate::export::writer::delete_shards;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::manifest;
use crate::storage::lost::without_digits;
use crate::storage::own_files::is_side_file;
use crate::storage::sink::{Destination, Target};
use crate::storage::{Location, Source};
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 32;

impl Job {
    /// Those made with the fields, options or version of the sources that this run replaces. One
    /// whose source is gone cannot be made again, and is an error. There is a target for each source.
    pub(super) fn stale(
        &self,
        targets: &[(Target, Origin)],
        interrupt: &Interrupt,
    ) -> Result<Vec<Location>> {
        let Destination::Folder(folder) = &self.destination else { return Ok(Vec::new()) };
        if self.options.keeps_finished || self.options.is_part {
            return Ok(Vec::new());
        }
        let written: Vec<_> = targets
            .iter()
            .zip(&self.sources)
            .filter_map(|((target, origin), source)| match target {
                Target::Location(location) => Some((location, origin, source)),
                _ => None,
            })
            .collect();
        let names: HashSet<_> = written.iter().map(|(location, ..)| location.name()).collect();
        let series: HashSet<_> =
            names.iter().map(|name| without_digits(&name.to_string_lossy())).collect();
        let listed = folder.join("_").names_beside("", interrupt)?.into_iter().flatten();
        let others = listed.filter(|name| {
            series.contains(&without_digits(name)) && !names.contains(&OsString::from(name))
        });
        let others: Vec<_> = others.map(|name| folder.join(name)).collect();
        if others.is_empty() {
            return Ok(others);
        }
        let replaced = in_parallel(written.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            let (location, new, _) = written[n];
            let differs =
                |old: &Origin| (old.recipe, old.source_stamp) != (new.recipe, new.source_stamp);
            Ok(origin_of(location, interrupt)?
                .filter(differs)
                .map(|old| (old, written[n].2.clone())))
        })?;
        let replaced = Vec::from_iter(replaced.into_iter().flatten());
        let recipes: HashSet<_> = replaced.iter().map(|(old, _)| old.recipe).collect();
        if recipes.is_empty() {
            return Ok(Vec::new());
        }
        let origins = in_parallel(others.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            origin_of(&others[n], interrupt)
        })?;
        let (by_output, mut stale) = (self.sources_beside(interrupt)?, Vec::new());
        let (mut doubtful, mut doubtful_origins) = (Vec::new(), Vec::new());
        for (location, origin) in others.into_iter().zip(origins) {
            let Some(origin) = origin.filter(|own| recipes.contains(&own.recipe)) else { continue };
            let Some(source) = by_output.get(&location.name()).map(Source::of) else {
                return Err(Error::invalid(format!(
                    "{} is left from the run that this one replaces, and would be read with the \
                     new shards, but its source is not beside the others; move or delete it, or \
                     write to another folder",
                    location.shown()
                )));
            };
            if origin.recipe != self.options.recipe(false) {
                stale.push(location);
            } else if origin.source_stamp != source_stamp(&source, interrupt)? {
                doubtful.push(location);
                doubtful_origins.push((origin, source));
            }
        }
        // Sources that were only moved have new stamps too.
        if !doubtful.is_empty()
            && self.has_any_changed(&replaced, interrupt)?
            && self.has_any_changed(&doubtful_origins, interrupt)?
        {
            stale.extend(doubtful);
        }
        Ok(stale)
    }

    /// Whether some source has other samples now than its output was made from.
    fn has_any_changed(&self, all: &[(Origin, Source)], interrupt: &Interrupt) -> Result<bool> {
        for (origin, source) in all {
            if !self.is_source_of(*origin, source, interrupt)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A folder must not get both a shard for each source and numbered ones, since a glob would
    /// find each sample twice.
    pub(super) fn check_other_layout(&self, interrupt: &Interrupt) -> Result<()> {
        let Some(folder) = self.folder.as_ref().filter(|_| !self.options.is_part) else {
            return Ok(());
        };
        let sources = Vec::from_iter(self.sources.iter().filter_map(Source::location));
        let copies = sources.iter().map(|own| name_for(own.name(), self.options.format));
        let (copies, is_numbered) = (HashSet::<_>::from_iter(copies), self.targets.is_none());
        let sources = HashSet::<_>::from_iter(sources.iter().map(Location::identity));
        for name in folder.join("_").names_beside("", interrupt)?.into_iter().flatten() {
            let is_of_other = match is_numbered {
                true => copies.contains(&OsString::from(&name)),
                false => name.starts_with("shard-000000.") && !is_side_file(name.as_ref()),
            };
            let shard = folder.join(&name);
            if is_of_other
                && !self.would_write(&name)?
                && !sources.contains(&shard.identity())
                && origin_of(&shard, interrupt)?
                    .is_some_and(|own| own.part.is_none() == is_numbered)
            {
                return Err(Error::invalid(format!(
                    "{} is left from a transform that named its shards in another way, and would \
                     be read with the new ones; delete those shards, or write to another folder",
                    shard.shown()
                )));
            }
        }
        Ok(())
    }

    /// The files beside the sources, by the names of their outputs.
    fn sources_beside(&self, interrupt: &Interrupt) -> Result<HashMap<OsString, Location>> {
        let locations = self.sources.iter().filter_map(Source::location);
        let folders: BTreeMap<_, _> =
            locations.map(|location| (location.parent().identity(), location)).collect();
        let mut names = HashMap::new();
        for location in folders.values() {
            let beside = location.names_beside("", interrupt)?.into_iter().flatten();
            names.extend(beside.map(|name| {
                (name_for((&name).into(), self.options.format), location.parent().join(name))
            }));
        }
        Ok(names)
    }
}

fn origin_of(location: &Location, interrupt: &Interrupt) -> Result<Option<Origin>> {
    if location.is_taken(interrupt)? { Origin::read(location, interrupt) } else { Ok(None) }
}

/// Deletes shards of one folder, and all that describes them.
pub fn delete(shards: &[Location], interrupt: &Interrupt) -> Result<()> {
    let Some(first) = shards.first() else { return Ok(()) };
    delete_shards(shards, interrupt)?;
    let names: HashSet<_> = shards.iter().map(Location::name).collect();
    manifest::remove(first, |name| names.contains(&OsString::from(name)), interrupt)
}
