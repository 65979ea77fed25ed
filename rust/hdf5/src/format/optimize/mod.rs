//! The layout of an optimized copy: its chunks, its pages, and the blocks in which it is made.

pub mod paging;
mod plan;
pub mod tiling;

pub use plan::{Facts, GOOD_CHUNK_BYTES, Plan, Route};
