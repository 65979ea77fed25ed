//! Where each sample of a shard lies: found by a scan of its headers, and kept in index files.

mod counts;
pub mod file;
pub mod foreign;
pub mod manifest;
mod measures;
pub mod members;
mod scan;
mod spans;
mod store;

pub use counts::CountsFile;
pub use measures::{IndexFolder, MeasuresFile};
pub use scan::probe;
pub use spans::Spans;
pub use store::{Found, Obstacle, Store, check_end};

use crate::error::DataError;
use crate::source::Format;
use crate::storage::Stamp;

/// Offsets are stored and loaded this many samples at a time.
pub const PAGE: u64 = 4096;

/// All that start-up needs to know of a shard.
#[derive(Clone, Debug)]
pub struct Summary {
    pub format: Format,
    pub stamp: Stamp,
    pub count: u64,
    /// A hash of the shard's first, middle and last bytes.
    pub probe: u64,
    pub corruption: Vec<DataError>,
}

impl Summary {
    /// The same for every copy of the shard.
    pub fn identity(&self) -> [u8; 24] {
        bytemuck::cast([self.stamp.size, self.count, self.probe])
    }
}

pub struct ShardIndex {
    pub summary: Summary,
    pub spans: Spans,
    /// A hash of the start of the first sample, which a cut leaves as it is.
    pub head: u64,
}
