//! The shards in a folder, and those that are missing from it or do not belong.

use std::collections::{BTreeMap, BTreeSet};

use super::fault;
use crate::error::DataError;
use crate::export::transform::{Origin, format_in};
use crate::format::signature::table_named;
use crate::source::index::manifest;
use crate::storage::Location;
use crate::storage::own_files::{is_side_file, manifest_name};
use crate::{Error, Interrupt, Result};

/// One name of each kind that has a manifest of its own.
const KINDS: [&str; 2] = ["a.tar", "a.parquet"];

/// The shards by name, and the faults of the whole.
pub fn list(folder: &Location, interrupt: &Interrupt) -> Result<(Vec<Location>, Vec<DataError>)> {
    let (mut shards, mut faults) = (Vec::new(), Vec::new());
    let beside = folder.join("_").names_beside("", interrupt)?.map(BTreeSet::from_iter);
    for kind in KINDS {
        let listed = match manifest::entries(&folder.join(kind), interrupt) {
            Err(Error::Data(corrupt)) => {
                faults.push(*corrupt);
                None
            }
            listed => listed?,
        };
        // A name in a manifest is data, and must stay within the folder.
        let is_plain =
            |name: &String| std::path::Path::new(name).file_name() == Some(name.as_ref());
        let listed = listed.map(|all| BTreeSet::from_iter(all.into_keys().filter(is_plain)));
        let is_listed = |name: &String| listed.as_ref().is_some_and(|all| all.contains(name));
        let is_shard = |name: &&String| {
            let has_suffix = format_in(name).is_some() || table_named(name).is_some();
            let is_of_kind = manifest_name(name) == manifest_name(kind);
            is_listed(name)
                || has_suffix
                    && is_of_kind
                    && !name.starts_with('.')
                    && !is_side_file(name.as_ref())
        };
        let mut present = BTreeSet::from_iter(beside.iter().flatten().filter(is_shard).cloned());
        // An HTTP server cannot list its files.
        for name in listed.iter().flatten().filter(|_| beside.is_none()) {
            present.extend(folder.join(name).exists(interrupt)?.then(|| name.clone()));
        }
        let mut add =
            |name: &String, cause: &str| faults.push(fault(folder.join(name).shown(), cause));
        match &listed {
            Some(listed) => {
                listed.difference(&present).for_each(|name| {
                    add(name, "the shard is missing, though the manifest lists it")
                });
                present.difference(listed).for_each(|name| {
                    add(name, "the shard is extra: the manifest does not list it")
                });
            }
            None => {
                for names in series(&present) {
                    let (before, after) =
                        (folder.join(names[0].0), folder.join(names[names.len() - 1].0));
                    gaps(&names).iter().for_each(|name| {
                        add(
                            name,
                            "the shard is missing, though the numbers of the others call for it",
                        )
                    });
                    if part_of(&before, interrupt)?.is_some_and(|[start, ..]| start > 0) {
                        add(
                            names[0].0,
                            "the shards before this one are missing; run its transform again",
                        );
                    }
                    if part_of(&after, interrupt)?.is_some_and(|[_, end, count]| end < count) {
                        add(
                            names[names.len() - 1].0,
                            "the shards after this one are missing; run its transform again",
                        );
                    }
                }
            }
        }
        shards.extend(present.iter().map(|name| folder.join(name)));
    }
    Ok((shards, faults))
}

fn part_of(shard: &Location, interrupt: &Interrupt) -> Result<Option<[u64; 3]>> {
    Ok(Origin::read(shard, interrupt)?.and_then(|origin| origin.part))
}

/// A name, with where its number lies in it and that number.
type Numbered<'a> = (&'a String, std::ops::Range<usize>, u64);

/// The names that differ only in one number, in the order of that.
fn series(names: &BTreeSet<String>) -> Vec<Vec<Numbered<'_>>> {
    let mut all = BTreeMap::<_, Vec<Numbered>>::new();
    for name in names {
        let stem =
            &name[..name.rfind("-of-").or(format_in(name).map(|own| own.0)).unwrap_or(name.len())];
        let Some(end) = stem.rfind(|c: char| c.is_ascii_digit()).map(|last| last + 1) else {
            continue;
        };
        let start = stem[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let Ok(number) = name[start..end].parse() else { continue };
        all.entry((&name[..start], &name[end..])).or_default().push((name, start..end, number));
    }
    all.values_mut().for_each(|names| names.sort_by_key(|own| own.2));
    all.into_values().collect()
}

/// None if the numbers are too sparse to count shards, as dates are.
fn gaps(names: &[Numbered]) -> Vec<String> {
    let ((name, digits, first), last) = (&names[0], names[names.len() - 1].2);
    let total = name[digits.end..]
        .strip_prefix("-of-")
        .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    // Some tools count from 1.
    let all = match total {
        Some(total) if last < total => 0..total,
        Some(total) => 1..last.max(total).saturating_add(1),
        None => *first..last,
    };
    if all.end - all.start > if total.is_some() { 1 << 20 } else { 2 * names.len() as u64 } {
        return Vec::new();
    }
    let is_absent = |number: &u64| names.binary_search_by_key(number, |own| own.2).is_err();
    let named = |number| {
        format!(
            "{}{number:0width$}{}",
            &name[..digits.start],
            &name[digits.end..],
            width = digits.len()
        )
    };
    all.filter(is_absent).map(named).collect()
}
