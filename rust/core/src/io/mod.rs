//! Getting at bytes: naming sources, opening them, and undoing compression.

mod braces;
pub mod compression;
mod file;
mod input;
mod mapped;
mod mapping;
pub mod own_files;
mod redact;
mod source;
mod stream;

pub use file::{LocalFile, Stamp};
pub use input::Input;
pub use source::{IoMode, Location, Source, expand};
pub use stream::{CallerStream, Interrupt};
