//! Sources that are read once from front to back: pipes, commands and the caller's own streams.
//!
//! Their `Read` errors wrap an [`Error`], so that it passes through a decompressor intact.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use super::command::Running;
use crate::{Error, Interrupt, Result};

pub type Stream = Box<dyn Read + Send>;

/// A stream that the caller owns, such as a Python file object.
pub trait CallerStream: Send + Sync {
    /// `offset` counts from where the stream stood when it was handed over. Each reader of the
    /// stream has its own, so that none can move another's place.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize>;
}

pub fn caller(caller: &Arc<dyn CallerStream>) -> Stream {
    struct Adapter(Arc<dyn CallerStream>, u64);
    impl Read for Adapter {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.0.read_at(buffer, self.1).map_err(io::Error::other)?;
            self.1 += count as u64;
            Ok(count)
        }
    }
    Box::new(Adapter(caller.clone(), 0))
}

pub fn special(path: &Path, url: &Arc<str>, interrupt: &Interrupt) -> Result<Stream> {
    let file = os::open_without_waiting(path).map_err(|error| Error::read(url, &error))?;
    Ok(Box::new(Pipe::new(file, url, interrupt)))
}

pub fn stdin(url: &Arc<str>, interrupt: &Interrupt) -> Result<Stream> {
    let file = os::duplicate(&io::stdin()).map_err(|error| Error::read(url, &error))?;
    Ok(Box::new(Pipe::new(file, url, interrupt)))
}

pub fn command(command: &str, url: &Arc<str>, interrupt: &Interrupt) -> Result<Stream> {
    let failed = |error| Error::read(url, &error);
    let (output, input) = io::pipe().map_err(failed)?;
    let pipe = Pipe::new(os::duplicate(&output).map_err(failed)?, url, interrupt);
    let running = Running::start(command, Stdio::null(), input.into()).map_err(failed)?;
    Ok(Box::new(Output { pipe, running }))
}

/// A pipe's default of 64 KiB costs a context switch for every half photo.
pub fn widened(file: File) -> File {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    file
}

struct Pipe {
    file: File,
    url: Arc<str>,
    interrupt: Interrupt,
}

impl Pipe {
    fn new(file: File, url: &Arc<str>, interrupt: &Interrupt) -> Pipe {
        Pipe { file: widened(file), url: url.clone(), interrupt: interrupt.clone() }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<usize> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        loop {
            if os::is_readable(&self.file) {
                match self.file.read(buffer) {
                    Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => {}
                    done => return done.map_err(|error| Error::read(&self.url, &error)),
                }
            }
            self.interrupt.check()?;
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer).map_err(io::Error::other)
    }
}

/// The output of a command, which ends well only if the command does.
struct Output {
    pipe: Pipe,
    running: Running,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.running.is_ours() {
            let cause = "the command's output belongs to the process that this one was forked from; open the source again here";
            return Err(io::Error::other(Error::Read {
                url: self.pipe.url.clone(),
                cause: cause.into(),
                errno: None,
            }));
        }
        let count = self.pipe.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            self.running.wait(&self.pipe.url, &self.pipe.interrupt).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

#[cfg(unix)]
pub mod os {
    use std::os::fd::AsFd;
    use std::os::unix::fs::OpenOptionsExt;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    use super::*;

    /// Opening a FIFO would block, past any interrupt, until it has a writer.
    pub fn open_without_waiting(path: &Path) -> io::Result<File> {
        let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        File::options().read(true).custom_flags(flags).open(path)
    }

    pub fn duplicate(handle: &impl AsFd) -> io::Result<File> {
        handle.as_fd().try_clone_to_owned().map(File::from)
    }

    /// Waits at most one interrupt period.
    pub fn is_readable(file: &File) -> bool {
        let period = Timespec { tv_sec: 0, tv_nsec: Interrupt::PERIOD.as_nanos() as _ };
        match poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&period)) {
            Ok(ready) => ready > 0,
            Err(error) => error != rustix::io::Errno::INTR,
        }
    }
}

#[cfg(windows)]
pub mod os {
    use std::os::windows::io::AsHandle;

    use super::*;

    pub fn open_without_waiting(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub fn duplicate(handle: &impl AsHandle) -> io::Result<File> {
        handle.as_handle().try_clone_to_owned().map(File::from)
    }

    pub fn is_readable(_: &File) -> bool {
        true
    }
}
