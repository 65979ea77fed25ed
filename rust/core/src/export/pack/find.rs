//! Finds the samples in a folder, and their classes. Every file is used, hidden, or reported.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::names::{self, File, Group};
use crate::error::Printable;
use crate::format::signature::IMAGE_SUFFIXES;
use crate::progress_bar::ProgressBar;
use crate::source::folder::classes;
use crate::storage::tree::{self, Entry};
use crate::{Error, Interrupt, Result};

/// What a subfolder is: a class, or only a part of its files' stems.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Class,
    Stem,
}

pub struct Found {
    pub(super) root: PathBuf,
    /// In the order of their keys.
    pub(super) samples: Vec<(Vec<u8>, Group)>,
    /// In the order of torchvision's ImageFolder.
    pub classes: Vec<OsString>,
    pub notices: Vec<String>,
}

impl Found {
    /// Without `by`, it goes by what is there.
    pub fn new(
        root: &Path,
        by: Option<By>,
        bar: Option<&ProgressBar>,
        interrupt: &Interrupt,
    ) -> Result<Found> {
        let (samples, classes, notices) = Default::default();
        let mut found = Found { root: root.into(), samples, classes, notices };
        let mut files = found.walk(bar, interrupt)?;
        let is_guessed = by.is_none();
        let by = by.unwrap_or_else(|| {
            let nested = files.iter().filter(|file| file.path.iter().count() > 1).count();
            let has_labels = files.iter().any(|file| file.field() == b"cls");
            if 2 * nested > files.len() && !has_labels { By::Class } else { By::Stem }
        });
        if is_guessed && by == By::Class {
            classes::check_not_splits(
                root,
                "pack each by itself, or if they are classes, pass --by class",
            )?;
        }
        let groups = match by {
            By::Class => {
                found.labelled(names::grouped(files, &IMAGE_SUFFIXES.map(str::as_bytes)))?
            }
            By::Stem => {
                found.classes.clear();
                names::shorten_stems(&mut files);
                names::grouped(files, &[])
            }
        };
        found.samples = names::keyed(groups).into_iter().collect();
        Ok(found)
    }

    /// Its classes among those of the other splits, if it is one of a `train/`, `val/` layout.
    pub fn classes_of_all_splits(&self) -> Result<Vec<OsString>> {
        let all = classes::of_sibling(&self.root, &self.classes, false)?;
        Ok(all.unwrap_or_else(|| self.classes.clone()))
    }

    fn walk(&mut self, bar: Option<&ProgressBar>, interrupt: &Interrupt) -> Result<Vec<File>> {
        let (mut entries, mut files) = (Vec::new(), Vec::new());
        tree::walk(&self.root, usize::MAX, interrupt, |path, entry| {
            bar.inspect(|bar| bar.advance((entry == Entry::File).into()));
            entries.push((path.strip_prefix(&self.root).unwrap_or(&path).to_owned(), entry));
            Ok(())
        })?;
        entries.sort_unstable();
        for (path, entry) in entries {
            if matches!(entry, Entry::Folder | Entry::Loop) && path.iter().count() == 1 {
                self.classes.push(path.clone().into());
            }
            match entry {
                Entry::File => match File::new(path) {
                    Ok(file) => files.push(file),
                    Err(path) => self.leave_out(&path, "it has no suffix that can name a field"),
                },
                Entry::Folder => {}
                Entry::Special => self.leave_out(&path, "it is not a regular file"),
                Entry::LinkToNothing => self.leave_out(&path, "it is a link to nothing"),
                Entry::Loop => self.leave_out(&path, "it links to a folder that holds it"),
            }
        }
        Ok(files)
    }

    fn labelled(&mut self, groups: Vec<Group>) -> Result<Vec<Group>> {
        let with_images =
            groups.iter().filter(|group| group.has_any(&IMAGE_SUFFIXES.map(str::as_bytes))).count();
        let wants_images = 2 * with_images >= groups.len();
        let (mut labelled, mut is_used) = (Vec::new(), vec![false; self.classes.len()]);
        for mut group in groups {
            if let Some((_, path)) = group.files.iter().find(|(field, _)| field == b"cls") {
                let path = self.shown(path);
                return Err(Error::invalid(format!("{path} is a label already; pass --by stem")));
            }
            let top = group.files[0].1.iter().next().unwrap_or_default();
            group.label = self.classes.binary_search_by(|class| (**class).cmp(top)).ok();
            let why = match group.label {
                Some(label)
                    if !wants_images || group.has_any(&IMAGE_SUFFIXES.map(str::as_bytes)) =>
                {
                    is_used[label] = true;
                    labelled.push(group);
                    continue;
                }
                Some(_) => "it belongs to no image (--by stem keeps it)",
                None => "it is in no class folder (--by stem keeps it)",
            };
            group.files.iter().for_each(|(_, path)| self.leave_out(path, why));
        }
        for (label, class) in self.classes.iter().enumerate().filter(|&(n, _)| !is_used[n]) {
            let class = Printable(class.as_encoded_bytes());
            self.notices.push(format!("class {label}, {class}, has no samples"));
        }
        Ok(labelled)
    }

    pub(super) fn leave_out(&mut self, path: &Path, why: &str) {
        self.notices.push(format!("left out {}: {why}", self.shown(path)));
    }

    pub(super) fn shown(&self, path: &Path) -> String {
        Printable(self.root.join(path).as_os_str().as_encoded_bytes()).to_string()
    }
}
