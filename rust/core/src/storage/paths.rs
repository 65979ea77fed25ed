//! Local paths: from the caller's text, through globs, to an order that is alike on every system.

use std::borrow::Cow;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::own_files::is_marker;
use crate::{Error, Result};

/// Takes `file:` off `text`, and gives `~` its meaning.
pub fn local(text: &str) -> PathBuf {
    let given = text;
    let of_host = text.strip_prefix("file://localhost").filter(|rest| rest.starts_with('/'));
    // As in webdataset, `file:` needs no slashes, unless a file has such a name.
    let bare = || text.strip_prefix("file:").filter(|_| !Path::new(text).exists());
    let text = match of_host.or(text.strip_prefix("file://")).or_else(bare) {
        Some(rest) if cfg!(windows) && rest.get(2..3) == Some(":") => rest.trim_start_matches('/'),
        rest => rest.unwrap_or(text),
    };
    // As `Path.as_uri` writes a name. One that is there as it stands comes first.
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    if text.len() < given.len() && !Path::new(text).exists() && Path::new(&*decoded).exists() {
        return (*decoded).into();
    }
    let below_home =
        text.strip_prefix('~').and_then(|rest| rest.strip_prefix(std::path::is_separator));
    below_home
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or_else(|| text.into())
}

/// Its bytes, with slashes between its parts.
pub fn portable(path: &Path) -> Cow<'_, [u8]> {
    let bytes = path.as_os_str().as_encoded_bytes();
    match cfg!(windows) {
        true => bytes.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect(),
        false => bytes.into(),
    }
}

/// The last part of a path or URL, which is the same wherever the file lies.
pub fn file_name(url: &str) -> Cow<'_, [u8]> {
    let name = url.rsplit(std::path::is_separator).next().unwrap_or(url);
    match url.starts_with("http") && url.contains("://") {
        true => percent_encoding::percent_decode_str(name).into(),
        false => name.as_bytes().into(),
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The last part of a glob.
pub fn name_pattern(glob: &str) -> Option<Arc<Pattern>> {
    Pattern::new(glob.rsplit(std::path::is_separator).next()?).ok().map(Arc::new)
}

/// The files that match, sorted bytewise, and the markers that it has come across.
/// The glob crate's own walk panics at a name that is not UTF-8.
pub fn glob(pattern: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut paths, mut markers) = (vec![PathBuf::new()], Vec::new());
    for part in pattern.components().filter(|part| *part != Component::CurDir) {
        let text = part.as_os_str().to_string_lossy();
        if !matches!(part, Component::Normal(_)) || !has_wildcard(&text) {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let wanted = Pattern::new(&text).map_err(|error| {
            let shown = super::redact::name(&pattern.to_string_lossy());
            Error::NotFound(format!("{shown}: no such file ({})", error.msg))
        })?;
        let found = paths.iter().map(|folder| matches_in(folder, &wanted, &mut markers));
        paths = found.collect::<Result<Vec<_>>>()?.concat();
    }
    let mut files = Vec::new();
    for path in paths {
        // A link to nothing stays, so that it is reported as missing.
        if looked_up(&path)?.map_or(path.is_symlink(), |found| !found.is_dir()) {
            files.push(path);
        }
    }
    files.sort_by(|a, b| portable(a).cmp(&portable(b)));
    files.dedup();
    Ok((files, markers))
}

/// `None` if there is no such thing. What may not be looked at could be a shard, and is an error.
fn looked_up(path: &Path) -> Result<Option<Metadata>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(unreadable(path, &error)),
        found => Ok(found.ok()),
    }
}

pub(crate) fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::read(&path.to_string_lossy().into(), error)
}

/// `**` is `folder` and all folders below it. A hidden name matches only a pattern with its dot.
fn matches_in(folder: &Path, wanted: &Pattern, markers: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let (root, is_deep) = (Path::new(".").join(folder), wanted.as_str() == "**");
    if !looked_up(&root)?.is_some_and(|found| found.is_dir()) {
        return Ok(Vec::new());
    }
    let walk = WalkDir::new(&root).min_depth(1).follow_links(is_deep);
    let walk = walk.max_depth(if is_deep { usize::MAX } else { 1 }).into_iter();
    let mut found = Vec::from_iter(is_deep.then(|| folder.to_owned()));
    for entry in walk.filter_entry(|entry| {
        if !is_deep && is_marker(entry.file_name()) {
            markers.push(folder.join(entry.file_name()));
            return false;
        }
        (!is_deep || entry.file_type().is_dir())
            && wanted.matches_with(&entry.file_name().to_string_lossy(), options)
    }) {
        match entry {
            Ok(entry) => {
                found.extend(entry.path().strip_prefix(&root).map(|rest| folder.join(rest)))
            }
            // A link to nothing, or to a folder that is being walked, hides no file.
            Err(error) => {
                let path = error.path().unwrap_or(&root);
                let hides = |cause: &&std::io::Error| {
                    path.is_dir() || cause.kind() == ErrorKind::PermissionDenied
                };
                if let Some(cause) = error.io_error().filter(hides) {
                    return Err(unreadable(path, cause));
                }
            }
        }
    }
    Ok(found)
}
