//! The last step of written bytes, for each kind of target.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use super::pending::Content;
use super::unnamed::Unnamed;
use super::{CallerSink, Target};
use crate::storage::Location;
use crate::storage::command::Running;
use crate::storage::remote::Object;
use crate::storage::stream::{duplicate, widened};
use crate::{Error, Interrupt, Result};

pub enum Backend {
    Local(Unnamed),
    /// Gathered in a temporary file, so that any part can be sent again.
    Remote(File, Arc<Object>),
    /// Standard output, a FIFO or a device.
    Stream(File),
    /// The command comes first, so that it is ended before it could see its input end.
    Command(Running, File),
    Caller(Arc<dyn CallerSink>),
}

impl Backend {
    pub fn open(target: &Target, overwrite: bool, interrupt: &Interrupt) -> Result<Backend> {
        let url = target.shown();
        let opened = match target {
            Target::Location(Location::Local(path)) if is_stream(path) => {
                open_stream(path, interrupt)?.map(Backend::Stream)
            }
            Target::Location(location) if !overwrite && location.is_taken(interrupt)? => {
                return Err(Error::exists(url));
            }
            Target::Location(Location::Local(path)) => Unnamed::create(path).map(Backend::Local),
            Target::Location(Location::Remote(object)) => {
                tempfile::tempfile().map(|file| Backend::Remote(file, object.clone()))
            }
            Target::Stdout => duplicate(&io::stdout()).map(widened).map(Backend::Stream),
            Target::Command(command) => io::pipe().and_then(|(output, input)| {
                let pipe = widened(duplicate(&input)?);
                let running = Running::start(command, output.into(), Stdio::inherit())?;
                Ok(Backend::Command(running, pipe))
            }),
            Target::Caller(caller) => Ok(Backend::Caller(caller.clone())),
        };
        opened.map_err(|error| Error::write(&url, &error))
    }

    pub fn write(&mut self, mut bytes: &[u8], url: &Arc<str>, interrupt: &Interrupt) -> Result<()> {
        let file = match self {
            Backend::Caller(caller) => return caller.write_all(bytes),
            Backend::Local(_) if bytes.is_empty() => return Ok(()),
            Backend::Local(file) => file.settled().map_err(|e| Error::write(url, &e))?,
            Backend::Remote(file, _) | Backend::Stream(file) | Backend::Command(_, file) => file,
        };
        while !bytes.is_empty() {
            match file.write(bytes) {
                Ok(0) => return Err(Error::write(url, &ErrorKind::WriteZero.into())),
                Ok(count) => bytes = &bytes[count..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => return Err(Error::write(url, &error)),
            }
            // A signal ends a write to a full pipe early.
            if !bytes.is_empty() {
                interrupt.check()?;
            }
        }
        Ok(())
    }

    /// A stream is done with this. A file has yet to get its name.
    pub fn finish(self, url: &Arc<str>, interrupt: &Interrupt) -> Result<Option<Content>> {
        match self {
            Backend::Local(file) => {
                let (interim, path) = file.finish().map_err(|error| Error::write(url, &error))?;
                Ok(Some(Content::Local(interim, path)))
            }
            Backend::Remote(file, object) => Ok(Some(Content::Remote(file, object))),
            Backend::Stream(_) => Ok(None),
            Backend::Command(mut running, pipe) => {
                drop(pipe);
                running.wait(url, interrupt).map_err(Error::in_writing).map(|()| None)
            }
            Backend::Caller(caller) => caller.flush().map(|()| None),
        }
    }
}

/// A descriptor's own name may lead to a regular file, which is not ours to replace.
fn is_stream(path: &Path) -> bool {
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|start| path.starts_with(start));
    is_descriptor || path.exists() && !path.is_file()
}

/// Waits for a FIFO to have a reader, which a plain open would do past any interrupt.
fn open_stream(path: &Path, interrupt: &Interrupt) -> Result<io::Result<File>> {
    #[cfg(unix)]
    while path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        use rustix::fs::{Mode, OFlags, fcntl_setfl, open};
        match open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(rustix::io::Errno::NXIO) => interrupt.check()?,
            Err(error) => return Ok(Err(error.into())),
            Ok(fifo) => {
                _ = fcntl_setfl(&fifo, OFlags::APPEND);
                return Ok(Ok(fifo.into()));
            }
        }
        std::thread::sleep(Interrupt::PERIOD);
    }
    interrupt.check().map(|()| File::options().append(true).open(path))
}
