//! What a source names, and how it is opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::own_files::{FOREIGN_INDEX_SUFFIXES, INDEX_SUFFIX, MANIFEST_NAME};
use super::stream::{self, CallerStream, Interrupt};
use super::{Input, LocalFile, braces, mapping, redact};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IoMode {
    Auto,
    Mmap,
    Read,
}

#[derive(Clone)]
pub enum Location {
    /// A regular file, by its absolute path.
    File(PathBuf),
    /// A FIFO or device.
    Special(PathBuf),
    /// Holds the id of the process that may read it, until it is opened.
    Stdin(Arc<AtomicU32>),
    Command(String),
    Caller(Arc<dyn CallerStream>),
}

/// One shard.
#[derive(Clone)]
pub struct Source {
    /// The name to show, free of credentials.
    pub url: Arc<str>,
    pub location: Location,
}

impl Source {
    /// The local file at `path`, taken literally.
    pub fn local(path: &Path) -> Result<Source> {
        let url: Arc<str> = path.to_string_lossy().into();
        let metadata = path.metadata().map_err(|error| Error::read(&url, &error))?;
        if metadata.is_dir() {
            return Err(Error::invalid(format!(
                "{url} is a folder; name the shards in it, as in {:?}",
                path.join("*.tar")
            )));
        }
        let path = std::path::absolute(path).map_err(|error| Error::read(&url, &error))?;
        let location = if metadata.is_file() { Location::File } else { Location::Special }(path);
        Ok(Source { url, location })
    }

    /// `name` without credentials, if it is a URL.
    pub fn shown(name: &str) -> String {
        if name.contains("://") { redact::url(name) } else { name.into() }
    }

    /// The path, if this is a regular local file.
    pub fn path(&self) -> Option<&Path> {
        match &self.location {
            Location::File(path) => Some(path),
            _ => None,
        }
    }

    /// The bytes as they are stored.
    pub fn open(&self, mode: IoMode, interrupt: &Interrupt) -> Result<Input> {
        let url = &self.url;
        let stream = match &self.location {
            Location::File(path) => {
                let file = LocalFile::open(path, url)?;
                let input = match mapping::map(&file, mode)? {
                    Some(bytes) => Input::from_map(Arc::new(file), bytes),
                    None => Input::from_file(Arc::new(file)),
                };
                return Ok(input.interruptible(interrupt));
            }
            Location::Special(path) => stream::special(path, url, interrupt)?,
            Location::Stdin(owner) if owner.swap(0, Ordering::Relaxed) != std::process::id() => {
                return Err(Error::Read {
                    url: url.clone(),
                    cause: "standard input can be read only once, and not in a forked process; use a file or a pipe: command"
                        .into(),
                    errno: None,
                });
            }
            Location::Stdin(_) => stream::stdin(url, interrupt)?,
            Location::Command(command) => stream::command(command, url, interrupt)?,
            Location::Caller(caller) => stream::caller(caller),
        };
        Ok(Input::from_stream(url.clone(), stream).interruptible(interrupt))
    }
}

/// The shards that a string names, after braces, `::` and globs.
///
/// Only text that the caller wrote may come here, since `pipe:` starts a command.
pub fn expand(text: &str) -> Result<Vec<Source>> {
    if text != "-" && !text.starts_with("pipe:") && Path::new(text).exists() {
        return Ok(vec![Source::local(Path::new(text))?]);
    }
    let (mut sources, mut missing) = (Vec::new(), Vec::new());
    for part in split_alternatives(text) {
        for name in braces::expand(part)? {
            match resolve(&name) {
                Err(Error::NotFound(message)) => missing.push(message),
                found => sources.extend(found?),
            }
        }
    }
    const SHOWN: usize = 1000;
    match missing.len() {
        0 => Ok(sources),
        1 => Err(Error::NotFound(missing.remove(0))),
        count => {
            let more = if count > SHOWN { "; ..." } else { "" };
            let list = missing[..count.min(SHOWN)].join("; ");
            Err(Error::NotFound(format!("{count} shards are missing: {list}{more}")))
        }
    }
}

/// Splits at `::`, except inside brackets, where it belongs to an IPv6 address.
fn split_alternatives(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices("::") {
        let before = &text[start..at];
        if before.rfind('[') <= before.rfind(']') {
            parts.push(before);
            start = at + 2;
        }
    }
    parts.push(&text[start..]);
    parts
}

fn resolve(name: &str) -> Result<Vec<Source>> {
    if name == "-" {
        return Ok(vec![Source {
            url: "-".into(),
            location: Location::Stdin(Arc::new(std::process::id().into())),
        }]);
    }
    if let Some(command) = name.strip_prefix("pipe:") {
        let url = format!("pipe:{}", redact::command(command)).into();
        return Ok(vec![Source { url, location: Location::Command(command.to_owned()) }]);
    }
    let name = name.strip_prefix("file://").unwrap_or(name);
    if name.contains("://") {
        let url = redact::url(name);
        return Err(Error::invalid(format!("{url}: cannot open this kind of URL; use pipe:")));
    }
    let home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = home.unwrap_or_else(|| name.into());
    if !name.contains(['*', '?', '[']) || path.exists() {
        return Ok(vec![Source::local(&path)?]);
    }
    glob(&path.to_string_lossy())
}

fn glob(pattern: &str) -> Result<Vec<Source>> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(pattern, options)
        .map_err(|error| Error::NotFound(format!("{pattern}: no such file ({})", error.msg)))?;
    let mut paths = matches
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| Error::read(&error.path().to_string_lossy().into(), error.error()))?;
    paths.retain(|path| !path.is_dir());
    drop_indexes(&mut paths);
    if paths.is_empty() {
        return Err(Error::NotFound(format!("{pattern}: no file matches")));
    }
    paths.sort_by(|a, b| a.as_os_str().as_encoded_bytes().cmp(b.as_os_str().as_encoded_bytes()));
    paths.iter().map(|path| Source::local(path)).collect()
}

/// Index files lie beside their shards, where a pattern such as `train-*` would take them for more.
fn drop_indexes(paths: &mut Vec<PathBuf>) {
    let has_suffix = |path: &Path, suffixes: &[&str]| {
        suffixes.iter().any(|&suffix| path.extension() == Some(suffix.as_ref()))
    };
    paths.retain(|path| !has_suffix(path, &[INDEX_SUFFIX]) && !path.ends_with(MANIFEST_NAME));
    let is_foreign = |path: &Path| has_suffix(path, &FOREIGN_INDEX_SUFFIXES);
    if paths.iter().any(|path| is_foreign(path)) {
        let shards = paths.iter().filter(|path| !is_foreign(path));
        let stems: std::collections::HashSet<_> =
            shards.flat_map(|path| [path.clone(), path.with_extension("")]).collect();
        paths.retain(|path| !(is_foreign(path) && stems.contains(&path.with_extension(""))));
    }
}
