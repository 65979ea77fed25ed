//! Outputs in a folder that belong with those which a run replaces, and that it does not write.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;

use super::Job;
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
    /// Those made with the fields and options that this run replaces. One whose source is gone
    /// cannot be made again, and is an error.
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
            .filter_map(|(target, origin)| match target {
                Target::Location(location) => Some((location, origin)),
                _ => None,
            })
            .collect();
        let names: HashSet<_> = written.iter().map(|(location, _)| location.name()).collect();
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
            let (location, new) = written[n];
            let differs =
                |old: &Origin| (old.recipe, old.source_stamp) != (new.recipe, new.source_stamp);
            Ok(origin_of(location, interrupt)?.filter(differs).map(|old| old.recipe))
        })?;
        let replaced: HashSet<_> = replaced.into_iter().flatten().collect();
        if replaced.is_empty() {
            return Ok(Vec::new());
        }
        let recipes = in_parallel(others.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            Ok(origin_of(&others[n], interrupt)?.map(|origin| origin.recipe))
        })?;
        let (with_a_source, mut stale) = (self.names_with_a_source(interrupt)?, Vec::new());
        for (location, recipe) in others.into_iter().zip(recipes) {
            let Some(recipe) = recipe.filter(|recipe| replaced.contains(recipe)) else { continue };
            if !with_a_source.contains(&location.name()) {
                return Err(Error::invalid(format!(
                    "{} is left from the run that this one replaces, and would be read with the \
                     new shards, but its source is not beside the others; move or delete it, or \
                     write to another folder",
                    location.shown()
                )));
            }
            stale.extend((recipe != self.options.recipe(false)).then_some(location));
        }
        Ok(stale)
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

    /// What the files beside the sources would become.
    fn names_with_a_source(&self, interrupt: &Interrupt) -> Result<HashSet<OsString>> {
        let locations = self.sources.iter().filter_map(Source::location);
        let folders: BTreeMap<_, _> =
            locations.map(|location| (location.parent().identity(), location)).collect();
        let mut names = HashSet::new();
        for location in folders.values() {
            let beside = location.names_beside("", interrupt)?.into_iter().flatten();
            names.extend(beside.map(|name| name_for(name.into(), self.options.format)));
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
