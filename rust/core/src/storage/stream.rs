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
    let file = open_without_waiting(path).map_err(|error| Error::read(url, &error))?;
    Ok(Pipe::open(file, None, url, interrupt))
}

pub fn stdin(url: &Arc<str>, interrupt: &Interrupt) -> Result<Stream> {
    let file = duplicate(&io::stdin()).map_err(|error| Error::read(url, &error))?;
    Ok(Pipe::open(file, None, url, interrupt))
}

pub fn command(command: &str, url: &Arc<str>, interrupt: &Interrupt) -> Result<Stream> {
    let failed = |error| Error::read(url, &error);
    let (output, input) = io::pipe().map_err(failed)?;
    let output = duplicate(&output).map_err(failed)?;
    let running = Running::start(command, Stdio::null(), input.into()).map_err(failed)?;
    Ok(Pipe::open(output, Some(running), url, interrupt))
}

/// A pipe's default of 64 KiB costs a context switch for every half photo.
pub fn widened(file: File) -> File {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    file
}

struct Pipe {
    file: File,
    /// The output of a command ends well only if the command does.
    command: Option<Running>,
    url: Arc<str>,
    interrupt: Interrupt,
}

impl Pipe {
    fn open(file: File, command: Option<Running>, url: &Arc<str>, interrupt: &Interrupt) -> Stream {
        Box::new(Pipe {
            file: widened(file),
            command,
            url: url.clone(),
            interrupt: interrupt.clone(),
        })
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<usize> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        if self.command.as_ref().is_some_and(|command| !command.is_ours()) {
            let cause = "the command's output belongs to the process that this one was forked from; open the source again here";
            return Err(Error::cannot_read(&self.url, cause));
        }
        let count = loop {
            if is_readable(&self.file) {
                match self.file.read(buffer) {
                    Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => {}
                    done => break done.map_err(|error| Error::read(&self.url, &error))?,
                }
            }
            self.interrupt.check()?;
        };
        if let Some(command) = self.command.as_mut().filter(|_| count == 0 && !buffer.is_empty()) {
            command.wait(&self.url, &self.interrupt)?;
        }
        Ok(count)
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer).map_err(io::Error::other)
    }
}

/// Opening a FIFO would block, past any interrupt, until it has a writer.
fn open_without_waiting(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        rustix::fs::OFlags::NONBLOCK.bits() as i32,
    );
    options.read(true).open(path)
}

#[cfg(unix)]
pub fn duplicate(handle: &impl std::os::fd::AsFd) -> io::Result<File> {
    handle.as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
pub fn duplicate(handle: &impl std::os::windows::io::AsHandle) -> io::Result<File> {
    handle.as_handle().try_clone_to_owned().map(File::from)
}

/// Waits at most one interrupt period.
#[cfg(unix)]
fn is_readable(file: &File) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let period = Timespec { tv_sec: 0, tv_nsec: Interrupt::PERIOD.as_nanos() as _ };
    match poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&period)) {
        Ok(ready) => ready > 0,
        Err(error) => error != rustix::io::Errno::INTR,
    }
}

#[cfg(windows)]
fn is_readable(_: &File) -> bool {
    true
}
