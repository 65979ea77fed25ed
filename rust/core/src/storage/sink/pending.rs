//! A file that is whole, and has yet to appear under its name.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};

use crate::storage::remote::Object;
use crate::storage::{LocalFile, Location, mapping};
use crate::{Error, Interrupt, Result};

/// Dropping it discards the file.
pub struct Pending {
    pub(super) url: Arc<str>,
    pub(super) content: Content,
    pub(super) overwrite: bool,
}

pub(super) enum Content {
    /// Under a hidden name, beside the one that it is to have.
    Local(TempPath, PathBuf),
    Remote(File, Arc<Object>),
    /// A local file without an open descriptor.
    Parked(TempPath, Arc<Object>),
}

impl Pending {
    pub fn open(&self) -> Result<LocalFile> {
        let file = match &self.content {
            Content::Local(interim, _) | Content::Parked(interim, _) => File::open(interim),
            Content::Remote(file, _) => file.try_clone(),
        };
        LocalFile::nameless(file.map_err(|error| Error::write(&self.url, &error))?, &self.url)
    }

    /// The file that will get the name, if it is local.
    pub fn local_path(&self) -> Option<&Path> {
        match &self.content {
            Content::Local(interim, _) => Some(interim),
            _ => None,
        }
    }

    /// Makes it fit to be kept for long, beside any number of others.
    pub fn park(mut self) -> Result<Pending> {
        if let Content::Remote(file, object) = &mut self.content {
            let copy = NamedTempFile::new().and_then(|mut copy| {
                file.rewind().and_then(|()| io::copy(file, &mut copy)).map(|_| copy)
            });
            let copy = copy.map_err(|error| Error::write(&self.url, &error))?;
            self.content = Content::Parked(copy.into_temp_path(), object.clone());
        }
        Ok(self)
    }

    /// Gives it its name, and gives its bytes.
    pub fn commit(self, interrupt: &Interrupt) -> Result<LocalFile> {
        let file = self.open()?;
        match self.content {
            Content::Local(interim, path) => {
                match self.overwrite {
                    true => interim.persist(&path),
                    false => interim.persist_noclobber(&path),
                }
                .map_err(|failed| Error::write(&self.url, &failed.error))?;
                // Not every system can sync a folder.
                _ = File::open(path.parent().unwrap_or(&path)).and_then(|folder| folder.sync_all());
            }
            Content::Remote(_, object) | Content::Parked(_, object) => {
                object.write(mapping::map(&file)?, self.overwrite, interrupt)?
            }
        }
        Ok(file)
    }
}

impl Location {
    /// Checks that it can be written, and then moves or sends the local file at `path` there.
    pub fn receive(
        &self,
        path: Option<&Path>,
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let url = self.shown();
        self.check_writable()?;
        if !overwrite && self.is_taken(interrupt)? {
            return Err(Error::exists(url));
        }
        let Some(path) = path else { return Ok(()) };
        let failed = |error| Error::write(&url, &error);
        let mut interim = TempPath::try_from_path(path).map_err(failed)?;
        interim.disable_cleanup(true);
        let content = match self {
            Location::Local(own) => {
                let file = File::options().write(true).open(path);
                file.and_then(|file| file.sync_all()).map_err(failed)?;
                Content::Local(interim, own.clone())
            }
            Location::Remote(object) => Content::Parked(interim, object.clone()),
        };
        Pending { url, content, overwrite }.commit(interrupt).map(drop)
    }
}
