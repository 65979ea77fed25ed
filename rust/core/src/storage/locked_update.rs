//! Changes a local file that other processes, on any host, may be changing too.
//!
//! The new version is written to a file of a fixed name, which only one process can create, and
//! is then renamed. Unlike `flock`, that works on every network mount, and leaves nothing behind.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use same_file::Handle;

use super::own_files::Change;
use crate::{Error, Interrupt, Result};

/// A lock that stays unchanged for so long is that of a process that has died.
const STALE_AFTER: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 10 });

pub fn update(path: &Path, change: Change, interrupt: &Interrupt) -> Result<()> {
    let failed = |error| Error::write(&path.to_string_lossy().into(), &error);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let lock_path = path.with_file_name(format!(".{name}.lock"));
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
    loop {
        let mut lock = Lock::take(&lock_path, interrupt)?.map_err(failed)?;
        let old = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            old => old.map_err(failed)?,
        };
        let Some(new) = change(&old)? else { return Ok(()) };
        let file = lock.file.as_file_mut();
        file.write_all(&new).and_then(|()| file.sync_all()).map_err(failed)?;
        if lock.is_held() {
            return fs::rename(&lock_path, path).map_err(failed);
        }
    }
}

struct Lock {
    path: PathBuf,
    file: Handle,
}

impl Lock {
    fn take(path: &Path, interrupt: &Interrupt) -> Result<io::Result<Lock>> {
        // The mount's clock may differ from ours, so its times are only compared with each other.
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            match File::create_new(path).and_then(Handle::from_file) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                file => return Ok(file.map(|file| Lock { path: path.into(), file })),
            }
            let modified = path.symlink_metadata().and_then(|lock| lock.modified()).ok();
            if modified != seen {
                (seen, since) = (modified, Instant::now());
            } else if since.elapsed() > STALE_AFTER {
                match fs::remove_file(path) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Ok(Err(error)),
                    _ => since = Instant::now(),
                }
            }
            interrupt.check()?;
            std::thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
        }
    }

    /// Not once it is renamed, or has been taken for stale.
    fn is_held(&self) -> bool {
        Handle::from_path(&self.path).is_ok_and(|present| present == self.file)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_held() {
            _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(path: &Path, byte: u8, meanwhile: impl Fn()) {
        let change = |old: &[u8]| {
            meanwhile();
            Ok(Some([old, &[byte]].concat()))
        };
        update(path, &change, &Interrupt::never()).unwrap();
    }

    #[test]
    fn a_writer_whose_lock_was_taken_for_stale_undoes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (path, is_first) = (folder.path().join("a"), std::cell::Cell::new(true));
        append(&path, 2, || {
            if is_first.replace(false) {
                append(&path, 1, || ());
            }
        });
        assert_eq!(fs::read(&path).unwrap(), [1, 2]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
