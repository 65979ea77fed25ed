//! Looks at a mapped file with as few page faults and cache misses as can be.

use std::sync::Arc;

use bytes::Bytes;

use super::{LocalFile, Seekable};
use crate::Result;
use crate::runtime::cpu::prefetch;

/// After a jump this long, the next header's page is probably not mapped. Reading the header costs
/// a fifth of the fault, which maps its neighbours too, and of unmapping them all.
const FAR: usize = 6 << 10;
/// A longer run of headers and small members is worth its faults.
const MAX_PROBED: usize = 16 << 10;
const PREFETCH_AHEAD: usize = FAR;

pub struct Mapped {
    pub file: Arc<LocalFile>,
    pub map: Bytes,
    /// A copy of the bytes at `probe_at`.
    probe: Vec<u8>,
    probe_at: usize,
    /// Follows the longer of the recent runs between two large members.
    probe_bytes: usize,
    jumped: bool,
}

impl Mapped {
    pub fn new(file: Arc<LocalFile>, map: Bytes) -> Mapped {
        Mapped { file, map, probe: Vec::new(), probe_at: 0, probe_bytes: 4 << 10, jumped: true }
    }

    /// At least `count` bytes from `at`, if the file has them.
    #[inline]
    pub fn peek(&mut self, at: usize, count: usize) -> Result<&[u8]> {
        if std::mem::take(&mut self.jumped) {
            self.probe.resize(self.probe_bytes.min(self.map.len() - at), 0);
            self.probe_at = at;
            self.file.read_at(&mut self.probe, at as u64)?;
        }
        // Once the map has shown more than the probe has, no later look may show less.
        if self.probe.len() < (at - self.probe_at).saturating_add(count.max(1)) {
            self.probe.clear();
            return Ok(&self.map[at..]);
        }
        Ok(&self.probe[at - self.probe_at..])
    }

    /// Notes that the cursor has moved `count` bytes on, to `at`.
    #[inline]
    pub fn pass(&mut self, at: usize, count: usize) {
        if count >= FAR {
            let run = at - count - self.probe_at;
            if run <= MAX_PROBED {
                self.probe_bytes = run.max(self.probe_bytes * 3 / 4);
            }
            self.jumped = true;
        } else if at > self.probe_at + self.probe_bytes {
            prefetch(
                self.map.get(at + PREFETCH_AHEAD - count..at + PREFETCH_AHEAD).unwrap_or_default(),
            );
        }
    }
}
