//! HDF5 for shardline: `format` parses and plans without I/O, and `source` reads.

pub mod format;
pub mod source;
