//! Walks a local folder through its links, and skips what is hidden.
//!
//! `walkdir` follows a link before it can be told that the link is hidden, and then loses its path.

use std::ffi::OsStr;
use std::fs::DirEntry;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::paths::unreadable;
use crate::{Interrupt, Result};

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
    // Each folder comes with the number of those that hold it.
    let (mut waiting, mut above) = (vec![(folder.to_owned(), 0)], Vec::new());
    while let Some((folder, level)) = waiting.pop() {
        let failed = |cause| unreadable(&folder, &cause);
        let entries = folder.read_dir().map_err(failed)?;
        above.truncate(level);
        above.push(Handle::from_path(&folder).map_err(failed)?);
        for entry in entries {
            interrupt.check()?;
            let entry = entry.map_err(failed)?;
            if is_hidden(&entry.file_name()) {
                continue;
            }
            let path = entry.path();
            let kind = look_at(&entry, &above).map_err(|cause| unreadable(&path, &cause))?;
            if kind == Entry::Folder && above.len() < depth {
                waiting.push((path.clone(), above.len()));
            }
            visit(path, kind)?;
        }
    }
    Ok(())
}

/// `above` has the folders that hold the entry.
fn look_at(entry: &DirEntry, above: &[Handle]) -> std::io::Result<Entry> {
    let mut kind = entry.file_type()?;
    if kind.is_symlink() {
        kind = match entry.path().metadata() {
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => {
                return Ok(Entry::LinkToNothing);
            }
            target => target?.file_type(),
        };
        if kind.is_dir() && above.contains(&Handle::from_path(entry.path())?) {
            return Ok(Entry::Loop);
        }
    }
    Ok(match kind {
        _ if kind.is_file() => Entry::File,
        _ if kind.is_dir() => Entry::Folder,
        _ => Entry::Special,
    })
}
