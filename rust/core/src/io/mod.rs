//! Getting at bytes: naming sources, opening them, and undoing compression.

mod atomic;
mod braces;
pub mod compression;
mod file;
mod input;
mod mapped;
mod mapping;
mod redact;
mod source;
mod stream;

pub use atomic::{cache_folder, write_atomically};
pub use file::{LocalFile, Stamp};
pub use input::Input;
pub use source::{IoMode, Location, Source, expand};
pub use stream::{CallerStream, Interrupt};
