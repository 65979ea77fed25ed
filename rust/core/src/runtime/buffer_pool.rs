//! Buffers that are reused once the last view of them is gone, so that no page is faulted in
//! or cleared.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use super::memory::{OutOfMemory, zeroed};

/// A larger buffer is freed with its last view.
pub const MAX_POOLED_BYTES: usize = 8 << 20;
const MAX_IDLE_BYTES: usize = 12 << 20;

/// The allocator reuses smaller values well enough.
const MIN_COPY_BYTES: usize = 16 << 10;

struct Idle {
    /// The latest to come back is last.
    buffers: VecDeque<Vec<u8>>,
    bytes: usize,
    max_bytes: usize,
}

/// Its lock is never waited for, so that a fork cannot block a view's drop.
#[derive(Clone)]
pub struct BufferPool(Arc<Mutex<Idle>>);

impl BufferPool {
    /// `max_bytes` is the most that idle buffers may hold.
    pub fn keeping(max_bytes: usize) -> BufferPool {
        BufferPool(Arc::new(Mutex::new(Idle { buffers: VecDeque::new(), bytes: 0, max_bytes })))
    }

    /// It outlasts a shard, so that the next one begins with warm buffers.
    pub fn of_this_thread() -> BufferPool {
        thread_local!(static POOL: BufferPool = BufferPool::keeping(MAX_IDLE_BYTES));
        POOL.with(BufferPool::clone)
    }

    /// The same bytes, in a buffer that is at most an eighth larger.
    pub fn copy(&self, bytes: &[u8]) -> Bytes {
        let length = bytes.len();
        let buffer =
            (length >= MIN_COPY_BYTES).then(|| self.take(length..=length + length / 8, length));
        let Some(Ok(mut buffer)) = buffer else { return Bytes::copy_from_slice(bytes) };
        buffer.memory[..length].copy_from_slice(bytes);
        buffer.into_view(length)
    }

    /// An idle buffer of one of these `sizes`, or else a new one of `new_size`.
    pub fn take(
        &self,
        sizes: RangeInclusive<usize>,
        new_size: usize,
    ) -> Result<Buffer, OutOfMemory> {
        let idle = self.0.try_lock().ok().and_then(|mut idle| {
            let at = idle.buffers.iter().rposition(|memory| sizes.contains(&memory.len()))?;
            idle.buffers.remove(at).inspect(|memory| idle.bytes -= memory.len())
        });
        let memory = idle.map_or_else(|| zeroed(new_size), Ok)?;
        Ok(Buffer { memory, pool: Arc::downgrade(&self.0) })
    }
}

pub struct Buffer {
    pub memory: Vec<u8>,
    pool: Weak<Mutex<Idle>>,
}

impl Buffer {
    pub fn into_view(self, length: usize) -> Bytes {
        let mut view = Bytes::from_owner(self);
        view.truncate(length);
        view
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.memory
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade().filter(|_| self.memory.len() <= MAX_POOLED_BYTES)
        else {
            return;
        };
        let Ok(mut idle) = pool.try_lock() else { return };
        idle.bytes += self.memory.len();
        idle.buffers.push_back(std::mem::take(&mut self.memory));
        while idle.bytes > idle.max_bytes {
            idle.bytes -= idle.buffers.pop_front().map_or(0, |oldest| oldest.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_reuses_a_buffer_that_fits_and_idle_ones_stay_within_their_limit() {
        let (pool, bytes) = (BufferPool::keeping(100_000), vec![7; 40_000]);
        let first = pool.copy(&bytes).as_ptr();
        let (small, fitting) = (pool.copy(&bytes[..20_000]), pool.copy(&bytes[..38_000]));
        assert!(small.as_ptr() != first && fitting.as_ptr() == first);
        assert_eq!(fitting, bytes[..38_000]);
        drop((small, fitting, pool.copy(&bytes), pool.copy(&bytes)));
        assert_eq!(pool.0.lock().unwrap().bytes, 80_000);
    }
}
