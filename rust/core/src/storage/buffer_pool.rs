//! Read buffers that are reused once the last view of them is gone, so that no page is faulted in
//! or cleared.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use crate::runtime::memory::{OutOfMemory, zeroed};

/// A larger buffer is freed with its last view.
pub const MAX_POOLED_BYTES: usize = 8 << 20;
const MAX_IDLE_BYTES: usize = 12 << 20;

/// The allocator reuses smaller values well enough.
const MIN_COPY_BYTES: usize = 16 << 10;

struct Idle {
    /// The latest to come back is last. It is never waited for, so that a fork cannot block a view's drop.
    buffers: Mutex<Vec<Vec<u8>>>,
    max_bytes: usize,
}

#[derive(Clone)]
pub struct BufferPool(Arc<Idle>);

impl BufferPool {
    /// `max_bytes` is the most that idle buffers may hold.
    pub fn keeping(max_bytes: usize) -> BufferPool {
        BufferPool(Arc::new(Idle { buffers: Mutex::default(), max_bytes }))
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
        let idle = self.0.buffers.try_lock().ok().and_then(|mut idle| {
            idle.iter().rposition(|memory| sizes.contains(&memory.len())).map(|at| idle.remove(at))
        });
        let memory = idle.map_or_else(|| zeroed(new_size), Ok)?;
        Ok(Buffer { memory, pool: Arc::downgrade(&self.0) })
    }
}

pub struct Buffer {
    pub memory: Vec<u8>,
    pool: Weak<Idle>,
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
        let Ok(mut idle) = pool.buffers.try_lock() else { return };
        idle.push(std::mem::take(&mut self.memory));
        let mut bytes: usize = idle.iter().map(Vec::len).sum();
        while bytes > pool.max_bytes {
            bytes -= idle.remove(0).len();
        }
    }
}
