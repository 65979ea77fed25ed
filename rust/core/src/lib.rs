//! shardline without Python: plan, fetch, decode, batch.

// So that a file can be tried as a doctest, and then moved into the crate as it is.
extern crate self as shardline_core;

pub mod array;
mod cpu;
pub mod dataset;
pub mod error;
pub mod field;
pub mod format;
pub mod image;
mod in_order;
mod interrupt;
pub mod io;
pub mod limits;
pub mod loader;
pub mod memory;
pub mod options;
pub mod pack;
pub mod plan;
pub mod process;
pub mod progress_bar;
pub mod reader;
pub mod transform;
pub mod writer;

pub use error::{Error, Result};
pub use interrupt::Interrupt;

#[cfg(doctest)]
#[doc = include_str!("../../../CONTRIBUTING.md")]
struct Contributing;
