//! A thread that reads the next blocks of a file while the caller uses the last one.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use super::Seekable;
use super::buffer_pool::{Buffer, BufferPool};
use crate::Result;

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
    thread: Option<(Receiver<Result<Block>>, JoinHandle<()>)>,
    /// Where the next block starts.
    offset: u64,
    pid: u32,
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
        let run = move || {
            _ = (offset..size).step_by(BLOCK_BYTES).try_for_each(|start| sender.send(read(start)));
        };
        let thread = std::thread::Builder::new().name("shardline-read".into()).spawn(run).ok()?;
        Some(ReadAhead { thread: Some((blocks, thread)), offset, pid: std::process::id() })
    }

    /// The next block, if it has the byte at `offset`, and where in its data that is. In a forked
    /// child, which has no thread, there is none.
    pub fn block_at(&mut self, offset: u64) -> Result<Option<(Block, usize)>> {
        let Some((blocks, _)) = self.thread.as_ref().filter(|_| self.pid == std::process::id())
        else {
            return Ok(None);
        };
        let Ok(block) = blocks.recv() else { return Ok(None) };
        let (block, start) = (block?, self.offset);
        self.offset += block.length as u64;
        Ok((start..self.offset).contains(&offset).then(|| (block, (offset - start) as usize)))
    }
}

impl Drop for ReadAhead {
    /// Waits for the thread, so that the file is closed when its reader is.
    fn drop(&mut self) {
        match self.thread.take() {
            Some((blocks, thread)) if self.pid == std::process::id() => {
                drop(blocks);
                _ = thread.join();
            }
            parents => std::mem::forget(parents),
        }
    }
}
