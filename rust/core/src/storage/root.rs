//! A folder, here or remote, and the files in it that text from the data names.
//!
//! Such text is never trusted: it is taken literally, and leads to nothing outside the folder.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode;

use super::Location;
use super::paths::{portable, unreadable};
use super::remote::{Client, Object};
use crate::{Error, Result};

/// No object store has longer keys, and a server would refuse the request.
const MAX_KEY_BYTES: usize = 1024;
const OUTSIDE: &str = "leads outside root=";

/// Why a path names no file, in words that follow the path.
pub type Refusal = Cow<'static, str>;

pub enum Root {
    Local(LocalRoot),
    Remote(Arc<Object>),
}

pub struct LocalRoot {
    path: PathBuf,
    /// With its links resolved.
    real: PathBuf,
    /// Where the links of a snapshot in a Hugging Face cache lead.
    blobs: Option<PathBuf>,
    follows_links: bool,
}

impl Root {
    /// With `follows_links`, the links in a local folder may lead anywhere.
    pub fn new(name: &Path, follows_links: bool, client: &Client) -> Result<Root> {
        let path = match Location::at(name, client)? {
            Location::Remote(object) => return Ok(Root::Remote(object)),
            Location::Local(path) => path,
        };
        let real = path.canonicalize().map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NotFound(format!("root={path:?}: no such folder")),
            _ => unreadable(&path, &error),
        })?;
        if !real.is_dir() {
            return Err(Error::invalid(format!("root={path:?} is not a folder")));
        }
        let is_repository = |folder: &Path| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            matches!(name.split_once("--"), Some(("datasets" | "models" | "spaces", _)))
        };
        let mut snapshots = real.ancestors().filter(|folder| folder.ends_with("snapshots"));
        let snapshots = snapshots.find(|folder| folder.parent().is_some_and(is_repository));
        let blobs = snapshots.map(|own| own.with_file_name("blobs"));
        Ok(Root::Local(LocalRoot { path, real, blobs, follows_links }))
    }

    pub fn shown(&self) -> Arc<str> {
        match self {
            Root::Local(root) => root.path.to_string_lossy().into(),
            Root::Remote(object) => object.url.clone(),
        }
    }

    /// The file that `text` names. A local one was a regular file just now.
    pub fn find(&self, text: &[u8]) -> Result<Result<Location, Refusal>> {
        // Tables that were made on Windows have backslashes, and must mean the same everywhere.
        let text = Vec::from_iter(text.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }));
        match self {
            Root::Local(root) => Ok(root.find(&text)?.map(Location::Local)),
            Root::Remote(folder) => Ok(find_object(folder, &text).map(Location::Remote)),
        }
    }
}

fn is_absolute(text: &[u8]) -> bool {
    let has_drive = matches!(text, [drive, b':', b'/', ..] if drive.is_ascii_alphabetic());
    text.starts_with(b"/") || has_drive || memchr::memmem::find(text, b"://").is_some()
}

/// What follows `folder` and a slash in `text`.
fn below<'a>(text: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    let end = folder.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1);
    text.strip_prefix(&folder[..end])?.strip_prefix(b"/")
}

fn parts(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."))
}

fn find_object(folder: &Object, text: &[u8]) -> Result<Arc<Object>, Refusal> {
    let text: Cow<[u8]> = match is_absolute(text) {
        false => text.into(),
        true => match below(text, folder.url.as_bytes()).ok_or(OUTSIDE)? {
            rest if folder.url.starts_with("http") => percent_decode(rest).into(),
            rest => rest.into(),
        },
    };
    let mut kept = Vec::new();
    for part in parts(&text) {
        match std::str::from_utf8(part).map_err(|_| "is not UTF-8, as a URL must be")? {
            ".." => _ = kept.pop().ok_or(OUTSIDE)?,
            part if part.contains(char::is_control) => return Err("has a control code".into()),
            // Some servers take a decoded backslash for a slash, or cut a part at its semicolon.
            part if part.contains('\\') || part.starts_with("..;") => return Err(OUTSIDE.into()),
            part => kept.push(part),
        }
    }
    match kept.join("/") {
        key if key.is_empty() => Err("is a folder".into()),
        key if folder.key_bytes() + 1 + key.len() > MAX_KEY_BYTES => Err("is too long".into()),
        key => Ok(folder.join(&key)),
    }
}

/// One part of a path, unless the system would take it for something else.
#[cfg(unix)]
fn file_name(part: &[u8]) -> Option<&OsStr> {
    (!part.contains(&0)).then(|| std::os::unix::ffi::OsStrExt::from_bytes(part))
}

#[cfg(windows)]
fn file_name(part: &[u8]) -> Option<&OsStr> {
    let part = std::str::from_utf8(part).ok()?;
    (!part.contains([':', '\0']) && !part.ends_with(['.', ' '])).then(|| part.as_ref())
}

fn is_link_loop(error: &io::Error) -> bool {
    #[cfg(unix)]
    let code = rustix::io::Errno::LOOP.raw_os_error();
    #[cfg(windows)]
    let code = 1921; // ERROR_CANT_RESOLVE_FILENAME
    error.raw_os_error() == Some(code)
}

impl LocalRoot {
    fn find(&self, text: &[u8]) -> Result<Result<PathBuf, Refusal>> {
        let text =
            text.strip_prefix(b"file://").filter(|rest| rest.starts_with(b"/")).unwrap_or(text);
        let within = |folder: &PathBuf| below(text, &portable(folder));
        let relative = match is_absolute(text) {
            true => within(&self.path).or_else(|| within(&self.real)),
            false => Some(text),
        };
        let Some(relative) = relative else { return Ok(Err(OUTSIDE.into())) };
        let mut path = self.path.clone();
        let error = match self.descend(&mut path, relative) {
            Ok(outcome) => return Ok(outcome.map(|()| path)),
            Err(error) => error,
        };
        match error.kind() {
            // A mount that has gone must not pass for so many missing files.
            ErrorKind::NotFound | ErrorKind::NotADirectory if !self.path.is_dir() => {
                Err(Error::cannot_read(&self.path.to_string_lossy().into(), "root= has vanished"))
            }
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(Err("is missing".into())),
            ErrorKind::InvalidFilename => Ok(Err("is too long, or no file's name".into())),
            _ if is_link_loop(&error) => Ok(Err("is a loop of links".into())),
            _ => Err(unreadable(&path, &error)),
        }
    }

    /// Adds each part of `relative` to `path`, and looks at it without opening it.
    fn descend(&self, path: &mut PathBuf, relative: &[u8]) -> io::Result<Result<(), Refusal>> {
        // For each part so far: what it leads to, and whether by a link.
        let mut found = Vec::new();
        for part in parts(relative) {
            if part == b".." {
                match found.pop() {
                    None => return Ok(Err(OUTSIDE.into())),
                    Some((_, true)) => return Ok(Err("has .. after a link".into())),
                    Some(_) => _ = path.pop(),
                }
                continue;
            }
            let Some(name) = file_name(part) else { return Ok(Err("is no file's name".into())) };
            path.push(name);
            let own = path.symlink_metadata()?.file_type();
            let kind = match own.is_symlink().then(|| path.metadata()) {
                None => own,
                Some(Err(error))
                    if error.kind() == ErrorKind::PermissionDenied && !self.follows_links =>
                {
                    return Ok(Err("is a link to a place that may not be read".into()));
                }
                Some(target) => target?.file_type(),
            };
            if own.is_symlink() && !self.may_follow(path, kind.is_file())? {
                let cause =
                    format!("{OUTSIDE} by a link; if you trust those, pass follow_links=True");
                return Ok(Err(cause.into()));
            }
            found.push((kind, own.is_symlink()));
        }
        Ok(match found.last() {
            Some((kind, _)) if kind.is_file() => Ok(()),
            Some((kind, _)) if !kind.is_dir() => Err("is not a regular file".into()),
            _ => Err("is a folder".into()),
        })
    }

    /// Links can come with downloaded data just as its paths do, so they too must stay inside.
    fn may_follow(&self, link: &Path, is_to_file: bool) -> io::Result<bool> {
        if self.follows_links {
            return Ok(true);
        }
        let target = link.canonicalize()?;
        let is_blob = self.blobs.as_ref().is_some_and(|own| is_to_file && target.starts_with(own));
        Ok(is_blob || target.starts_with(&self.real))
    }
}
