//! Keeps a reader from taking the shards of an unfinished run for a whole data set.

use std::collections::{BTreeMap, BTreeSet};

use glob::Pattern;

use super::marker::Unfinished;
use super::own_files::MARKER_PREFIX;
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
}

/// A list of all the files in a folder has its markers too.
pub fn drop_markers(sources: &mut Vec<Source>) {
    let is_marker =
        |own: Location| own.name().as_encoded_bytes().starts_with(MARKER_PREFIX.as_bytes());
    sources.retain(|source| {
        !(source.url.contains(MARKER_PREFIX) && source.location().is_some_and(is_marker))
    });
}

/// Fails if a glob has found such shards. Gives a notice instead if they were named, or are a writer's.
pub fn check(sources: &[Source], interrupt: &Interrupt) -> Result<Vec<String>> {
    let mut folders = BTreeMap::new();
    for source in sources {
        let Some(shard) = source.location() else { continue };
        let (location, name) = (shard.parent(), shard.name().to_string_lossy().into_owned());
        // No run writes tables.
        if table_named(&name).is_none() && (source.glob.is_some() || has_shard_suffix(&name)) {
            let (key, (globs, names)) = (location.identity(), Default::default());
            let own = folders.entry(key).or_insert(Folder { location, globs, names });
            own.globs.extend(source.glob.as_deref().filter(|glob| !own.globs.contains(glob)));
            own.names.insert(name);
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
        return Ok(Vec::new());
    }
    let check = |number: usize, interrupt: &Interrupt| folders[number].check(interrupt);
    Ok(in_parallel(folders.len(), FOLDERS_AT_ONCE, interrupt, check)?.concat())
}

impl Folder<'_> {
    fn check(&self, interrupt: &Interrupt) -> Result<Vec<String>> {
        let is_globbed = |name: &str| self.globs.iter().any(|glob| glob.matches(name));
        let mut notices = Vec::new();
        for run in Unfinished::find(&self.location, interrupt)? {
            let explain = |shard: String| run.explain(&shard, &run.file.shown());
            if let Some(shard) = run.shard(&self.names, is_globbed).filter(|_| !run.is_usable()) {
                return Err(Error::NotFound(explain(shard)));
            }
            let notice = run.shard(&self.names, |name| self.names.contains(name)).map(explain);
            notices.extend(notice.map(|text| Printable(text.as_bytes()).to_string()));
        }
        Ok(notices)
    }
}
