//! The three numbers in which the versions of the order differ. Indexed data outside a mix, and
//! data that is not shuffled, have the same order in all.

use serde::{Deserialize, Serialize};

/// The shards of a shuffled stream that are open at once. The order must not depend on the threads.
const OPEN_SHARDS: f64 = 16.0;

/// A new loader has the latest, and a loaded state keeps its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderVersion(pub u32);

impl Default for OrderVersion {
    fn default() -> Self {
        OrderVersion::LATEST
    }
}

impl OrderVersion {
    pub const LATEST: OrderVersion = OrderVersion(2);

    pub fn is_known(self) -> bool {
        (1..=Self::LATEST.0).contains(&self.0)
    }

    /// How many shards a shuffled stream takes samples from in turn, if it gives `share` of a mix.
    pub fn open_shards(self, share: f64) -> usize {
        if self.0 == 1 { 1 } else { ((OPEN_SHARDS * share).round() as usize).max(1) }
    }

    /// The size of that stream's shuffle buffer.
    pub fn buffer_bytes(self, window: u64, share: f64) -> u64 {
        if self.0 == 1 { window } else { ((window as f64 * share) as u64).max(1) }
    }

    /// How many samples of a shuffled mix are permuted together.
    pub fn round_length(self, sources: usize) -> u64 {
        if self.0 == 1 { 1 } else { sources as u64 }
    }
}
