//! Keeps a reader from taking the shards of an unfinished run for a whole data set.

use std::collections::{BTreeMap, BTreeSet};

use glob::Pattern;

use super::marker::{Unfinished, standing};
use super::own_files::{MARKER_PREFIX, is_marker};
use super::redact::has_shard_suffix;
use super::{Location, Source};
use crate::error::Printable;
use crate::format::signature::table_named;
use crate::runtime::scheduler::in_parallel;
use crate::{Error, Interrupt, Result};

const FOLDERS_AT_ONCE: usize = 32;
/// Shards that are named in more remote folders than this are not worth a request for each folder.
const MAX_NAMED_FOLDERS: usize = 4;

/// The sources in one folder.
struct Folder<'a> {
    location: Location,
    globs: Vec<&'a Pattern>,
    names: BTreeSet<String>,
    /// Those that the globs have seen.
    markers: BTreeSet<String>,
}

#[derive(Default)]
pub struct Checked {
    /// One for each folder whose unfinished shards were named, or are a writer's.
    pub notices: Vec<String>,
    /// Whether a run has ended since a glob saw its marker, so that the glob may lack shards.
    pub is_outdated: bool,
}

/// Gives those that globs have seen. A list of all the files in a folder has markers too.
pub fn take_markers(sources: &mut Vec<Source>) -> Vec<Location> {
    let is_one = |source: &mut Source| is_marker(&*source.url) && source.location().is_some();
    let markers = sources.extract_if(.., is_one).filter(|own| own.glob.is_some());
    markers.flat_map(|own| own.location()).collect()
}

/// Takes the markers out of `sources`, and fails if a glob has found the shards of an unfinished run.
pub fn check(sources: &mut Vec<Source>, interrupt: &Interrupt) -> Result<Checked> {
    let markers = take_markers(sources);
    let mut folders = BTreeMap::new();
    for source in &*sources {
        let Some(shard) = source.location() else { continue };
        let (location, name) = (shard.parent(), shard.name().to_string_lossy().into_owned());
        // No run writes tables.
        if table_named(&name).is_none() && (source.glob.is_some() || has_shard_suffix(&name)) {
            let (key, (globs, names, markers)) = (location.identity(), Default::default());
            let own = folders.entry(key).or_insert(Folder { location, globs, names, markers });
            own.globs.extend(source.glob.as_deref().filter(|glob| !own.globs.contains(glob)));
            own.names.insert(name);
        }
    }
    for marker in markers {
        if let Some(own) = folders.get_mut(&marker.parent().identity()) {
            own.markers.insert(marker.name().to_string_lossy().into());
        }
    }
    let mut folders = Vec::from_iter(folders.into_values());
    // A program that opens its shards one by one must not list their folder for each.
    folders.retain(|own| !own.globs.is_empty() || own.names.len() > 1);
    let is_optional = |own: &Folder| own.globs.is_empty() && own.location.is_remote();
    if folders.iter().filter(|own| is_optional(own)).count() > MAX_NAMED_FOLDERS {
        folders.retain(|own| !is_optional(own));
    }
    if folders.is_empty() {
        return Ok(Checked::default());
    }
    let check = |number: usize, interrupt: &Interrupt| folders[number].check(interrupt);
    let each = in_parallel(folders.len(), FOLDERS_AT_ONCE, interrupt, check)?;
    let is_outdated = each.iter().any(|own| own.is_outdated);
    Ok(Checked { notices: each.into_iter().flat_map(|own| own.notices).collect(), is_outdated })
}

impl Folder<'_> {
    /// Shards that are named load without a listing, so one that fails is given up soon.
    fn to_list(&self, interrupt: &Interrupt) -> Result<Option<Location>> {
        match &self.location {
            Location::Remote(folder) if self.globs.is_empty() && folder.is_writable() => {
                let listed = folder.join("_").with_side_files(MARKER_PREFIX, interrupt)?.parent();
                Ok(listed.listed_markers().map(|_| Location::Remote(listed)))
            }
            location => Ok(Some(location.clone())),
        }
    }

    fn check(&self, interrupt: &Interrupt) -> Result<Checked> {
        let Some(location) = self.to_list(interrupt)? else { return Ok(Checked::default()) };
        let runs = Unfinished::find(&location, interrupt)?;
        let explain = |run: &Unfinished, is_wanted: &dyn Fn(&str) -> bool| {
            run.shard(&self.names, is_wanted).map(|shard| run.explain(&shard, &run.file.shown()))
        };
        let is_globbed = |name: &str| self.globs.iter().any(|glob| glob.matches(name));
        let mut unusable = runs.iter().filter(|run| !run.is_usable());
        if let Some(cause) = unusable.find_map(|run| explain(run, &is_globbed)) {
            return Err(Error::NotFound(cause));
        }
        let notice = runs.iter().find_map(|run| explain(run, &|name| self.names.contains(name)));
        let left = BTreeSet::from_iter(runs.iter().map(Unfinished::name));
        Ok(Checked {
            notices: Vec::from_iter(notice.map(|text| Printable(text.as_bytes()).to_string())),
            is_outdated: standing(self.markers.clone()).iter().any(|name| !left.contains(name)),
        })
    }
}
