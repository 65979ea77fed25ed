//! The folders and files that a listing looks at, on a disk or in a bucket.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use crate::storage::paths::{portable, unreadable};
use crate::storage::remote::RemoteTree;
use crate::storage::tree::{self, Entry, is_hidden};
use crate::{Error, Interrupt, Result};

/// What is hidden is left out of every answer.
#[derive(Clone, Copy)]
pub enum Tree<'a> {
    Local,
    Remote(&'a RemoteTree, &'a Interrupt),
}

impl Tree<'_> {
    /// A folder that may not be read has none.
    pub fn subfolders(self, folder: &Path) -> Result<BTreeSet<OsString>> {
        if let Tree::Remote(tree, interrupt) = self {
            return Ok(tree.entries(folder, interrupt)?.0.into_iter().map(Into::into).collect());
        }
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let is_folder = |entry: &std::fs::DirEntry| {
            entry
                .file_type()
                .is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
        };
        let names = entries.filter(is_folder).map(|entry| entry.file_name());
        Ok(names.filter(|name| !is_hidden(name)).collect())
    }

    /// A bucket's folders are all taken to hold something, since each would cost a request.
    pub fn filled_subfolders(self, folder: &Path) -> Result<BTreeSet<OsString>> {
        let is_filled = |name: &OsString| {
            let mut entries = folder.join(name).read_dir().into_iter().flatten().flatten();
            entries.any(|entry| !is_hidden(&entry.file_name()))
        };
        let mut names = self.subfolders(folder)?;
        names.retain(|name| matches!(self, Tree::Remote(..)) || is_filled(name));
        Ok(names)
    }

    /// Has a bucket list everything under `folder` at once, and not folder by folder.
    pub fn prefetch(self, folder: &Path) -> Result<()> {
        match self {
            Tree::Local => Ok(()),
            Tree::Remote(tree, interrupt) => tree.prefetch(folder, interrupt),
        }
    }

    /// The folders, and the files, directly in `folder`, by name.
    pub fn children(
        self,
        folder: &Path,
        interrupt: &Interrupt,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let Tree::Remote(tree, _) = self else {
            return Ok(sorted(walk(folder, 1, interrupt)?)
                .into_iter()
                .partition(|own| own.is_dir()));
        };
        let (folders, files) = tree.entries(folder, interrupt)?;
        let path = |name: String| folder.join(name);
        Ok((folders.into_iter().map(path).collect(), files.into_iter().map(path).collect()))
    }

    /// The files at any depth, by folder and then by name.
    pub fn files(self, folder: &Path, interrupt: &Interrupt) -> Result<Vec<PathBuf>> {
        Ok(sorted(match self {
            Tree::Local => walk(folder, usize::MAX, interrupt)?,
            Tree::Remote(tree, _) => tree.files(folder, interrupt)?,
        }))
    }
}

/// Beyond depth 1, only files.
fn walk(folder: &Path, depth: usize, interrupt: &Interrupt) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    tree::walk(folder, depth, interrupt, |path, entry| {
        match entry {
            Entry::File => paths.push(path),
            Entry::Folder if depth == 1 => paths.push(path),
            Entry::Folder | Entry::Special => {}
            Entry::LinkToNothing => return Err(unreadable(&path, &NotFound.into())),
            Entry::Loop => {
                let cause = "it links to a folder that holds it".into();
                return Err(Error::Read { url: path.to_string_lossy().into(), cause, errno: None });
            }
        }
        Ok(())
    })?;
    Ok(paths)
}

fn sorted(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let place = |path: &PathBuf| {
        (
            path.parent().map(|folder| portable(folder).into_owned()),
            path.file_name().map(OsStr::to_owned),
        )
    };
    paths.sort_by_cached_key(place);
    paths
}
