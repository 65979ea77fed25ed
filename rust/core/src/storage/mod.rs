//! Getting at bytes: naming sources, opening them, and undoing compression.

mod braces;
mod buffer_pool;
mod buffered_file;
mod command;
pub mod compression;
mod file;
mod input;
mod location;
mod locked_update;
pub mod lost;
mod mapped;
mod mapping;
mod numbering;
mod open_files;
pub(crate) mod own_files;
pub mod paths;
pub mod ranges;
mod read_ahead;
pub mod redact;
pub mod remote;
mod seekable;
mod shard_queue;
pub mod sink;
mod source;
mod stream;
pub(crate) mod tree;

pub use file::LocalFile;
pub use input::Input;
pub use location::{Location, SideFile};
pub use open_files::OpenFiles;
pub use seekable::{Seekable, Stamp};
pub use shard_queue::ShardQueue;
pub use source::{IoMode, Source, SourceKind, admit, expand, look_up};
pub use stream::CallerStream;
