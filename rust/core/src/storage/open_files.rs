//! The local files that stay open for reads by position.
//!
//! The limit on descriptors is the process's, so all data sets share one budget.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use super::LocalFile;
use crate::Result;
use crate::runtime::cache::Cache;
use crate::runtime::process::descriptor_limit;

const MAX_OPEN_FILES: u64 = 4096;
/// Where the rest of the program has many files open too, each of ours pushes out this many.
const CROWDED_COST: u64 = 16;

/// Those of one data set, which are closed with it.
pub struct OpenFiles {
    keys: Range<u64>,
}

static ALL: LazyLock<Cache<LocalFile>> = LazyLock::new(|| Cache::new(0));

impl OpenFiles {
    pub fn new(count: usize) -> OpenFiles {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        // A default shuffle window lies in some 650 of 1,024 shards.
        ALL.set_budget((descriptor_limit() / 8 * 5).clamp(1, MAX_OPEN_FILES));
        let first = NEXT_KEY.fetch_add(count as u64, Relaxed);
        OpenFiles { keys: first..first + count as u64 }
    }

    pub fn get(
        &self,
        number: usize,
        open: impl FnOnce() -> Result<LocalFile>,
    ) -> Result<Arc<LocalFile>> {
        ALL.get(self.keys.start + number as u64, || {
            let file = open()?;
            let cost = if is_crowded(&file) { CROWDED_COST } else { 1 };
            Ok((file, cost))
        })
    }
}

/// A new descriptor gets the lowest free number, which so tells how many are in use.
fn is_crowded(file: &LocalFile) -> bool {
    #[cfg(unix)]
    let number = std::os::fd::AsRawFd::as_raw_fd(&file.file) as u64;
    #[cfg(not(unix))]
    let (number, _) = (0, file);
    number > descriptor_limit() / 4 * 3
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        ALL.remove(self.keys.clone());
    }
}
