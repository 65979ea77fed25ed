//! A thread that reads the next blocks of a file while the caller uses the last one.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use super::Seekable;
use crate::Result;
use crate::runtime::buffer_pool::{Buffer, BufferPool};
use crate::runtime::pool::Pool;

/// With smaller blocks, waking the thread costs what it saves. Larger ones leave the CPU's cache.
pub const BLOCK_BYTES: usize = 1 << 20;
/// Room before a block's data, for the start of a value that began in the block before.
pub const HEADROOM: usize = 512 << 10;
const BLOCKS_AHEAD: usize = 2;

pub struct Block {
    /// The data is at `HEADROOM..HEADROOM + length`.
    pub buffer: Buffer,
    pub length: usize,
}

pub struct ReadAhead {
    /// Dropping it ends the thread's task. Then the pool waits for that to let go of the file.
    blocks: Option<Receiver<Result<Block>>>,
    thread: Pool<'static>,
    /// Where the next block starts.
    offset: u64,
}

impl ReadAhead {
    /// `None` if no thread can be had.
    pub fn start(file: Arc<dyn Seekable>, offset: u64) -> Option<ReadAhead> {
        let (pool, (sender, blocks)) = (BufferPool::of_this_thread(), sync_channel(BLOCKS_AHEAD));
        let size = file.stamp().size;
        let read = move |start: u64| {
            let (length, room) =
                ((size - start).min(BLOCK_BYTES as u64) as usize, HEADROOM + BLOCK_BYTES);
            let mut buffer = pool.take(room..=room, room)?;
            file.read_verified(&mut buffer.memory[HEADROOM..][..length], start)?;
            Ok(Block { buffer, length })
        };
        let run = move |_: &mut (), _: &_| {
            _ = (offset..size).step_by(BLOCK_BYTES).try_for_each(|start| sender.send(read(start)));
        };
        let thread = Pool::new("shardline-read", 1);
        thread.queue.submit([run]).ok()?;
        Some(ReadAhead { blocks: Some(blocks), thread, offset })
    }

    /// The next block, if it has the byte at `offset`, and where in its data that is. In a forked
    /// child, which has no thread, there is none.
    pub fn block_at(&mut self, offset: u64) -> Result<Option<(Block, usize)>> {
        let blocks = self.blocks.as_ref().filter(|_| !self.thread.is_orphaned());
        let Some(Ok(block)) = blocks.map(Receiver::recv) else { return Ok(None) };
        let (block, start) = (block?, self.offset);
        self.offset += block.length as u64;
        Ok((start..self.offset).contains(&offset).then(|| (block, (offset - start) as usize)))
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        if self.thread.is_orphaned() {
            std::mem::forget(self.blocks.take());
        }
    }
}
