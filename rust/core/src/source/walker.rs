//! Walks through a shard, sample by sample.
//!
//! After a [`crate::Error::Data`] a walker can be asked again, and goes on with what follows.

use std::fmt::Display;
use std::sync::Arc;

use crate::Result;
use crate::error::{DataError, Place};
use crate::storage::Input;

/// What a walker does about corrupt framing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum OnCorruption {
    /// Reports it at once, and ends.
    #[serde(rename = "raise")]
    Stop,
    /// Looks for the next valid header, and reports how far that was.
    #[serde(rename = "skip")]
    Resynchronize,
}

/// For corruption that another copy of the shard may not have.
#[cold]
pub(super) fn corrupt_at(url: &Arc<str>, offset: u64, cause: impl Display) -> DataError {
    Place::at(url, offset).blame(format!("{cause}; fetch the shard again"))
}

/// Moves `input` to the first place that `find` accepts. `find` sees windows that overlap by
/// `overlap` bytes. `false` if there is none.
pub(super) fn scan_for(
    input: &mut Input,
    overlap: usize,
    find: impl Fn(&[u8]) -> Option<usize>,
) -> Result<bool> {
    loop {
        input.check_interrupt()?;
        let window = input.peek(overlap + 1)?;
        let window = &window[..window.len().min(1 << 20)];
        let (length, found) = (window.len(), find(window));
        if found.is_some() || length <= overlap {
            input.advance(found.unwrap_or(length));
            return Ok(found.is_some());
        }
        input.advance(length - overlap);
    }
}
