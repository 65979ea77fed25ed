//! Walks through a shard, sample by sample.
//!
//! After a [`crate::Error::Data`] a walker can be asked again, and goes on with what follows.

use crate::Result;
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

pub(super) const FETCH_AGAIN: &str = "fetch the shard again";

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
