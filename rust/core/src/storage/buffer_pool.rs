//! Read buffers that are reused once the last view of them is gone, so that no page is faulted in
//! or cleared.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use crate::runtime::memory::{OutOfMemory, zeroed};

/// A larger buffer is freed with its last view.
pub const MAX_POOLED_BYTES: usize = 8 << 20;
const MAX_IDLE_BYTES: usize = 12 << 20;

/// The latest to come back is last. It is never waited for, so that a fork cannot block a view's drop.
type Idle = Mutex<Vec<Vec<u8>>>;

#[derive(Clone, Default)]
pub struct BufferPool(Arc<Idle>);

impl BufferPool {
    /// It outlasts a shard, so that the next one begins with warm buffers.
    pub fn of_this_thread() -> BufferPool {
        thread_local!(static POOL: BufferPool = BufferPool::default());
        POOL.with(BufferPool::clone)
    }

    /// An idle buffer of one of these `sizes`, or else a new one of `new_size`.
    pub fn take(
        &self,
        sizes: RangeInclusive<usize>,
        new_size: usize,
    ) -> Result<Buffer, OutOfMemory> {
        let idle = self.0.try_lock().ok().and_then(|mut idle| {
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
        let Ok(mut idle) = pool.try_lock() else { return };
        idle.push(std::mem::take(&mut self.memory));
        while idle.iter().map(Vec::len).sum::<usize>() > MAX_IDLE_BYTES {
            idle.remove(0);
        }
    }
}
