//! Writes one buffer to a file on a thread of its own, while the next is filled.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

pub struct Behind {
    /// `None` only while it is dropped.
    running: Option<(Sender<Vec<u8>>, JoinHandle<()>)>,
    written: Receiver<io::Result<Vec<u8>>>,
    /// The second buffer, unless the thread has it.
    spare: Option<Vec<u8>>,
}

impl Behind {
    pub fn start(file: &File) -> io::Result<Behind> {
        let (mut file, (sender, buffers), (done, written)) =
            (file.try_clone()?, channel::<Vec<u8>>(), channel());
        let write = move || {
            for mut buffer in buffers {
                let outcome = file.write_all(&buffer);
                start_write_back(&file, buffer.len() as u64);
                buffer.clear();
                _ = done.send(outcome.map(|()| buffer));
            }
        };
        let thread = std::thread::Builder::new().name("shardline-write".into()).spawn(write)?;
        Ok(Behind { running: Some((sender, thread)), written, spare: Some(Vec::new()) })
    }

    /// Takes `buffer`, and leaves an empty one. A failure is that of the buffer before.
    pub fn swap(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.settle()?;
        let full = std::mem::replace(buffer, self.spare.take().unwrap_or_default());
        let (sender, _) = self.running.as_ref().expect("it runs");
        sender.send(full).map_err(io::Error::other)
    }

    /// Waits until all that was taken is written.
    pub fn settle(&mut self) -> io::Result<()> {
        if self.spare.is_none() {
            let spare = self.spare.insert(Vec::new());
            *spare = self.written.recv().map_err(io::Error::other)??;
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

impl Drop for Behind {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}
