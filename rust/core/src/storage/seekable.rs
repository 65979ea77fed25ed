//! A shard that can be read at any offset, here or remote.

use std::ops::Range;
use std::sync::Arc;

use super::stream::Stream;
use crate::Result;

/// What tells one version of a file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    /// Nanoseconds since 1970, or a hash of a remote object's version.
    pub modified: u64,
}

/// Every range must lie within the stamp's size.
pub trait Seekable: std::any::Any + Send + Sync {
    fn url(&self) -> &Arc<str>;

    /// As it was when the shard was opened.
    fn stamp(&self) -> Stamp;

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()>;

    /// The bytes of `ranges` end to end.
    fn read_joined(&self, ranges: &[Range<u64>]) -> Result<Vec<u8>>;

    /// Fails if the shard now has another version than `stamp`.
    fn verify(&self, stamp: Stamp, offset: u64) -> Result<()>;

    /// Fails if what has been read since opening may be of two versions. It is cheaper than
    /// [`Self::verify`], and does not mind that the name has passed to another file.
    fn verify_content(&self, _offset: u64) -> Result<()> {
        Ok(())
    }

    /// Like `read_at`, but fails if the bytes may be of another version than those read before.
    fn read_verified(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.read_at(buffer, offset)?;
        match offset + buffer.len() as u64 == self.stamp().size {
            true => self.verify(self.stamp(), offset),
            false => self.verify_content(offset),
        }
    }

    /// All its bytes, where that is cheaper than reading each header by its position.
    fn stream_for_scan(&self) -> Result<Option<Stream>> {
        Ok(None)
    }
}
