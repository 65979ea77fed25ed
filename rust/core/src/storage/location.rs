//! A file or folder that has a name and neighbours, here or remote.

use std::ffi::{OsStr, OsString};
use std::io::{Cursor, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::own_files::{Change, open_regular, write_atomically};
use super::remote::{Client, Object, RemoteFile, is_url};
use super::{LocalFile, Seekable, locked_update};
use crate::error::ENOENT;
use crate::{Error, Interrupt, Result};

#[derive(Clone)]
pub enum Location {
    /// By its absolute path.
    Local(PathBuf),
    Remote(Arc<Object>),
}

pub trait SideFile: Read + Seek {}

impl<T: Read + Seek> SideFile for T {}

impl Location {
    pub fn of(file: &dyn Seekable) -> Location {
        let file: &dyn std::any::Any = file;
        match (file.downcast_ref::<LocalFile>(), file.downcast_ref::<RemoteFile>()) {
            (Some(local), _) => Location::Local(local.path.clone()),
            (_, remote) => Location::Remote(remote.expect("there is no third kind").object.clone()),
        }
    }

    /// The path or URL `name`, which need not exist.
    pub fn at(name: &Path, client: &Client) -> Result<Location> {
        match name.to_str().filter(|name| is_url(name)) {
            Some(url) => client.at(url).map(Location::Remote),
            None => std::path::absolute(name)
                .map(Location::Local)
                .map_err(|error| Error::invalid(format!("{name:?}: {error}"))),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Location::Remote(_))
    }

    /// Whether it is on a web server, and not in a bucket.
    pub fn is_on_web(&self) -> bool {
        matches!(self, Location::Remote(object) if !object.is_in_bucket())
    }

    pub fn local_path(&self) -> Option<&Path> {
        if let Location::Local(path) = self { Some(path) } else { None }
    }

    /// For what is optional, and not worth waiting out an outage.
    pub fn with_one_retry(self) -> Location {
        match self {
            Location::Remote(object) => Location::Remote(object.with_one_retry()),
            local => local,
        }
    }

    pub fn name(&self) -> OsString {
        match self {
            Location::Local(path) => path.file_name().unwrap_or_default().into(),
            Location::Remote(object) => object.name().into(),
        }
    }

    pub fn parent(&self) -> Location {
        match self {
            Location::Local(path) => Location::Local(path.parent().unwrap_or(path).into()),
            Location::Remote(object) => Location::Remote(object.parent()),
        }
    }

    pub fn join(&self, name: impl AsRef<OsStr>) -> Location {
        match self {
            Location::Local(path) => Location::Local(path.join(name.as_ref())),
            Location::Remote(object) => {
                Location::Remote(object.join(&name.as_ref().to_string_lossy()))
            }
        }
    }

    /// Tells it from other locations.
    pub fn identity(&self) -> OsString {
        match self {
            // These systems mostly take `A.tar` and `a.tar` for one file.
            Location::Local(path) if cfg!(any(windows, target_os = "macos")) => {
                path.as_os_str().to_ascii_lowercase()
            }
            Location::Local(path) => path.into(),
            Location::Remote(object) => object.identity().into(),
        }
    }

    /// Its path or URL, with any secrets.
    pub fn whole(&self) -> OsString {
        match self {
            Location::Local(path) => path.into(),
            Location::Remote(object) => object.whole_url().into(),
        }
    }

    pub fn shown(&self) -> Arc<str> {
        match self {
            Location::Local(path) => path.to_string_lossy().into(),
            Location::Remote(object) => object.url.clone(),
        }
    }

    /// `None` if its server gives no ranges.
    pub fn open(&self, url: &Arc<str>, interrupt: &Interrupt) -> Result<Option<Arc<dyn Seekable>>> {
        Ok(match self {
            Location::Local(path) => Some(Arc::new(LocalFile::open(path, url)?)),
            Location::Remote(object) => RemoteFile::open(object, interrupt)?.map(|file| file as _),
        })
    }

    /// Opens a file that need not be there, and that has one of `starts` if it is.
    ///
    /// An outage is an error: taken for absence, it would change the order on one rank alone.
    pub fn side_file(
        &self,
        starts: &[&[u8]],
        interrupt: &Interrupt,
    ) -> Result<Option<Box<dyn SideFile>>> {
        Ok(match self {
            Location::Local(path) => open_regular(path).map(|file| Box::new(file) as _),
            Location::Remote(object) => {
                object.side_file(starts, interrupt)?.map(|bytes| Box::new(Cursor::new(bytes)) as _)
            }
        })
    }

    /// A remote shard's size, if a listing has given it.
    pub fn listed_size(&self) -> Option<u64> {
        match self {
            Location::Local(_) => None,
            Location::Remote(object) => object.listed_size(),
        }
    }

    pub fn exists(&self, interrupt: &Interrupt) -> Result<bool> {
        match self {
            Location::Local(path) => Ok(path.exists()),
            Location::Remote(object) => match RemoteFile::open(object, interrupt) {
                Err(Error::Read { errno: Some(ENOENT), .. }) => Ok(false),
                found => found.map(|_| true),
            },
        }
    }

    /// Whether a writer knows it to exist. One that may not look finds out when it writes.
    pub fn is_taken(&self, interrupt: &Interrupt) -> Result<bool> {
        match self {
            Location::Local(path) => Ok(path.exists()),
            Location::Remote(object) => object.is_taken(interrupt),
        }
    }

    /// The names in its folder that begin with `start`, if they can be listed.
    pub fn names_beside(&self, start: &str, interrupt: &Interrupt) -> Result<Option<Vec<String>>> {
        match self {
            Location::Remote(object) => Ok(object
                .beside(start, interrupt)?
                .map(|objects| objects.iter().map(|object| object.name()).collect())),
            Location::Local(path) => {
                Ok(path.parent().and_then(|folder| folder.read_dir().ok()).map(|entries| {
                    let names =
                        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
                    names.filter(|name| name.starts_with(start)).collect()
                }))
            }
        }
    }

    /// It need not exist.
    pub fn delete(&self, interrupt: &Interrupt) -> Result<()> {
        match self {
            Location::Local(path) => match std::fs::remove_file(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    Err(Error::write(&self.shown(), &error))
                }
                _ => Ok(()),
            },
            Location::Remote(object) => object.delete(interrupt),
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        match self {
            Location::Remote(object) if !object.is_writable() => Err(Error::invalid(format!(
                "{:?}: this kind of URL cannot be written; name a local path, as with folder= for index files",
                object.url
            ))),
            _ => Ok(()),
        }
    }

    /// The file appears only when it is whole.
    pub fn write(&self, bytes: &[u8], interrupt: &Interrupt) -> Result<()> {
        match self {
            Location::Local(path) => {
                write_atomically(path, bytes).map_err(|error| Error::write(&self.shown(), &error))
            }
            Location::Remote(object) => object.write(bytes.to_vec().into(), true, interrupt),
        }
    }

    /// Changes a file that other writers may be changing too. Returns whether it may have undone
    /// the change of one of them.
    pub fn update(&self, change: Change, interrupt: &Interrupt) -> Result<bool> {
        match self {
            Location::Local(path) => locked_update::update(path, change, interrupt).map(|()| false),
            Location::Remote(object) => object.update(change, interrupt).map_err(Error::in_writing),
        }
    }
}
