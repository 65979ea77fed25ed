//! Numbers a folder's classes alike in every split of a `train/`, `val/`, `test/` layout.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Listing;
use crate::io::tree::is_hidden;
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
    let splits = folders.iter().filter(|name| is_split(name) || *name == split);
    let classes: BTreeSet<_> = splits.flat_map(|name| subfolders(&root.join(name))).collect();
    Ok((root.join(split), classes.into_iter().collect()))
}

/// Fails if the folders that would be classes are splits, which have the classes within them.
pub fn check_not_splits(root: &Path) -> Result<()> {
    let folders = subfolders(root);
    let splits: Vec<_> = folders.iter().filter(|name| is_split(name)).collect();
    // One class among many may be trains.
    if (splits.len() > 1 || splits.len() == folders.len())
        && splits.iter().any(|name| !subfolders(&root.join(name)).is_empty())
    {
        return Err(Error::invalid(format!(
            "the folders {splits:?} in {root:?} are splits, not classes; choose one with split=, or \
             if they are classes, list them all in classes="
        )));
    }
    Ok(())
}

impl Listing {
    /// For a held-out split: the classes of the training split beside it, and then any others.
    pub fn classes_of_sibling(&self) -> Option<Vec<OsString>> {
        let parent = self
            .root
            .parent()
            .filter(|_| self.root.file_name().is_some_and(|name| is_among(&HELD_OUT, name)))?;
        let folders = subfolders(parent);
        let trained =
            subfolders(&parent.join(folders.iter().find(|name| is_among(&TRAINING, name))?));
        self.classes.iter().find(|class| trained.contains(*class))?;
        let held_out = folders.iter().filter(|name| is_among(&HELD_OUT, name));
        let others = held_out.map(|name| subfolders(&parent.join(name)));
        let others = others.filter(|classes| !classes.is_disjoint(&trained)).flatten();
        let others: BTreeSet<_> = others.chain(self.classes.iter().cloned()).collect();
        Some(trained.iter().chain(others.difference(&trained)).cloned().collect())
    }

    /// Gives each class its place in `classes` for a number.
    pub fn renumber(&mut self, classes: Vec<OsString>) -> Result<()> {
        let places: HashMap<_, _> = classes.iter().zip(0..).collect();
        if places.len() < classes.len() {
            return Err(Error::invalid("classes= has a name twice"));
        }
        let used: BTreeSet<_> = self.labels.iter().collect();
        let number = |(class, label): (&OsString, i64)| match places.get(class) {
            Some(&place) => Ok(place),
            None if !used.contains(&label) => Ok(-1),
            None => Err(Error::invalid(format!(
                "{:?} has the class {class:?}, which classes= lacks",
                self.root
            ))),
        };
        self.numbers = self.classes.iter().zip(0..).map(number).collect::<Result<_>>()?;
        self.classes = classes;
        Ok(())
    }
}
