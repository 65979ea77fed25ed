//! Making shards: from samples, from other shards, and from a folder of files; and checking them.

mod notes;
pub mod pack;
pub mod transform;
pub mod verify;
pub mod writer;
