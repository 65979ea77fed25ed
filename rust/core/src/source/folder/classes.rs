//! Numbers a folder's classes alike in every split of a `train/`, `val/`, `test/` layout.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::tree::Tree;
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

/// For a local folder; see [`Splits::of_sibling`].
pub fn of_sibling(folder: &Path, own: &[OsString], by_glob: bool) -> Result<Option<Vec<OsString>>> {
    Splits(Tree::Local).of_sibling(folder, own, by_glob)
}

/// For a local folder; see [`Splits::check_not_splits`].
pub fn check_not_splits(root: &Path, way_out: &str) -> Result<()> {
    Splits(Tree::Local).check_not_splits(root, way_out)
}

type Names = BTreeSet<OsString>;

pub(super) struct Splits<'a>(pub Tree<'a>);

impl Splits<'_> {
    /// The folder of one split, and the classes of all splits.
    pub fn of_split(&self, root: &Path, split: &OsStr) -> Result<(PathBuf, Vec<OsString>)> {
        let mut folders = self.0.subfolders(root)?;
        let mut own = self.0.subfolders(&root.join(split))?;
        // A bucket may let one split be listed, and not the folder that holds it.
        if folders.is_empty() && !own.is_empty() && matches!(self.0, Tree::Remote(..)) {
            folders.insert(split.into());
        }
        if !folders.contains(split) {
            return Err(Error::NotFound(format!(
                "{root:?} has no split {split:?}; its folders are {folders:?}"
            )));
        }
        let is_training = |name: &&OsString| around(&TRAINING, name).is_some();
        let first = (folders.iter().find(|name| is_pair(name, split)))
            .or_else(|| folders.get(split).filter(is_training))
            .or_else(|| folders.iter().find(|name| is_among(&TRAINING, name)));
        let classes = match first {
            Some(first) => self.after_training(root, &folders, first, own, false)?,
            None => {
                for other in folders.iter().filter(|name| is_split(name)) {
                    own.extend(self.0.subfolders(&root.join(other))?);
                }
                own.into_iter().collect()
            }
        };
        Ok((root.join(split), classes))
    }

    /// A glob does not see empty folders, so `by_glob` they are no classes.
    fn classes_in(&self, split: &Path, by_glob: bool) -> Result<Names> {
        if by_glob { self.0.filled_subfolders(split) } else { self.0.subfolders(split) }
    }

    /// Those of the training split, whose numbers the others take.
    fn trained(&self, split: &Path, by_glob: bool) -> Result<Names> {
        if let (Tree::Local, Err(error)) = (self.0, split.read_dir())
            && error.kind() == std::io::ErrorKind::PermissionDenied
        {
            let cause =
                "it may not be listed, so the numbers of its classes are unknown; pass classes=";
            return Err(Error::cannot_read(&split.to_string_lossy().into(), cause));
        }
        self.classes_in(split, by_glob)
    }

    /// The classes of the split `training`, and then those that only other splits have, or `own`.
    fn after_training(
        &self,
        root: &Path,
        folders: &Names,
        training: &OsStr,
        mut own: Names,
        by_glob: bool,
    ) -> Result<Vec<OsString>> {
        let trained = self.trained(&root.join(training), by_glob)?;
        for held_out in folders.iter().filter(|name| is_pair(training, name)) {
            let classes = self.classes_in(&root.join(held_out), by_glob)?;
            // A test split may have one folder, for all its files without labels.
            if !classes.is_disjoint(&trained) {
                own.extend(classes);
            }
        }
        Ok(trained.iter().chain(own.difference(&trained)).cloned().collect())
    }

    /// If `folder` is a held-out split: the classes of the training split beside it, and then any
    /// others.
    pub fn of_sibling(
        &self,
        folder: &Path,
        own: &[OsString],
        by_glob: bool,
    ) -> Result<Option<Vec<OsString>>> {
        let folder = match self.0 {
            Tree::Local => std::path::absolute(folder).unwrap_or_default(),
            Tree::Remote(..) => folder.into(),
        };
        let name = folder.file_name().filter(|name| around(&HELD_OUT, name).is_some());
        let (Some(root), Some(name), [_, ..]) = (folder.parent(), name, own) else {
            return Ok(None);
        };
        let folders = self.0.subfolders(root)?;
        let Some(training) = folders.iter().find(|training| is_pair(training, name)) else {
            return Ok(None);
        };
        let trained = self.trained(&root.join(training), by_glob)?;
        if !own.iter().any(|class| trained.contains(class)) {
            return Ok(None);
        }
        self.after_training(root, &folders, training, own.iter().cloned().collect(), by_glob)
            .map(Some)
    }

    /// Fails if the folders that would be classes are splits, which have the classes within them.
    pub fn check_not_splits(&self, root: &Path, way_out: &str) -> Result<()> {
        let folders = self.0.subfolders(root)?;
        let is_paired =
            |name| folders.iter().any(|other| is_pair(name, other) || is_pair(other, name));
        let may_be_split = |name| around(&TRAINING, name).or(around(&HELD_OUT, name)).is_some();
        let splits: Vec<_> = folders
            .iter()
            .filter(|name| is_split(name) || may_be_split(name) && is_paired(name))
            .collect();
        // One class among many may be trains.
        if splits.len() <= 1 && splits.len() < folders.len() {
            return Ok(());
        }
        for split in &splits {
            if !self.0.subfolders(&root.join(split))?.is_empty() {
                return Err(Error::invalid(format!(
                    "the folders {splits:?} in {root:?} are splits, not classes; {way_out}"
                )));
            }
        }
        Ok(())
    }
}
