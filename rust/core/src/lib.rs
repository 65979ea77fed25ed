//! shardline without Python: sample, read, decode, collate.

// So that a file can be tried as a doctest, and then moved into the crate as it is.
extern crate self as shardline_core;

pub mod array;
pub mod audio;
pub mod error;
pub mod export;
pub mod field;
pub mod format;
pub mod image;
pub mod limits;
pub mod loader;
pub mod options;
pub mod progress_bar;
pub mod runtime;
pub mod sampler;
pub mod source;
pub mod storage;
pub mod strided;
pub mod suggest;
pub mod wording;

pub use error::{Error, Result};
pub use runtime::interrupt::Interrupt;

#[cfg(doctest)]
#[doc = include_str!("../../../CONTRIBUTING.md")]
struct Contributing;
