//! Batch memory: pooled buffers, and pieces of one that threads fill at the same time.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::runtime::process::{PerProcess, lock};
use crate::{Error, Result};

/// Initialized bytes, aligned to [`ALIGNMENT`].
pub type Memory = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

/// Gives at least that many bytes, for example page-locked ones.
pub type Allocator = Arc<dyn Fn(usize) -> Result<Memory> + Send + Sync>;

/// What TensorFlow and JAX need to take an array without a copy.
pub const ALIGNMENT: usize = 64;

pub struct Pool {
    allocator: Allocator,
    /// Buffers beyond this many are freed when they come back.
    max_idle: usize,
    idle: PerProcess<Mutex<Vec<Memory>>>,
    allocations: AtomicU64,
    /// In buffers that are in use: now, and at the most.
    bytes: AtomicU64,
    peak_bytes: AtomicU64,
}

impl Pool {
    pub fn new(max_idle: usize, allocator: Option<Allocator>) -> Arc<Pool> {
        let allocator = allocator.unwrap_or_else(|| Arc::new(allocate));
        let (idle, allocations, bytes, peak_bytes) = Default::default();
        Arc::new(Pool { allocator, max_idle, idle, allocations, bytes, peak_bytes })
    }

    /// A buffer of at least `bytes`, holding whatever its last user left.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        let idle = lock(self.idle.get()).pop();
        let mut memory = match idle.filter(|memory| memory.len() >= bytes) {
            Some(memory) => memory,
            None => {
                self.allocations.fetch_add(1, Ordering::Relaxed);
                (self.allocator)(bytes.max(1))?
            }
        };
        let whole: &mut [u8] = &mut memory;
        let (start, length) = (whole.as_mut_ptr(), whole.len());
        if length < bytes || !start.addr().is_multiple_of(ALIGNMENT) {
            return Err(Error::invalid("the allocator's memory is too short or not aligned to 64"));
        }
        let in_use = self.bytes.fetch_add(length as u64, Ordering::Relaxed) + length as u64;
        self.peak_bytes.fetch_max(in_use, Ordering::Relaxed);
        Ok(Buffer { start, length, memory: Some(memory), home: Arc::downgrade(self) })
    }

    pub fn allocations(&self) -> u64 {
        self.allocations.load(Ordering::Relaxed)
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        let idle = std::mem::take(&mut *lock(self.idle.get()));
        drop(idle);
    }
}

fn allocate(bytes: usize) -> Result<Memory> {
    Ok(Box::new(crate::runtime::memory::huge(bytes)?))
}

/// Returns to its pool when it is dropped.
pub struct Buffer {
    start: *mut u8,
    length: usize,
    /// Owns the bytes at `start`. It is boxed, so they do not move, and it is not touched while
    /// the buffer lives.
    memory: Option<Memory>,
    home: Weak<Pool>,
}

// SAFETY: `start` points into `memory`, which is Send and Sync, and which only this buffer reaches.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives no access to its bytes, except through pieces, which are disjoint.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are valid while `self.memory` lives, and `&mut self` rules out pieces.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.home.upgrade() {
            pool.bytes.fetch_sub(self.length as u64, Ordering::Relaxed);
            let mut idle = lock(pool.idle.get());
            if idle.len() < pool.max_idle {
                idle.extend(self.memory.take());
            }
        }
    }
}

/// Hands out consecutive pieces of a buffer, and gives it back once they are all dropped.
pub struct Divided {
    buffer: Arc<Buffer>,
    handed_out: usize,
}

impl Divided {
    pub fn new(buffer: Buffer) -> Self {
        Divided { buffer: Arc::new(buffer), handed_out: 0 }
    }

    pub fn piece(&mut self, length: usize) -> Piece {
        let offset = self.handed_out;
        assert!(length <= self.buffer.length - offset);
        self.handed_out += length;
        Piece { buffer: self.buffer.clone(), offset, length }
    }

    pub fn join(self) -> Buffer {
        Arc::into_inner(self.buffer).expect("every piece is dropped")
    }
}

pub struct Piece {
    buffer: Arc<Buffer>,
    offset: usize,
    length: usize,
}

impl Deref for Piece {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: as for `deref_mut`.
        unsafe { std::slice::from_raw_parts(self.buffer.start.add(self.offset), self.length) }
    }
}

impl DerefMut for Piece {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `Divided::piece` keeps the range within the buffer and apart from every other
        // piece, and nobody can have the whole buffer while this piece holds a reference to it.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.start.add(self.offset), self.length) }
    }
}
