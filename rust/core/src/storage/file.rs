//! Positioned reads of a regular local file that notice when it changes.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::{Seekable, Stamp};
use crate::error::Place;
use crate::{Error, Result};

impl Stamp {
    pub fn of(metadata: &Metadata) -> Stamp {
        let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Stamp { size: metadata.len(), modified: age.map_or(0, |age| age.as_nanos() as u64) }
    }
}

pub struct LocalFile {
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub url: Arc<str>,
    /// As it was when the file was opened.
    pub stamp: Stamp,
}

impl LocalFile {
    pub fn open(path: &Path, url: &Arc<str>) -> Result<LocalFile> {
        let file = File::open(path).map_err(|error| Error::read(url, &error))?;
        Ok(LocalFile { path: path.into(), ..LocalFile::nameless(file, url)? })
    }

    pub fn nameless(file: File, url: &Arc<str>) -> Result<LocalFile> {
        let stamp = Stamp::of(&file.metadata().map_err(|error| Error::read(url, &error))?);
        Ok(LocalFile { file, path: PathBuf::new(), url: url.clone(), stamp })
    }

    /// All of it, into memory that is not cleared first.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        crate::runtime::memory::ensure_room(self.stamp.size as usize)?;
        let mut bytes = Vec::with_capacity(self.stamp.size as usize);
        let read = (&self.file).take(self.stamp.size).read_to_end(&mut bytes);
        match read.map_err(|error| Error::read(&self.url, &error))? as u64 {
            count if count < self.stamp.size => Err(self.changed(count)),
            _ => Ok(bytes),
        }
    }

    fn changed(&self, offset: u64) -> Error {
        let cause = "the shard was changed, replaced or truncated while it was being read; \
                     open it again once it is stable";
        Place::at(&self.url, offset).blame(cause).into()
    }
}

impl Seekable for LocalFile {
    fn url(&self) -> &Arc<str> {
        &self.url
    }

    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> Result<()> {
        while !buffer.is_empty() {
            match read_some(&self.file, buffer, offset) {
                Ok(0) => return Err(self.changed(offset)),
                Ok(count) => (buffer, offset) = (&mut buffer[count..], offset + count as u64),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::read(&self.url, &error)),
            }
        }
        Ok(())
    }

    fn read_joined(&self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let length = |range: &Range<u64>| (range.end - range.start) as usize;
        let (mut buffer, mut at) =
            (crate::runtime::memory::zeroed(ranges.iter().map(length).sum())?, 0);
        for range in ranges {
            self.read_at(&mut buffer[at..][..length(range)], range.start)?;
            at += length(range);
        }
        Ok(buffer)
    }

    fn verify(&self, stamp: Stamp, offset: u64) -> Result<()> {
        let own = self.file.metadata();
        // A look-up by path is slow on a network mount, so only a file that has lost its name gets
        // one. If no other has taken that name, it still reads whole through our descriptor.
        let now = if own.as_ref().is_ok_and(has_name) { own } else { self.path.metadata().or(own) };
        let now = Stamp::of(&now.map_err(|error| Error::read(&self.url, &error))?);
        if now == stamp && self.stamp == stamp { Ok(()) } else { Err(self.changed(offset)) }
    }

    fn verify_content(&self, offset: u64) -> Result<()> {
        let now = self.file.metadata().map_err(|error| Error::read(&self.url, &error))?;
        if Stamp::of(&now) == self.stamp { Ok(()) } else { Err(self.changed(offset)) }
    }
}

#[cfg(unix)]
fn has_name(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(metadata) > 0
}

/// There it is not known.
#[cfg(windows)]
fn has_name(_: &Metadata) -> bool {
    false
}

#[cfg(unix)]
fn read_some(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_some(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
}
