//! Walks a local folder through its links, and passes over what is hidden.

use std::ffi::OsStr;
use std::io::ErrorKind::PermissionDenied;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Error, Interrupt, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    File,
    Folder,
    /// Such as a FIFO or a device.
    Special,
    LinkToNothing,
    /// A link to a folder that holds it.
    Loop,
}

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

/// Visits all down to `depth`, in no particular order. What may not be looked at is an error.
pub fn walk(
    folder: &Path,
    depth: usize,
    interrupt: &Interrupt,
    mut visit: impl FnMut(PathBuf, Entry) -> Result<()>,
) -> Result<()> {
    let unreadable = |path: &Path, cause: &_| Error::read(&path.to_string_lossy().into(), cause);
    // The walk would take a file for an empty folder.
    folder.read_dir().map_err(|cause| unreadable(folder, &cause))?;
    let entries = WalkDir::new(folder).follow_links(true).min_depth(1).max_depth(depth);
    for entry in entries.into_iter().filter_entry(|entry| !is_hidden(entry.file_name())) {
        interrupt.check()?;
        let error = match entry {
            Ok(entry) => {
                let kind = match entry.file_type() {
                    kind if kind.is_file() => Entry::File,
                    kind if kind.is_dir() => Entry::Folder,
                    _ => Entry::Special,
                };
                visit(entry.into_path(), kind)?;
                continue;
            }
            Err(error) => error,
        };
        let path = error.path().unwrap_or(folder);
        match error.io_error() {
            _ if path != folder && path.file_name().is_some_and(is_hidden) => {}
            None => visit(path.into(), Entry::Loop)?,
            Some(cause) if cause.kind() != PermissionDenied && leads_nowhere(path) => {
                visit(path.into(), Entry::LinkToNothing)?
            }
            Some(cause) => return Err(unreadable(path, cause)),
        }
    }
    Ok(())
}

fn leads_nowhere(path: &Path) -> bool {
    path.is_symlink() && !path.exists()
}
