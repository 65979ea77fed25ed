//! The shards in a folder, and those that are missing from it or do not belong.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{fault, series};
use crate::error::DataError;
use crate::export::notes::{Notes, name_hash};
use crate::export::transform::format_in;
use crate::format::signature::table_named;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::manifest;
use crate::storage::Location;
use crate::storage::marker::Unfinished;
use crate::storage::own_files::{INDEX_SUFFIX, is_side_file, manifest_name};
use crate::storage::sink::is_compressed;
use crate::{Error, Interrupt, Result};

/// One name of each kind that has a manifest of its own.
const KINDS: [&str; 2] = ["a.tar", "a.parquet"];

const UNLISTED: &str = "the shard is extra: the manifest does not list it; if it belongs here, run `shardline index` on it";

const UNFINISHED: &str = "it has an index file but the folder has no manifest, so its writer was \
    stopped before the end; run that again, or if all shards are there, run `shardline index`";

const DO_WITHOUT: &str =
    ". To go on without what is missing, run `shardline index --force` on the remaining shards";

const GAP: &str = "the shard is missing, though the numbers of the others call for it";

const NEXT_MISSING: &str = "the transform that wrote it has another shard, which is missing; \
    run that again, with only the sources that belong here";

/// The names of one of the [`KINDS`] in a folder.
struct Names {
    /// `None` without a manifest that has any.
    listed: Option<BTreeSet<String>>,
    /// See [`manifest::Entry::accepted`].
    accepted: HashSet<String>,
    present: BTreeSet<String>,
    corrupt_manifest: Option<DataError>,
}

impl Names {
    /// `beside` is the folder's listing, if it has one.
    fn read(
        folder: &Location,
        beside: Option<&BTreeSet<String>>,
        kind: &str,
        interrupt: &Interrupt,
    ) -> Result<Names> {
        let (listed, corrupt_manifest) = match manifest::entries(&folder.join(kind), interrupt) {
            Err(Error::Data(corrupt)) => (None, Some(*corrupt)),
            listed => (listed?, None),
        };
        let accepted = listed.iter().flatten().filter(|(_, entry)| entry.accepted);
        let accepted = accepted.map(|(name, _)| name.clone()).collect();
        // A name in a manifest is data, and must stay within the folder.
        let is_plain =
            |name: &String| std::path::Path::new(name).file_name() == Some(name.as_ref());
        let listed = listed.map(|all| BTreeSet::from_iter(all.into_keys().filter(is_plain)));
        let listed = listed.filter(|all| !all.is_empty());
        let is_listed = |name: &String| listed.as_ref().is_some_and(|all| all.contains(name));
        let is_shard = |name: &&String| {
            let has_suffix = ends_as_shard(name) || table_named(name).is_some();
            let is_of_kind = manifest_name(name) == manifest_name(kind);
            is_listed(name)
                || has_suffix
                    && is_of_kind
                    && !name.starts_with('.')
                    && !is_side_file(name.as_ref())
        };
        let mut present =
            BTreeSet::from_iter(beside.into_iter().flatten().filter(is_shard).cloned());
        // An HTTP server cannot list its files.
        for name in listed.iter().flatten().filter(|_| beside.is_none()) {
            present.extend(folder.join(name).exists(interrupt)?.then(|| name.clone()));
        }
        Ok(Names { listed, accepted, present, corrupt_manifest })
    }
}

fn listing(folder: &Location, interrupt: &Interrupt) -> Result<Option<BTreeSet<String>>> {
    Ok(folder.join("_").names_beside("", interrupt)?.map(BTreeSet::from_iter))
}

/// The names of the shards that [`list`] gives, without a request for each.
pub fn shard_names(folder: &Location, interrupt: &Interrupt) -> Result<Vec<String>> {
    let (beside, mut names) = (listing(folder, interrupt)?, Vec::new());
    for kind in KINDS {
        names.extend(Names::read(folder, beside.as_ref(), kind, interrupt)?.present);
    }
    Ok(names)
}

/// The shards by name, and the faults of the whole.
pub fn list(folder: &Location, interrupt: &Interrupt) -> Result<(Vec<Location>, Vec<DataError>)> {
    let (mut shards, mut faults) = (Vec::new(), Vec::new());
    let beside = listing(folder, interrupt)?;
    let runs = Unfinished::among(beside.iter().flatten().cloned(), folder, interrupt)?;
    for kind in KINDS {
        let Names { listed, accepted, present, corrupt_manifest } =
            Names::read(folder, beside.as_ref(), kind, interrupt)?;
        faults.extend(corrupt_manifest);
        let mut open = Vec::new();
        for run in runs.iter().filter(|_| table_named(kind).is_none()) {
            let Some(shard) = run.shard(&present, |_| true) else { continue };
            faults.push(fault(run.file.shown(), run.explain(&shard, "this file")));
            open.push(run);
        }
        // Until a run has finished, its marker explains whatever its shards lack.
        let mut add = |name: &String, cause: &str| {
            if !open.iter().any(|run| run.includes(name)) {
                faults.push(fault(folder.join(name).shown(), cause));
            }
        };
        if let Some(listed) = &listed {
            for name in listed.difference(&present) {
                add(name, "the shard is missing, though the manifest lists it");
            }
            // A compressed shard cannot be indexed.
            for name in present.difference(listed).filter(|name| !is_compressed(name)) {
                add(name, UNLISTED);
            }
        }
        let has_index = |name: &&String| {
            beside.as_ref().is_some_and(|all| all.contains(&format!("{name}.{INDEX_SUFFIX}")))
        };
        let unfinished = present.iter().rfind(has_index).filter(|_| listed.is_none());
        unfinished.into_iter().for_each(|name| add(name, UNFINISHED));
        let is_short = listed.as_ref().is_some_and(|all| !all.is_subset(&present));
        let notes = if is_short { BTreeMap::new() } else { notes(folder, &present, interrupt)? };
        let mut has_gaps = false;
        for names in series::find(&notes) {
            let gaps = if listed.is_none() { series::gaps(&names) } else { Vec::new() };
            has_gaps |= !gaps.is_empty();
            for name in &gaps {
                add(name, &with_way_out(name, GAP));
            }
            for (name, cause) in series::by_plans(&names, &notes, !gaps.is_empty()) {
                if !accepted.contains(name) {
                    add(name, &with_way_out(name, cause));
                }
            }
            for (name, cause) in series::by_writers(&names, &notes, !gaps.is_empty()) {
                let is_settled = |all: &BTreeSet<_>| all.contains(name) || cause == series::EXTRA;
                if unfinished.is_none() && !listed.as_ref().is_some_and(is_settled) {
                    add(name, cause);
                }
            }
        }
        if listed.is_none() && !has_gaps {
            // A shard may have any name, and not only one that is taken for a shard's.
            let names = HashSet::<_>::from_iter(beside.iter().flatten().map(|own| name_hash(own)));
            for (name, own) in notes {
                if own.origin.and_then(|own| own.next).is_some_and(|next| !names.contains(&next)) {
                    add(name, NEXT_MISSING);
                }
            }
        }
        shards.extend(present.iter().map(|name| folder.join(name)));
    }
    Ok((shards, faults))
}

fn with_way_out(name: &str, cause: &str) -> String {
    [cause, if is_compressed(name) { "" } else { DO_WITHOUT }].concat()
}

/// The notes of each of these, without an origin that is another shard's.
fn notes<'a>(
    folder: &Location,
    names: &'a BTreeSet<String>,
    interrupt: &Interrupt,
) -> Result<BTreeMap<&'a String, Notes>> {
    let shards = Vec::from_iter(names.iter().map(|name| folder.join(name)));
    let found = in_parallel(shards.len(), 32, interrupt, |n, interrupt| {
        let mut notes = Notes::read(&shards[n], interrupt)?;
        notes.origin = notes.current_origin(&shards[n], interrupt)?;
        Ok(notes)
    })?;
    Ok(names.iter().zip(found).collect())
}

/// Unlike `a.tar.sha256` and `train.targets.csv`.
fn ends_as_shard(name: &str) -> bool {
    let Some((at, _)) = format_in(name) else { return false };
    let rest = name[at + 1..].to_ascii_lowercase();
    let number = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let suffixes = ["tar", "tgz", "tfrec", "tfrecord", "tfrecords", "record", "records"];
    let is_numbered = |part: &str| !part.contains(|c: char| c.is_alphabetic() && !"of".contains(c));
    suffixes.contains(&&rest[..rest.len() - number.len()])
        && (is_numbered(number) || is_compressed(name))
}
