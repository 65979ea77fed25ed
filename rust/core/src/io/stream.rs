//! Sources that are read once from front to back: pipes, commands and the caller's own streams.
//!
//! Their `Read` errors wrap an [`Error`], so that it passes through a decompressor intact.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Error, Result};

pub type Stream = Box<dyn Read + Send>;

/// Called now and then during a long wait; an error ends the wait.
#[derive(Clone)]
pub struct Interrupt(Arc<dyn Fn() -> Result<()> + Send + Sync>);

impl Interrupt {
    /// The longest that a wait goes without a check.
    pub const PERIOD: Duration = Duration::from_millis(40);

    pub fn new(check: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Interrupt(Arc::new(check))
    }

    pub fn never() -> Self {
        Interrupt::new(|| Ok(()))
    }

    /// Cancels once `flag` is set.
    pub fn from_flag(flag: Arc<AtomicBool>) -> Self {
        Interrupt::new(
            move || if flag.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) },
        )
    }

    pub fn check(&self) -> Result<()> {
        (self.0)()
    }
}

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
    let child = os::shell(command).stdin(Stdio::null()).stdout(input).spawn().map_err(failed)?;
    Ok(Box::new(Running { pipe, child, parent: std::process::id() }))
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
struct Running {
    pipe: Pipe,
    child: Child,
    parent: u32,
}

/// Fails if the command does.
pub fn wait_for(child: &mut Child, url: &Arc<str>, interrupt: &Interrupt) -> Result<()> {
    let mut pause = Duration::from_micros(50);
    loop {
        match child.try_wait().map_err(|error| Error::read(url, &error))? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => {
                let cause = format!("the command failed ({status}); see its error output");
                return Err(Error::Read { url: url.clone(), cause, errno: None });
            }
            None => interrupt.check()?,
        }
        std::thread::sleep(pause);
        pause = Interrupt::PERIOD.min(pause * 2);
    }
}

/// Kills the command if it still runs, and this is the process that started it.
pub fn end(child: &mut Child, parent: u32) {
    if parent == std::process::id() && matches!(child.try_wait(), Ok(None)) {
        os::kill(child);
        let _ = child.wait();
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.parent != std::process::id() {
            let cause = "the command's output belongs to the process that this one was forked from; open the source again here";
            return Err(io::Error::other(Error::Read {
                url: self.pipe.url.clone(),
                cause: cause.into(),
                errno: None,
            }));
        }
        let count = self.pipe.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            wait_for(&mut self.child, &self.pipe.url, &self.pipe.interrupt)
                .map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        end(&mut self.child, self.parent);
    }
}

#[cfg(unix)]
pub mod os {
    use std::os::fd::AsFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::os::unix::process::CommandExt;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::process::{Pid, Signal, kill_process_group};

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

    /// The command gets a process group, so that a whole pipeline can be ended.
    pub fn shell(command: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(command).process_group(0);
        shell
    }

    pub fn kill(child: &mut Child) {
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    }
}

#[cfg(windows)]
pub mod os {
    use std::os::windows::io::AsHandle;
    use std::os::windows::process::CommandExt;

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

    pub fn shell(command: &str) -> Command {
        let mut shell = Command::new("cmd");
        shell.arg("/C").raw_arg(command);
        shell
    }

    pub fn kill(child: &mut Child) {
        let _ = child.kill();
    }
}
