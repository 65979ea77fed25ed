//! Writes one buffer to a file on a thread of its own, while the next is filled.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use crate::Result;
use crate::runtime::pool::Pool;

pub struct Behind {
    file: Arc<File>,
    thread: Pool<'static>,
    /// The second buffer comes back through this, while the thread has it.
    written: Option<Receiver<Result<io::Result<Vec<u8>>>>>,
    spare: Vec<u8>,
}

impl Behind {
    pub fn start(file: &File) -> io::Result<Behind> {
        let (file, thread) = (Arc::new(file.try_clone()?), Pool::new("shardline-write", 1));
        Ok(Behind { file, thread, written: None, spare: Vec::new() })
    }

    /// Takes `buffer`, and leaves an empty one. A failure is that of the buffer before.
    pub fn swap(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.settle()?;
        let mut full = std::mem::replace(buffer, std::mem::take(&mut self.spare));
        let file = self.file.clone();
        let written = self.thread.queue.call(move |_, _| {
            let outcome = (&*file).write_all(&full);
            start_write_back(&file, full.len() as u64);
            full.clear();
            Ok(outcome.map(|()| full))
        });
        self.written = Some(written.map_err(io::Error::other)?);
        Ok(())
    }

    /// Waits until all that was taken is written.
    pub fn settle(&mut self) -> io::Result<()> {
        if let Some(written) = self.written.take() {
            self.spare = written.recv().map_err(io::Error::other)?.map_err(io::Error::other)??;
        }
        Ok(())
    }
}

/// Has the kernel send the last `bytes` to the disk now, so that the final sync finds little to do.
/// This advice does so for dirty pages, and leaves them in the cache.
fn start_write_back(file: &File, bytes: u64) {
    #[cfg(target_os = "linux")]
    if let Ok(end) = rustix::fs::tell(file) {
        let (start, length) = (end.saturating_sub(bytes), std::num::NonZeroU64::new(bytes));
        _ = rustix::fs::fadvise(file, start, length, rustix::fs::Advice::DontNeed);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, bytes);
}
