//! Parquet's footer and pages, through the `parquet` crate.

mod assembly;
mod checks;
mod footer;
mod levels;
mod page;
mod queue;
mod schema;

pub use footer::{Chunk, Footer, Group, PageStart, TRAILER_BYTES, footer_bytes};
pub use levels::{Joiner, Levels};
pub use page::{Decoded, Decoder, Dictionary, Header};
pub use schema::{Leaf, Node};

use super::guarded::guarded;

/// The error is what is wrong with the bytes.
pub type Parsed<T> = Result<T, String>;

fn library<T>(work: impl FnOnce() -> parquet::errors::Result<T>) -> Parsed<T> {
    guarded(work)?.map_err(|error| error.to_string().trim_start_matches("Parquet error: ").into())
}
