//! What a sampler and its reading threads share with whoever starts and stops them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::index_lists::IndexLists;
use crate::runtime::process::lock;
use crate::runtime::scheduler::in_parallel;
use crate::source::{ShardKind, Streamed};
use crate::{Interrupt, Result};

const FILES_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Activity {
    is_stopped: Arc<AtomicBool>,
    /// That of a caller who samples on its own thread.
    callers: Option<Interrupt>,
    /// `None` while a loop runs.
    opened: Mutex<Option<Vec<OpenedFile>>>,
    pub lists: IndexLists,
}

struct OpenedFile {
    data: Arc<dyn Streamed>,
    shard: usize,
    version: Option<u64>,
}

impl Activity {
    pub fn within(interrupt: &Interrupt) -> Activity {
        Activity { callers: Some(interrupt.clone()), ..Activity::default() }
    }

    /// It ends the sampler's waits, and makes the readers of its shards pause.
    pub fn set_stopped(&self, is_stopped: bool) {
        self.is_stopped.store(is_stopped, Relaxed);
        self.lists.wake();
    }

    pub fn interrupt(&self) -> Interrupt {
        self.callers.clone().unwrap_or_else(|| Interrupt::from_flag(self.is_stopped.clone()))
    }

    /// From now on, the files that streams open are remembered.
    pub fn watch_files(&self) {
        *lock(&self.opened) = Some(Vec::new());
    }

    pub fn before_opening(&self, data: &Arc<dyn Streamed>, shard: usize) {
        if lock(&self.opened).is_some() && data.shard_kind(shard) == ShardKind::File {
            let version = data.shard_version(shard, &Interrupt::never());
            let file = OpenedFile { data: data.clone(), shard, version };
            if let Some(files) = &mut *lock(&self.opened) {
                files.push(file);
            }
        }
    }

    /// Whether any of those has been rewritten. No more are remembered.
    pub fn have_files_changed(&self) -> Result<bool> {
        let files = lock(&self.opened).take().unwrap_or_default();
        let changes = in_parallel(files.len(), FILES_AT_ONCE, &self.interrupt(), |n, interrupt| {
            let OpenedFile { data, shard, version } = &files[n];
            Ok(data.shard_version(*shard, interrupt) != *version)
        });
        Ok(changes?.contains(&true))
    }
}
