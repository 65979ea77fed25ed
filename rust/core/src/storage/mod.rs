//! Getting at bytes: naming sources, opening them, and undoing compression.

mod braces;
mod buffer_pool;
mod buffered_file;
mod command;
pub(crate) mod compression;
mod file;
mod input;
mod lineup;
pub mod lost;
mod mapped;
mod mapping;
mod open_files;
pub(crate) mod own_files;
pub(crate) mod paths;
mod read_ahead;
pub mod redact;
pub mod remote;
mod seekable;
pub mod sink;
mod site;
mod source;
mod stream;
pub(crate) mod tree;

pub use file::LocalFile;
pub use input::Input;
pub use lineup::Lineup;
pub use open_files::OpenFiles;
pub use seekable::{Seekable, Stamp};
pub use site::{SideFile, Site};
pub use source::{IoMode, Location, Source, admit, expand, look_up};
pub use stream::CallerStream;
