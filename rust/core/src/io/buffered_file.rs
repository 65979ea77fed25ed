//! Reads a file into pooled buffers, of which samples are views.
//!
//! A buffer returns to the pool when its last view is gone, so in a plain loop the same few stay in
//! the CPU's cache, and no page is faulted in or cleared.

use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::Seekable;
use crate::Result;
use crate::memory::zeroed;

/// Read-ahead after a jump: enough for the headers and small members of one sample.
const MIN_AHEAD: usize = 4 << 10;
/// Read-ahead when reading straight through. It stays in the L2 cache.
const MAX_AHEAD: usize = 256 << 10;
/// A value of this size gets a read of its own, with little beyond it: a read that ended within the
/// next such value would have to be done again.
const LARGE_VALUE: usize = 32 << 10;
/// Most reads get a buffer of this one size, so that the latest to come back always fits.
const USUAL_BYTES: usize = MAX_AHEAD + MIN_AHEAD;
/// A larger buffer is freed with its last view.
const MAX_POOLED_BYTES: usize = 8 << 20;
const MAX_IDLE_BYTES: usize = 8 << 20;

pub struct BufferedFile {
    pub file: Arc<dyn Seekable>,
    /// The bytes from the cursor on are `buffer[at..]`.
    pub buffer: Bytes,
    pub at: usize,
    /// A pass over headers, whose result counts only at its end, looks for a change only there.
    is_scan: bool,
    has_failed: bool,
    ahead: usize,
}

/// The latest to come back is last. It is never waited for, so that a fork cannot block a view's drop.
type Pool = Mutex<Vec<Vec<u8>>>;

thread_local! {
    /// It outlasts a shard, so that the next one begins with warm buffers.
    static POOL: Arc<Pool> = Arc::default();
}

struct Pooled {
    memory: Vec<u8>,
    length: usize,
    pool: std::sync::Weak<Pool>,
}

impl AsRef<[u8]> for Pooled {
    fn as_ref(&self) -> &[u8] {
        &self.memory[..self.length]
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade().filter(|_| self.memory.len() <= MAX_POOLED_BYTES)
        else {
            return;
        };
        let Ok(mut idle) = pool.try_lock() else { return };
        idle.push(std::mem::take(&mut self.memory));
        while idle.iter().map(Vec::len).sum::<usize>() > MAX_IDLE_BYTES {
            idle.remove(0);
        }
    }
}

impl BufferedFile {
    pub fn new(file: Arc<dyn Seekable>, is_scan: bool) -> BufferedFile {
        let (buffer, at, has_failed) = Default::default();
        BufferedFile { file, buffer, at, is_scan, has_failed, ahead: MIN_AHEAD }
    }

    /// The bytes after `offset`. After a failure there are none.
    pub fn remaining(&self, offset: u64) -> u64 {
        if self.has_failed { 0 } else { self.file.stamp().size - offset }
    }

    /// Notes that the cursor has passed over `count` bytes unread.
    pub fn jump(&mut self, count: u64) {
        if count > 2 * MIN_AHEAD as u64 {
            self.ahead = MIN_AHEAD;
        }
    }

    /// Gets at least `count` bytes from `offset`, the cursor's, if the file has them. No byte that
    /// was read after the file changed is given out.
    #[inline(never)]
    pub fn fill(&mut self, offset: u64, count: usize) -> Result<()> {
        let held = self.buffer.len() - self.at;
        let ahead = if count >= LARGE_VALUE { MIN_AHEAD } else { self.ahead };
        let length = self.remaining(offset).min(count.saturating_add(ahead) as u64) as usize;
        if length <= held {
            return Ok(());
        }
        self.ahead = MAX_AHEAD.min(2 * ahead);
        let mut memory = self.take_memory(length)?;
        memory[..held].copy_from_slice(&self.buffer[self.at..]);
        (self.buffer, self.at) = (Bytes::new(), 0);
        let (stamp, start) = (self.file.stamp(), offset + held as u64);
        let check = |()| match offset + length as u64 == stamp.size {
            true => self.file.verify(stamp, start),
            false if self.is_scan => Ok(()),
            false => self.file.verify_content(start),
        };
        let read = self.file.read_at(&mut memory[held..length], start).and_then(check);
        read.inspect_err(|_| self.has_failed = true)?;
        self.buffer = Bytes::from_owner(Pooled { memory, length, pool: POOL.with(Arc::downgrade) });
        Ok(())
    }

    /// At least `length` bytes, and not so many more that a view which is kept would waste much.
    fn take_memory(&self, length: usize) -> Result<Vec<u8>> {
        let usual = self.file.stamp().size.min(USUAL_BYTES as u64) as usize;
        let idle = POOL.with(|pool| {
            let mut idle = pool.try_lock().ok()?;
            let fits = |memory: &Vec<u8>| (length..=usual.max(2 * length)).contains(&memory.len());
            idle.iter().rposition(fits).map(|at| idle.remove(at))
        });
        let room = match length {
            _ if length <= usual => usual,
            ..=MAX_POOLED_BYTES => length + length / 4,
            _ => length,
        };
        Ok(idle.map_or_else(|| zeroed(room), Ok)?)
    }
}
