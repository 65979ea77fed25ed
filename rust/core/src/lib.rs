//! shardline without Python: plan, fetch, decode, batch.

pub mod array;
mod cpu;
pub mod dataset;
pub mod error;
pub mod field;
pub mod format;
pub mod image;
pub mod io;
pub mod limits;
pub mod loader;
pub mod memory;
pub mod options;
pub mod plan;
pub mod process;
pub mod progress_bar;
pub mod reader;
pub mod transform;
pub mod writer;

pub use error::{Error, Result};
