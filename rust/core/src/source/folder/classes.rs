//! Numbers a folder's classes alike in every split of a `train/`, `val/`, `test/` layout.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::storage::tree::is_hidden;
use crate::{Error, Result};

const TRAINING: [&str; 2] = ["train", "training"];
const HELD_OUT: [&str; 8] =
    ["val", "valid", "validation", "dev", "eval", "evaluation", "test", "testing"];

fn is_among(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn is_split(name: &OsStr) -> bool {
    is_among(&TRAINING, name) || is_among(&HELD_OUT, name)
}

/// The text around one of `words` in a name such as `seg_train` or `val2017`.
fn around(words: &[&str], name: &OsStr) -> Option<(String, String)> {
    let name = name.to_str()?.to_ascii_lowercase();
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let found = words.iter().filter_map(|word| name.split_once(word));
    found
        .map(|(before, after)| (before.to_owned(), after.to_owned()))
        .find(|(before, after)| !before.ends_with(is_letter) && !after.starts_with(is_letter))
}

/// Whether `held_out` is to `training` as `val` is to `train`.
fn is_pair(training: &OsStr, held_out: &OsStr) -> bool {
    around(&TRAINING, training).is_some_and(|rest| Some(rest) == around(&HELD_OUT, held_out))
}

/// The names of its visible subfolders.
fn subfolders(folder: &Path) -> BTreeSet<OsString> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_folder = |entry: &std::fs::DirEntry| {
        entry
            .file_type()
            .is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
    };
    entries
        .filter(is_folder)
        .map(|entry| entry.file_name())
        .filter(|name| !is_hidden(name))
        .collect()
}

/// The folder of one split, and the classes of all splits.
pub fn of_split(root: &Path, split: &OsStr) -> Result<(PathBuf, Vec<OsString>)> {
    let folders = subfolders(root);
    if !folders.contains(split) {
        return Err(Error::NotFound(format!(
            "{root:?} has no split {split:?}; its folders are {folders:?}"
        )));
    }
    let is_training = |name: &&OsString| around(&TRAINING, name).is_some();
    let first = (folders.iter().find(|name| is_pair(name, split)))
        .or_else(|| folders.get(split).filter(is_training))
        .or_else(|| folders.iter().find(|name| is_among(&TRAINING, name)));
    let own = subfolders(&root.join(split));
    let classes = match first {
        Some(first) => after_training(root, &folders, first, own, subfolders),
        None => {
            let others = folders.iter().filter(|name| is_split(name));
            let others = others.flat_map(|name| subfolders(&root.join(name)));
            others.chain(own).collect::<BTreeSet<_>>().into_iter().collect()
        }
    };
    Ok((root.join(split), classes))
}

/// The classes of the split `training`, and then those that only other splits have, or `own`.
fn after_training(
    root: &Path,
    folders: &BTreeSet<OsString>,
    training: &OsStr,
    own: BTreeSet<OsString>,
    classes_in: fn(&Path) -> BTreeSet<OsString>,
) -> Vec<OsString> {
    let trained = classes_in(&root.join(training));
    let held_out = folders.iter().filter(|name| is_pair(training, name));
    let others = held_out.map(|name| classes_in(&root.join(name)));
    // A test split may have one folder, for all its files without labels.
    let others = others.filter(|classes| !classes.is_disjoint(&trained)).flatten();
    let others: BTreeSet<_> = others.chain(own).collect();
    trained.iter().chain(others.difference(&trained)).cloned().collect()
}

/// If `folder` is a held-out split: the classes of the training split beside it, and then any
/// others. A glob does not see empty folders, so `by_glob` they are no classes.
pub fn of_sibling(folder: &Path, own: &[OsString], by_glob: bool) -> Option<Vec<OsString>> {
    let folder = std::path::absolute(folder).ok()?;
    let (root, name) = (folder.parent()?, folder.file_name()?);
    around(&HELD_OUT, name)?;
    let folders = subfolders(root);
    let training = folders.iter().find(|training| is_pair(training, name))?;
    let classes_in = if by_glob { filled_subfolders } else { subfolders };
    let trained = classes_in(&root.join(training));
    own.iter().find(|class| trained.contains(*class))?;
    Some(after_training(root, &folders, training, own.iter().cloned().collect(), classes_in))
}

fn filled_subfolders(folder: &Path) -> BTreeSet<OsString> {
    let is_filled = |name: &OsString| {
        let mut entries = folder.join(name).read_dir().into_iter().flatten().flatten();
        entries.any(|entry| !is_hidden(&entry.file_name()))
    };
    subfolders(folder).into_iter().filter(is_filled).collect()
}

/// Fails if the folders that would be classes are splits, which have the classes within them.
pub fn check_not_splits(root: &Path, way_out: &str) -> Result<()> {
    let folders = subfolders(root);
    let is_paired = |name| folders.iter().any(|other| is_pair(name, other) || is_pair(other, name));
    let may_be_split = |name| around(&TRAINING, name).or(around(&HELD_OUT, name)).is_some();
    let splits: Vec<_> = folders
        .iter()
        .filter(|name| is_split(name) || may_be_split(name) && is_paired(name))
        .collect();
    // One class among many may be trains.
    if (splits.len() > 1 || splits.len() == folders.len())
        && splits.iter().any(|name| !subfolders(&root.join(name)).is_empty())
    {
        return Err(Error::invalid(format!(
            "the folders {splits:?} in {root:?} are splits, not classes; {way_out}"
        )));
    }
    Ok(())
}
