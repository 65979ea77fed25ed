//! The version that each shard of a stream had before a loader first read it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Interrupt;
use crate::source::Streamed;

const UNREAD: u64 = 0;

pub struct FirstVersions(Vec<AtomicU64>);

impl FirstVersions {
    pub fn new(data: &dyn Streamed) -> FirstVersions {
        FirstVersions((0..data.shards()).map(|_| UNREAD.into()).collect())
    }

    pub fn before_opening(&self, data: &dyn Streamed, shard: usize, interrupt: &Interrupt) {
        if self.0[shard].load(Relaxed) == UNREAD {
            let version = data.shard_version(shard, interrupt).unwrap_or(u64::MAX);
            _ = self.0[shard].compare_exchange(UNREAD, version, Relaxed, Relaxed);
        }
    }

    /// The shard's version, if all that the loader has read or cached of it is of that version.
    pub fn unchanged(
        &self,
        data: &dyn Streamed,
        shard: usize,
        interrupt: &Interrupt,
    ) -> Option<u64> {
        data.shard_version(shard, interrupt).filter(|&now| now == self.0[shard].load(Relaxed))
    }
}
