//! Outputs in a folder that belong with those which a run replaces, and that it does not write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;

use super::Job;
use super::hashes::source_stamp;
use super::report::Warn;
use super::routes::name_for;
use crate::error::{Notice, Printable};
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

/// How an output that a run does not write compares with those that it does.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Current,
    OtherRecipe,
    OtherSource,
}

impl Job {
    /// Those made with the fields and options that this run replaces. One whose source is gone
    /// cannot be made again, and is an error.
    pub(super) fn stale(
        &self,
        targets: &[(Target, Origin)],
        interrupt: &Interrupt,
        warn: Warn,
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
        let sources = self.sources_beside(folder, interrupt)?;
        let found = in_parallel(others.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            let origin = origin_of(&others[n], interrupt)?;
            let Some(origin) = origin.filter(|own| replaced.contains(&own.recipe)) else {
                return Ok(State::Current);
            };
            let Some(source) = sources.get(&others[n].name()).map(Source::of) else {
                return Err(Error::invalid(format!(
                    "{} is left from the run that this one replaces, and would be read with the \
                     new shards, but its source is not beside the others; move or delete it, or \
                     write to another folder",
                    others[n].shown()
                )));
            };
            Ok(if origin.recipe != self.options.recipe(false) {
                State::OtherRecipe
            } else if origin.source_stamp != source_stamp(&source, interrupt)? {
                State::OtherSource
            } else {
                State::Current
            })
        })?;
        let with =
            |state| others.iter().zip(&found).filter(move |own| *own.1 == state).map(|own| own.0);
        // They stay: a copied source has a new stamp too, and a corrupt one could not replace them.
        if let Some(first) = with(State::OtherSource).next() {
            warn(Notice::Usage(format!(
                "this run leaves {} of the folder's shards as they are, such as {}, though their \
                 sources have changed or were copied; to replace them too, name all the sources",
                with(State::OtherSource).count(),
                Printable(first.shown().as_bytes())
            )))?;
        }
        Ok(with(State::OtherRecipe).cloned().collect())
    }

    /// Leaves those that another run has written anew since they were found.
    pub(super) fn delete_stale(&self, stale: &[Location], interrupt: &Interrupt) -> Result<()> {
        let left = in_parallel(stale.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            let is_stale = |own: &Origin| own.recipe != self.options.recipe(false);
            Ok(origin_of(&stale[n], interrupt)?.filter(is_stale).map(|_| stale[n].clone()))
        })?;
        delete(&Vec::from_iter(left.into_iter().flatten()), interrupt)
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

    /// The files beside the sources, by the names of their outputs in `folder`.
    fn sources_beside(
        &self,
        folder: &Location,
        interrupt: &Interrupt,
    ) -> Result<HashMap<OsString, Location>> {
        let locations = self.sources.iter().filter_map(Source::location);
        let folders: BTreeMap<_, _> =
            locations.map(|location| (location.parent().identity(), location)).collect();
        let mut sources = HashMap::new();
        for location in folders.values() {
            for name in location.names_beside("", interrupt)?.into_iter().flatten() {
                let source = location.parent().join(&name);
                let output = name_for(name.into(), self.options.format);
                // Outputs may lie beside their sources.
                if folder.join(&output).identity() != source.identity() {
                    sources.insert(output, source);
                }
            }
        }
        Ok(sources)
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
