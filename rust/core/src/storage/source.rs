//! What a source names, and how it is opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use glob::Pattern;

use super::folder_advice;
use super::own_files::drop_indexes;
use super::remote::{self, Client, Download, Object, is_url};
use super::stream::{self, CallerStream};
use super::{Input, LocalFile, Location, braces, mapping, paths, redact};
use crate::error::missing_list;
use crate::{Error, Interrupt, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IoMode {
    Mmap,
    #[serde(alias = "auto")]
    Read,
}

#[derive(Clone)]
pub enum SourceKind {
    /// A regular file, by its absolute path.
    File(PathBuf),
    /// A FIFO or device.
    Special(PathBuf),
    /// Holds the id of the process that may read it, until it is opened.
    Stdin(Arc<AtomicU32>),
    Command(String),
    Remote(Arc<Object>),
    Caller(Arc<dyn CallerStream>),
}

/// One shard.
#[derive(Clone)]
pub struct Source {
    /// The name to show, free of credentials.
    pub url: Arc<str>,
    pub kind: SourceKind,
    /// The last part of the glob that found it.
    pub glob: Option<Arc<Pattern>>,
}

impl Source {
    pub fn new(url: Arc<str>, kind: SourceKind) -> Source {
        Source { url, kind, glob: None }
    }

    /// The local file at `path`, taken literally.
    pub fn local(path: &Path) -> Result<Source> {
        let url: Arc<str> = path.to_string_lossy().into();
        // What is no file may be a URL or a command, with secrets.
        let unreadable = |error| Error::read(&redact::name(&url).into(), &error);
        let metadata = path.metadata().map_err(|error| match unreadable(error) {
            Error::NotFound(message) if url.contains(['*', '{']) => {
                Error::NotFound(format!("{message} (a Path is literal; only a str is expanded)"))
            }
            error => error,
        })?;
        if metadata.is_dir() {
            let entries = walkdir::WalkDir::new(path).max_depth(4).into_iter().flatten();
            let files = entries.take(folder_advice::FILES).filter_map(|entry| {
                let own =
                    entry.path().strip_prefix(path).ok().filter(|_| !entry.file_type().is_dir())?;
                Some(String::from_utf8_lossy(&paths::portable(own)).into_owned())
            });
            return Err(Error::invalid(folder_advice::advice(&url, files)));
        }
        let path = std::path::absolute(path).map_err(|error| Error::read(&url, &error))?;
        let kind = if metadata.is_file() { SourceKind::File } else { SourceKind::Special }(path);
        Ok(Source::new(url, kind))
    }

    /// The file or object at `name`, taken literally.
    pub fn at(name: &Path, client: &Client) -> Result<Source> {
        match name.to_str().filter(|name| is_url(name)) {
            Some(url) => client.at(url).map(Source::remote),
            None => Source::local(name),
        }
    }

    pub fn of(location: &Location) -> Source {
        let kind = match location.clone() {
            Location::Local(path) => SourceKind::File(path),
            Location::Remote(object) => SourceKind::Remote(object),
        };
        Source::new(location.shown(), kind)
    }

    fn remote(object: Arc<Object>) -> Source {
        remote::in_use::note_source(&object);
        Source::new(object.url.clone(), SourceKind::Remote(object))
    }

    /// `text` without the credentials that its URLs or commands may hold.
    pub fn shown(text: &str) -> String {
        split_alternatives(text).into_iter().map(redact::name).collect::<Vec<_>>().join("::")
    }

    /// A name that stays the same when a token in its URL or command is renewed.
    pub fn lasting_name(&self) -> String {
        match &self.kind {
            SourceKind::Command(command) => redact::shard_in(command).unwrap_or_default(),
            SourceKind::File(_) | SourceKind::Remote(_) => self.url.to_string(),
            _ => String::new(),
        }
    }

    /// Its stored size, for a file, or an object that has been listed or looked up.
    pub fn size(&self) -> Option<u64> {
        match &self.kind {
            SourceKind::File(path) => path.metadata().ok().map(|file| file.len()),
            SourceKind::Remote(object) => object.known_size(),
            _ => None,
        }
    }

    /// Where it lies, if it is a regular file or an object.
    pub fn location(&self) -> Option<Location> {
        match &self.kind {
            SourceKind::File(path) => Some(Location::Local(path.clone())),
            SourceKind::Remote(object) => Some(Location::Remote(object.clone())),
            _ => None,
        }
    }

    pub(super) fn open_unchecked(&self, mode: IoMode, interrupt: &Interrupt) -> Result<Input> {
        let url = &self.url;
        let stream = match &self.kind {
            SourceKind::File(path) => {
                let file = LocalFile::open(path, url)?;
                let input = match mode {
                    IoMode::Mmap => {
                        let bytes = mapping::map(&file)?;
                        Input::from_map(Arc::new(file), bytes)
                    }
                    IoMode::Read => Input::from_file(Arc::new(file)),
                };
                return Ok(input.interruptible(interrupt));
            }
            SourceKind::Remote(object) => {
                return Download::begin(object, interrupt, 1)?.into_input();
            }
            SourceKind::Special(path) => stream::special(path, url, interrupt)?,
            SourceKind::Stdin(owner) if owner.swap(0, Ordering::Relaxed) != std::process::id() => {
                let cause = "standard input can be read only once, even by a peek, and not in a forked process; use a file or a pipe: command";
                return Err(Error::cannot_read(url, cause));
            }
            SourceKind::Stdin(_) => stream::stdin(url, interrupt)?,
            SourceKind::Command(command) => stream::command(command, url, interrupt)?,
            SourceKind::Caller(caller) => stream::caller(caller),
        };
        Ok(Input::from_stream(url.clone(), stream).interruptible(interrupt))
    }
}

/// Finds the sizes of the remote ones among `sources`, and names all that are missing. With too many to wait
/// for, it does nothing and gives `false`.
pub fn look_up<'a>(
    sources: impl Iterator<Item = &'a Source>,
    interrupt: &Interrupt,
) -> Result<bool> {
    const MOST: usize = 4096;
    let objects = sources.filter_map(|source| match &source.kind {
        SourceKind::Remote(object) => Some(object),
        _ => None,
    });
    let objects: Vec<_> = objects.take(MOST + 1).collect();
    if objects.len() > MOST {
        Ok(false)
    } else {
        remote::look_up(&objects, interrupt).map(|()| true)
    }
}

/// See [`Client::admit`].
pub fn admit(text: &str, client: &Client) -> Result<()> {
    split_alternatives(text).into_iter().try_for_each(|part| client.admit(part))
}

/// The shards that a string names, after braces, `::` and globs. A glob also gives the markers that
/// were there, for [`super::unfinished::check`].
///
/// `pipe:` starts a command, so the name of a file, which a glob may have handed to the caller,
/// stands for that file alone.
pub fn expand(text: &str, client: &Client, interrupt: &Interrupt) -> Result<Vec<Source>> {
    if text != "-" && Path::new(text).symlink_metadata().is_ok() {
        return Ok(vec![Source::local(Path::new(text))?]);
    }
    let (mut sources, mut missing) = (Vec::new(), Vec::new());
    for part in split_alternatives(text) {
        // A URL's host and query are literal, so its braces are its own affair.
        for name in if is_url(part) { vec![part.into()] } else { braces::expand(part)? } {
            let found = match is_url(&name) {
                true => remote::expand(&name, client, interrupt).map(|found| {
                    let source = |(object, glob)| Source { glob, ..Source::remote(object) };
                    found.into_iter().map(source).collect()
                }),
                false => resolve(&name),
            };
            match found {
                Err(Error::NotFound(message)) => missing.push(message),
                found => sources.extend(found?),
            }
        }
    }
    match missing.len() {
        0 => Ok(sources),
        1 => Err(Error::NotFound(missing.remove(0))),
        _ => Err(Error::NotFound(missing_list(&missing))),
    }
}

/// Splits at `::`, except within an IPv6 address, in a query unless another URL follows, and in a
/// command unless another command or a last name follows.
fn split_alternatives(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices("::") {
        let before = &text[start..at];
        let is_in_query = is_url(before) && before.starts_with("http") && before.contains('?');
        let after = &text[at + 2..];
        let next = after.split("::").next().unwrap_or(after);
        let follows_shard = redact::has_shard_suffix(before) && !next.contains(char::is_whitespace);
        let is_in_command = before.starts_with("pipe:")
            && !after.starts_with("pipe:")
            && !follows_shard
            && !is_url(after);
        if before.rfind('[') <= before.rfind(']')
            && (!is_in_query || is_url(after))
            && !is_in_command
        {
            parts.push(before);
            start = at + 2;
        }
    }
    parts.push(&text[start..]);
    parts
}

fn resolve(name: &str) -> Result<Vec<Source>> {
    if name == "-" {
        let kind = SourceKind::Stdin(Arc::new(std::process::id().into()));
        return Ok(vec![Source::new("-".into(), kind)]);
    }
    if let Some(command) = name.strip_prefix("pipe:") {
        let kind = SourceKind::Command(command.into());
        return Ok(vec![Source::new(redact::pipe(command).into(), kind)]);
    }
    let path = paths::local(name);
    if !paths::has_wildcard(name) || path.exists() {
        return Ok(vec![Source::local(&path)?]);
    }
    let (mut files, markers) = paths::glob(&path)?;
    drop_indexes(&mut files);
    if files.is_empty() {
        let shown = redact::name(&path.to_string_lossy());
        return Err(Error::NotFound(format!("{shown}: no file matches")));
    }
    let glob = paths::name_pattern(name);
    let markers = markers.iter().flat_map(std::path::absolute);
    let markers = markers.map(|path| Ok(Source::of(&Location::Local(path))));
    let all = files.iter().map(|path| Source::local(path)).chain(markers);
    all.map(|source| Ok(Source { glob: glob.clone(), ..source? })).collect()
}
