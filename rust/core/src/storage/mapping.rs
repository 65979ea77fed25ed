//! Maps a local file into memory.

#![allow(unsafe_code)]

use bytes::Bytes;

use super::LocalFile;
use crate::{Error, Result};

pub fn map(file: &LocalFile) -> Result<Bytes> {
    if file.stamp.size == 0 {
        return Ok(Bytes::new());
    }
    // SAFETY: the map is read-only and its length is fixed. No program can stop another from
    // writing to or cutting the file, so only our own temporary files are mapped, and those for which
    // the user passes io="mmap". Every index into the bytes is bounds-checked whatever they hold.
    let map = unsafe { memmap2::Mmap::map(&file.file) };
    map.map(Bytes::from_owner).map_err(|error| Error::read(&file.url, &error))
}
