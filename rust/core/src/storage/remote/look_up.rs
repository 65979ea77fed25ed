//! Finds that shards exist, and their sizes, through as few requests as the store allows.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::Object;
use super::listing::Listing;
use super::runtime::{Task, wait};
use crate::error::{ENOENT, missing_list};
use crate::{Error, Interrupt, Result};

/// So many shards are asked for one by one, and so many folders are listed one by one.
pub(super) const FEW: usize = 4;
/// A listing may take a page for every so many shards, since other objects may fill most of it.
const SHARDS_FOR_A_PAGE: usize = 100;

type Objects<'a> = Vec<&'a Arc<Object>>;

/// Names every one that is missing.
pub fn look_up(objects: &[&Arc<Object>], interrupt: &Interrupt) -> Result<()> {
    let absent = list(objects, interrupt)?;
    if let Some(first) = absent.first()
        && let Err(Error::Read { cause, errno: Some(ENOENT), .. }) = pin(&[first], interrupt)
    {
        return Err(missing(&absent, cause));
    }
    // One shard of each bucket shows that they may be read, and come as they are listed. GCS lists
    // the stored size of an object that it will send decompressed.
    let mut buckets = HashSet::new();
    let is_asked = |object: &&Arc<Object>| {
        object.listed.get().is_none() || buckets.insert(Arc::as_ptr(&object.bucket))
    };
    let asked: Objects = objects.iter().copied().filter(is_asked).collect();
    pin(&asked, interrupt)?;
    match asked.iter().any(|object| object.listed.get().copied() != object.listed_size()) {
        true => pin(objects, interrupt),
        false => Ok(()),
    }
}

/// Lists the folders of those that nothing is known of. Gives the ones that a whole listing lacks.
fn list<'a>(objects: &[&'a Arc<Object>], interrupt: &Interrupt) -> Result<Objects<'a>> {
    let mut buckets = BTreeMap::<_, BTreeMap<_, Objects>>::new();
    for &object in objects {
        let address = &object.address;
        if address.can_be_listed() && object.listed.get().is_none() && !object.is_pinned() {
            let folder = address.key.rsplit_once('/').map(|(folder, _)| folder);
            buckets.entry(&address.root).or_default().entry(folder).or_default().push(object);
        }
    }
    let mut tasks = Vec::new();
    for folders in buckets.into_values() {
        let (mut groups, is_deep) =
            (Vec::from_iter(folders.values().cloned()), folders.len() > FEW);
        if groups.iter().map(Vec::len).sum::<usize>() <= FEW {
            continue;
        }
        if is_deep {
            groups = vec![groups.concat()];
        }
        for group in groups {
            let pages = 2 + group.len() / SHARDS_FOR_A_PAGE;
            tasks.push((
                Task::spawn(Listing::if_allowed(common_prefix(&group), is_deep, pages))?,
                group,
            ));
        }
    }
    let mut absent = Vec::new();
    for (task, group) in tasks {
        let listing = wait(task, interrupt)?;
        absent.extend(
            group.into_iter().filter(|one| !listing.inform(one) && listing.side_files.is_some()),
        );
    }
    Ok(absent)
}

fn common_prefix(objects: &[&Arc<Object>]) -> Arc<Object> {
    let first = &objects[0].address;
    let mut prefix = &first.key[..];
    for object in objects {
        let pairs = prefix.chars().zip(object.address.key.chars());
        prefix = &prefix[..pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()];
    }
    // A URL's name could be cut within an escape.
    if first.scheme.is_web() {
        prefix = prefix.trim_end_matches(|c| c != '/');
    }
    objects[0].at(first.with_key(prefix.into()))
}

/// Asks for all at once.
fn pin(objects: &[&Arc<Object>], interrupt: &Interrupt) -> Result<()> {
    let tasks = objects.iter().map(|object| object.begin_look_up()).collect::<Result<Vec<_>>>()?;
    let (mut absent, mut first_cause) = (Vec::new(), None);
    for (task, &object) in tasks.into_iter().zip(objects) {
        match wait(task, interrupt) {
            Err(Error::Read { cause, errno: Some(ENOENT), .. }) => {
                absent.push(object);
                first_cause.get_or_insert(cause);
            }
            done => done?,
        }
    }
    first_cause.map_or(Ok(()), |cause| Err(missing(&absent, cause)))
}

/// `cause` is that of the first.
fn missing(objects: &[&Arc<Object>], mut cause: String) -> Error {
    if objects.len() > 1 {
        let urls: Vec<_> = objects.iter().map(|object| object.url.to_string()).collect();
        cause = format!("{cause}; {}", missing_list(&urls));
    }
    Error::Read { url: objects[0].url.clone(), cause, errno: Some(ENOENT) }
}
