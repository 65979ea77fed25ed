//! Keeps a cache folder within its size, among all processes that use it.
//!
//! A ledger holds the sum of the files' lengths, and its lock guards every change of a length. It
//! is raised before a file grows, so a kill can only leave it too high, which the next count mends.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::process::{PerProcess, lock};
use crate::storage::own_files::create_private_folder;

/// It holds the version of the layout.
pub const SUFFIX: &str = "slcache1";
const LEDGER: &str = "shardline-cache.ledger";
/// So many pauses of a millisecond, after which a write is given up. The holder may be stopped.
const LOCK_TRIES: usize = 5000;

pub struct DiskCache {
    pub folder: PathBuf,
    limit: u64,
    /// Threads wait here, so that only one in each process polls the ledger's lock. It holds
    /// the time at which that last failed.
    turn: PerProcess<Mutex<Option<Instant>>>,
}

impl DiskCache {
    pub fn open(folder: &Path, limit: Option<u64>) -> io::Result<DiskCache> {
        create_private_folder(folder)?;
        let (folder, turn) = (std::path::absolute(folder)?, PerProcess::default());
        let mut cache = DiskCache { folder, limit: limit.unwrap_or(u64::MAX), turn };
        let mut ledger = Ledger::lock(&cache.folder)?;
        // A corrupt ledger must not raise the default limit.
        let most = cache.limit.min(fs4::total_space(&cache.folder)?);
        let used = ledger.read().filter(|&used| used <= most);
        let used = used.map_or_else(|| cache.make_room(0), Ok)?;
        ledger.write(used)?;
        if limit.is_none() {
            cache.limit = (fs4::available_space(&cache.folder)? + used) / 2;
        }
        Ok(cache)
    }

    /// Opens `path` for writing, with at least `length` bytes.
    pub fn claim(&self, path: &Path, length: u64) -> io::Result<File> {
        if length > self.limit {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut failed = lock(self.turn.get());
        if failed.is_some_and(|failed| failed.elapsed() < Duration::from_secs(60)) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut ledger =
            Ledger::lock(&self.folder).inspect_err(|_| *failed = Some(Instant::now()))?;
        let growth = || length.saturating_sub(path.metadata().map_or(0, |file| file.len()));
        let used = ledger.read().filter(|used| used.saturating_add(growth()) <= self.limit);
        let used = used.map_or_else(|| self.make_room(length), Ok)?;
        let growth = growth();
        ledger.write(used + growth)?;
        let file = open_for_update(path)?;
        if growth > 0 {
            file.set_len(length)?;
        }
        Ok(file)
    }

    /// Counts the files, and if `wanted` more bytes do not fit, deletes the oldest. Gives what is left.
    fn make_room(&self, wanted: u64) -> io::Result<u64> {
        let ours = std::fs::read_dir(&self.folder)?.flatten().filter_map(|entry| {
            let path =
                Some(entry.path()).filter(|path| path.extension() == Some(SUFFIX.as_ref()))?;
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), path))
        });
        let mut files: Vec<_> = ours.collect();
        files.sort_unstable();
        let mut used = files.iter().map(|(_, length, _)| length).sum::<u64>();
        // A tenth is freed, so that the folder is not listed for every write.
        let goal =
            if used + wanted > self.limit { self.limit - self.limit / 10 } else { self.limit };
        for (_, length, path) in files {
            if used + wanted > goal && std::fs::remove_file(path).is_ok() {
                used -= length;
            }
        }
        if used + wanted > self.limit { Err(io::ErrorKind::StorageFull.into()) } else { Ok(used) }
    }
}

fn open_for_update(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

struct Ledger(File);

impl Ledger {
    fn lock(folder: &Path) -> io::Result<Ledger> {
        // The folder may have been cleared away meanwhile.
        create_private_folder(folder)?;
        let file = open_for_update(&folder.join(LEDGER))?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Err(std::fs::TryLockError::WouldBlock) => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                // Where a file system has no locks, the limit is kept only roughly.
                _ => return Ok(Ledger(file)),
            }
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "another process holds its lock"))
    }

    /// The sum, if its complement follows it.
    fn read(&mut self) -> Option<u64> {
        let mut words = [0u64; 2];
        self.0.read_exact(bytemuck::cast_slice_mut(&mut words)).ok()?;
        (words[0] == !words[1]).then_some(words[0])
    }

    fn write(&mut self, used: u64) -> io::Result<()> {
        self.0.rewind()?;
        self.0.write_all(bytemuck::cast_slice(&[used, !used]))
    }
}

impl Drop for Ledger {
    /// Closing would not do, if a forked child has the descriptor too.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
