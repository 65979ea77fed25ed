//! The bytes of one HDF5 file, whatever its source. It keeps no local file open.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use crate::format::superblock;
use shardline_core::runtime::memory::zeroed;
use shardline_core::storage::compression::Compression;
use shardline_core::storage::remote::RemoteFile;
use shardline_core::storage::{IoMode, LocalFile, Location, Seekable, Source, Stamp};
use shardline_core::{Error, Interrupt, Result};

/// The first request, which holds the table of a file with some thousands of chunks.
pub const REMOTE_HEAD_BYTES: u64 = 512 << 10;
const LOCAL_HEAD_BYTES: u64 = 16 << 10;

pub struct Store {
    pub url: Arc<str>,
    pub stamp: Stamp,
    home: Home,
}

enum Home {
    Own(Location),
    /// A temporary copy of what cannot seek, or is compressed as a whole.
    Spool(Arc<LocalFile>),
}

impl Store {
    /// With its first bytes.
    pub fn open(source: &Source, interrupt: &Interrupt) -> Result<(Store, Vec<u8>)> {
        match Store::in_place(source, interrupt)? {
            Some((store, head)) if !is_compressed(&head) => Ok((store, head)),
            _ => {
                let file = Arc::new(spool(source, interrupt)?);
                let store =
                    Store { url: file.url.clone(), stamp: file.stamp, home: Home::Spool(file) };
                store.with_head(Vec::new(), interrupt)
            }
        }
    }

    /// `None` unless the source can be read at any offset.
    pub fn in_place(source: &Source, interrupt: &Interrupt) -> Result<Option<(Store, Vec<u8>)>> {
        let Some(location) = source.location() else { return Ok(None) };
        let head = match &location {
            Location::Remote(object) => {
                RemoteFile::first_bytes(object, REMOTE_HEAD_BYTES, interrupt)?
            }
            Location::Local(_) => Vec::new(),
        };
        let Some(file) = location.open(&source.url, interrupt)? else { return Ok(None) };
        let store =
            Store { url: source.url.clone(), stamp: file.stamp(), home: Home::Own(location) };
        store.with_head(head, interrupt).map(Some)
    }

    fn with_head(self, mut head: Vec<u8>, interrupt: &Interrupt) -> Result<(Store, Vec<u8>)> {
        let wanted = if self.is_remote() { REMOTE_HEAD_BYTES } else { LOCAL_HEAD_BYTES };
        head.extend(self.read(head.len() as u64..wanted.min(self.stamp.size), interrupt)?);
        Ok((self, head))
    }

    pub fn is_remote(&self) -> bool {
        matches!(&self.home, Home::Own(location) if location.is_remote())
    }

    /// Runs `work` on the open file, and fails if that is no longer the file that it was.
    pub fn with<T>(
        &self,
        interrupt: &Interrupt,
        work: impl FnOnce(&dyn Seekable) -> Result<T>,
    ) -> Result<T> {
        let file = match &self.home {
            Home::Own(location) => location.open(&self.url, interrupt)?.expect("it had ranges"),
            Home::Spool(file) => return work(&**file),
        };
        let outcome = work(&*file);
        file.verify(self.stamp, 0).and(outcome)
    }

    pub fn read(&self, range: Range<u64>, interrupt: &Interrupt) -> Result<Vec<u8>> {
        let mut bytes = zeroed(range.end.saturating_sub(range.start) as usize)?;
        if !bytes.is_empty() {
            self.with(interrupt, |file| file.read_at(&mut bytes, range.start))?;
        }
        Ok(bytes)
    }
}

/// A user block may begin with anything.
fn is_compressed(head: &[u8]) -> bool {
    Compression::detect(head).is_some() && superblock::find(head).is_none()
}

fn spool(source: &Source, interrupt: &Interrupt) -> Result<LocalFile> {
    let mut input = source.open(IoMode::Read, interrupt)?;
    let head = input.peek(LOCAL_HEAD_BYTES as usize)?;
    if let Some(compression) = Compression::detect(head).filter(|_| is_compressed(head)) {
        input = compression.decode(input)?;
    }
    let failed = |error| Error::write(&std::env::temp_dir().to_string_lossy().into(), &error);
    let mut file = tempfile::tempfile().map_err(failed)?;
    loop {
        let bytes = input.peek(1)?;
        file.write_all(bytes).map_err(failed)?;
        match bytes.len() {
            0 => return LocalFile::nameless(file, &source.url),
            count => input.advance(count),
        }
    }
}
