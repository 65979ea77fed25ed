//! The samples of a WebDataset tar shard.

mod entries;
mod gap;
mod halves;
mod keys;
mod links;
mod listing;
mod members;
mod runs;
mod sample;
mod samples;

pub use entries::data_offset;
pub use keys::Keys;
pub use links::Links;
pub use listing::{members_by_key, regrouped};
pub use members::Members;
pub use runs::{Content, File, Run, Runs};
pub use sample::{Keep, Member, TarSample};
pub use samples::{TarSamples, read_one};

/// Member names are short, and there is one for every few hundred nanoseconds of work.
pub type Name = smallvec::SmallVec<[u8; 48]>;
