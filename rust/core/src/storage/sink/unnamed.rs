//! A local file that gets its name only when it is whole.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::behind::Behind;
use crate::storage::own_files::hidden;

pub struct Unnamed {
    behind: Option<Behind>,
    file: File,
    path: PathBuf,
    /// Where the system cannot make a file without any name, the hidden one that it has meanwhile.
    interim: Option<TempPath>,
}

impl Unnamed {
    pub fn create(path: &Path) -> io::Result<Unnamed> {
        // A link is written through, as opening it would.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        #[cfg(target_os = "linux")]
        if let Some(file) = create_unnamed(folder) {
            return Ok(Unnamed { behind: None, file, path, interim: None });
        }
        let (file, interim) = hidden(&path, |path| File::create_new(path))?;
        Ok(Unnamed { behind: None, file, path, interim: Some(interim) })
    }

    /// Appends `buffer` in the background, and leaves it empty.
    pub fn write_behind(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let behind = self.behind.take().map_or_else(|| Behind::start(&self.file), Ok)?;
        self.behind.insert(behind).swap(buffer)
    }

    /// The file, once it has all that was appended.
    pub fn settled(&mut self) -> io::Result<&mut File> {
        self.behind.iter_mut().try_for_each(Behind::settle).map(|()| &mut self.file)
    }

    /// Puts it on the disk under a hidden name, and gives that with the name that it is to have.
    pub fn finish(mut self) -> io::Result<(TempPath, PathBuf)> {
        self.settled()?;
        let Unnamed { file, path, interim, .. } = self;
        if let Ok(old) = path.metadata() {
            _ = file.set_permissions(old.permissions());
        }
        // Also the moment at which some file systems first tell that the disk is full.
        file.sync_data()?;
        let interim = match interim {
            Some(interim) => interim,
            None => hidden(&path, |name| link(&file, name))?.1,
        };
        Ok((interim, path))
    }
}

/// Such a file vanishes with its process, however that ends.
#[cfg(target_os = "linux")]
fn create_unnamed(folder: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from(0o666)).ok()?);
    by_descriptor(&file).exists().then_some(file)
}

#[cfg(target_os = "linux")]
fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD};
    Ok(rustix::fs::linkat(CWD, by_descriptor(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
