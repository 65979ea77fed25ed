//! What a writer can be told, and when that ends a shard.

use crate::Result;
use crate::error::require;
use crate::format::write::tar::end_bytes;
use crate::source::Format;
use crate::storage::sink::{Destination, Target, is_compressed};
use crate::wording::{APPEND, INDEX, MAX_BYTES, MAX_SAMPLES, OVERWRITE};

/// The limits of numbered shards, for a caller that chooses none.
pub const USUAL_SAMPLES: u64 = 10_000;
pub const USUAL_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriterOptions {
    pub max_samples: Option<u64>,
    pub max_bytes: Option<u64>,
    pub index: bool,
    pub overwrite: bool,
    #[serde(default)]
    pub append: bool,
}

impl WriterOptions {
    pub fn rolls(&self) -> bool {
        self.max_samples.is_some() || self.max_bytes.is_some()
    }

    /// Whether a shard of so many samples and bytes takes one more of `more` bytes.
    pub fn fits(&self, format: Format, (samples, bytes): (u64, u64), more: u64) -> bool {
        let size = bytes + more + if format == Format::Tar { end_bytes(bytes + more) } else { 0 };
        samples == 0
            || self.max_samples.is_none_or(|most| samples < most)
                && self.max_bytes.is_none_or(|most| size <= most)
    }

    pub fn check(&self, destination: &Destination) -> Result<()> {
        let first = destination.target(0)?;
        let has_zero = self.max_samples == Some(0) || self.max_bytes == Some(0);
        require(!has_zero, &format!("{MAX_SAMPLES} and {MAX_BYTES} must be at least 1"))?;
        require(
            !self.rolls() || matches!(destination, Destination::Numbered { .. }),
            &format!(
                "{MAX_SAMPLES} and {MAX_BYTES} need a number in the destination, as in out-%06d.tar"
            ),
        )?;
        require(
            !self.append || !self.overwrite,
            &format!(
                "{APPEND} keeps the shards that exist, and {OVERWRITE} replaces them; choose one"
            ),
        )?;
        require(
            !self.append
                || matches!(
                    (destination, &first),
                    (Destination::Numbered { .. }, Target::Location(_))
                ),
            &format!(
                "{APPEND} adds shards after the last one, so it needs a file or URL with a number, as in out-%06d.tar"
            ),
        )?;
        let can_index = matches!(first, Target::Location(_)) && !is_compressed(&first.name());
        require(!self.index || can_index, &format!("{INDEX} needs an uncompressed file or URL"))
    }
}
