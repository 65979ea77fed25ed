//! Making shards: from samples, from other shards, and from a folder of files.

pub mod pack;
pub mod transform;
pub mod writer;
