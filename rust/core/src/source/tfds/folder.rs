//! Finds the folder of a dataset's version, and the files in it.

use std::io::Read;
use std::path::Path;

use crate::error::{Place, Printable, Quoted};
use crate::source::samples::list;
use crate::storage::remote::{Client, RemoteTree, is_url};
use crate::storage::{Location, paths, tree};
use crate::{Error, Interrupt, Result};

pub const INFO: &str = "dataset_info.json";
/// That of `DATASET/CONFIG/VERSION/dataset_info.json`.
const MAX_DEPTH: usize = 4;

/// `name` itself if it has a dataset_info.json, or else the one version below it that has.
pub fn find(name: &Path, client: &Client, interrupt: &Interrupt) -> Result<Location> {
    let path = name.to_str().filter(|name| !is_url(name)).map(paths::local);
    let folder = Location::at(path.as_deref().unwrap_or(name), client)?;
    if read(&folder.join(INFO), interrupt)?.is_some() {
        return Ok(folder);
    }
    let mut versions = versions_below(&folder, interrupt)?;
    versions.sort();
    let shown = folder.shown();
    match &versions[..] {
        [only] => Ok(only.split('/').fold(folder, |folder, part| folder.join(part))),
        [] => Err(Error::NotFound(format!(
            "{shown}: found no {INFO}; name a folder that TFDS prepared, such as \
             tensorflow_datasets/mnist/3.0.1"
        ))),
        _ => Err(Error::invalid(format!(
            "{} holds several prepared datasets; add one of these to the path: {}",
            Printable(shown.as_bytes()),
            list(&versions)
        ))),
    }
}

/// By their paths within `folder`.
fn versions_below(folder: &Location, interrupt: &Interrupt) -> Result<Vec<String>> {
    let mut files = Vec::<String>::new();
    let mut add = |root: &Path, path: &Path| {
        let within = path.strip_prefix(root).ok().filter(|path| path.ends_with(INFO));
        files.extend(within.map(|path| String::from_utf8_lossy(&paths::portable(path)).into()));
    };
    match folder {
        Location::Local(root) if root.is_dir() => {
            tree::walk(root, MAX_DEPTH, interrupt, |path, _| {
                add(root, &path);
                Ok(())
            })?;
        }
        // An HTTP server cannot list its files.
        Location::Remote(object) => {
            let (root, bucket) = (object.path(), RemoteTree::around(object));
            for path in bucket.map_or(Ok(Vec::new()), |bucket| bucket.files(&root, interrupt))? {
                add(&root, &path);
            }
        }
        _ => {}
    }
    let folders = files.iter().filter_map(|file| Some(file.rsplit_once('/')?.0));
    Ok(folders.filter(|folder| ends_in_version(folder)).map(String::from).collect())
}

/// TFDS gives a version's folder another name until it is complete.
fn ends_in_version(path: &str) -> bool {
    let numbers = Vec::from_iter(path.rsplit('/').next().unwrap_or(path).split('.'));
    numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok())
}

/// The file at a `path` that comes from the JSON file `origin`, and must not lead out of `folder`.
pub fn within(folder: &Location, path: &str, origin: &str) -> Result<Location> {
    // Windows takes a backslash for a separator, and a colon for the end of a drive's name.
    let is_special = |c: char| c.is_control() || c == '\\' || cfg!(windows) && c == ':';
    if path.contains(is_special) || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        let cause =
            format!("it names {}, which is not a file in its folder", Quoted(path.as_bytes()));
        return Err(corrupt(&folder.join(origin), cause));
    }
    Ok(path.split('/').fold(folder.clone(), |folder, part| folder.join(part)))
}

/// All of a small file, if it is there.
pub fn read(file: &Location, interrupt: &Interrupt) -> Result<Option<Vec<u8>>> {
    let (unreadable, mut bytes) = (|error| Error::read(&file.shown(), &error), Vec::new());
    match (file.side_file(&[b""], interrupt)?, file) {
        (Some(mut opened), _) => {
            opened.read_to_end(&mut bytes).map_err(unreadable).map(|_| Some(bytes))
        }
        // A file that may not be opened must not pass for a missing one.
        (None, Location::Local(path)) if path.is_file() => {
            std::fs::read(path).map(Some).map_err(unreadable)
        }
        (None, _) => Ok(None),
    }
}

pub fn corrupt(file: &Location, cause: impl std::fmt::Display) -> Error {
    Place { url: Some(file.shown()), ..Place::default() }.blame(cause).into()
}
