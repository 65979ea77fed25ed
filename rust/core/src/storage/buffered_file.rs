//! Reads a file into pooled buffers, of which samples are views.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Seekable;
use super::read_ahead::{BLOCK_BYTES, HEADROOM, ReadAhead};
use crate::Result;
use crate::runtime::buffer_pool::{Buffer, BufferPool, MAX_POOLED_BYTES};

/// Read-ahead after a jump: enough for the headers and small members of one sample.
const MIN_AHEAD: usize = 4 << 10;
/// Read-ahead when reading straight through. It stays in the L2 cache.
const MAX_AHEAD: usize = 256 << 10;
/// A value of this size gets a read of its own, with little beyond it: a read that ended within the
/// next such value would have to be done again.
const LARGE_VALUE: usize = 32 << 10;
/// Most reads get a buffer of this one size, so that the latest to come back always fits.
const USUAL_BYTES: usize = MAX_AHEAD + MIN_AHEAD;
/// A thread takes over after this many bytes with no jump. Until then the caller may want only a few.
const STRAIGHT_BYTES: u64 = 256 << 10;

/// After reads that take this long, or half of it for each block, as on a network mount, several
/// blocks are read at once.
const SLOW_READ: Duration = Duration::from_millis(1);
const SLOW_BYTES: usize = 4 * BLOCK_BYTES;

pub struct BufferedFile {
    pub file: Arc<dyn Seekable>,
    /// The bytes from the cursor on are `buffer[at..]`.
    pub buffer: Bytes,
    pub at: usize,
    pub may_use_thread: bool,
    /// A pass over headers, whose result counts only at its end, looks for a change only there.
    is_scan: bool,
    has_failed: bool,
    ahead: usize,
    bytes_since_jump: u64,
    /// In a row.
    slow_reads: u8,
    thread: Option<ReadAhead>,
}

impl BufferedFile {
    pub fn new(file: Arc<dyn Seekable>, is_scan: bool) -> BufferedFile {
        BufferedFile {
            file,
            buffer: Bytes::new(),
            at: 0,
            may_use_thread: false,
            is_scan,
            has_failed: false,
            ahead: MIN_AHEAD,
            bytes_since_jump: 0,
            slow_reads: 0,
            thread: None,
        }
    }

    /// The bytes after `offset`. After a failure there are none.
    pub fn remaining(&self, offset: u64) -> u64 {
        if self.has_failed { 0 } else { self.file.stamp().size - offset }
    }

    /// Notes that the cursor has skipped `count` bytes unread.
    pub fn jump(&mut self, count: u64) {
        if count > 2 * MIN_AHEAD as u64 {
            (self.ahead, self.bytes_since_jump, self.thread) = (MIN_AHEAD, 0, None);
        }
    }

    /// Gets at least `count` bytes from `offset`, the cursor's, if the file has them. No byte that
    /// was read after the file changed is given out.
    #[inline(never)]
    pub fn fill(&mut self, offset: u64, count: usize) -> Result<()> {
        let count = self.remaining(offset).min(count as u64) as usize;
        let filled = self.fill_from_thread(offset, count).and_then(|()| self.read(offset, count));
        if filled.is_err() {
            (self.buffer, self.at, self.thread, self.has_failed) = (Bytes::new(), 0, None, true);
        }
        filled
    }

    fn held(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// Takes blocks until `count` bytes are held, or the thread is of no more use.
    fn fill_from_thread(&mut self, offset: u64, count: usize) -> Result<()> {
        let held = self.held().len();
        let Some(mut thread) = self.thread.take_if(|_| held < count) else { return Ok(()) };
        let Some((mut block, skipped)) = thread.block_at(offset + held as u64)? else {
            return Ok(());
        };
        let mut data = HEADROOM + skipped..HEADROOM + block.length;
        if held <= data.start && held + data.len() >= count {
            block.buffer.memory[data.start - held..data.start].copy_from_slice(self.held());
            (self.buffer, self.at) = (block.buffer.into_view(data.end), data.start - held);
            self.thread = Some(thread);
            return Ok(());
        }
        let (mut joined, mut length) = (self.buffer_with_held(count + BLOCK_BYTES)?, held);
        loop {
            joined.memory[length..][..data.len()]
                .copy_from_slice(&block.buffer.memory[data.clone()]);
            length += data.len();
            if length >= count {
                self.thread = Some(thread);
                break;
            }
            let Some((next, _)) = thread.block_at(offset + length as u64)? else { break };
            (data, block) = (HEADROOM..HEADROOM + next.length, next);
        }
        (self.buffer, self.at) = (joined.into_view(length), 0);
        Ok(())
    }

    /// Reads on the caller's thread, unless `count` bytes are held.
    fn read(&mut self, offset: u64, count: usize) -> Result<()> {
        let (held, remaining) = (self.held().len(), self.remaining(offset));
        if count <= held {
            return Ok(());
        }
        let ahead = match count {
            _ if self.slow_reads >= 2 && self.bytes_since_jump >= STRAIGHT_BYTES => SLOW_BYTES,
            LARGE_VALUE.. => MIN_AHEAD,
            _ => self.ahead,
        };
        let length = remaining.min(count.saturating_add(ahead) as u64) as usize;
        self.ahead = MAX_AHEAD.min(2 * ahead);
        self.bytes_since_jump += (length - held) as u64;
        let mut buffer = self.buffer_with_held(length)?;
        (self.buffer, self.at) = (Bytes::new(), 0);
        let (rest, start) = (&mut buffer.memory[held..length], offset + held as u64);
        let started = Instant::now();
        match self.is_scan && (length as u64) < remaining {
            true => self.file.read_at(rest, start)?,
            false => self.file.read_verified(rest, start)?,
        }
        let slow = SLOW_READ * (length / (2 * BLOCK_BYTES)).max(1) as u32;
        self.slow_reads =
            if started.elapsed() > slow { self.slow_reads.saturating_add(1) } else { 0 };
        self.buffer = buffer.into_view(length);
        // One large value says nothing of whether the next is wanted.
        let is_straight = self.bytes_since_jump - (length - held) as u64 >= STRAIGHT_BYTES;
        if self.may_use_thread && is_straight && remaining - length as u64 > 2 * BLOCK_BYTES as u64
        {
            self.thread = ReadAhead::start(self.file.clone(), offset + length as u64);
        }
        Ok(())
    }

    /// At least `length` bytes, and not so many more that a view which is kept would waste much.
    /// It begins with the bytes that are held.
    fn buffer_with_held(&self, length: usize) -> Result<Buffer> {
        let usual = self.file.stamp().size.min(USUAL_BYTES as u64) as usize;
        let new_size = match length {
            _ if length <= usual => usual,
            ..=MAX_POOLED_BYTES => length + length / 4,
            _ => length,
        };
        let sizes = length..=usual.max(2 * length);
        let mut buffer = BufferPool::of_this_thread().take(sizes, new_size)?;
        buffer.memory[..self.held().len()].copy_from_slice(self.held());
        Ok(buffer)
    }
}
