//! A remote object as a file that can seek.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::runtime::{Task, run, wait};
use super::{Download, Object};
use crate::storage::stream::Stream;
use crate::storage::{Input, Seekable, Stamp};
use crate::{Interrupt, Result};

/// Many shards are scanned at once, so each gets few requests.
const SCAN_REQUESTS: usize = 3;

pub struct RemoteFile {
    pub object: Arc<Object>,
    stamp: Stamp,
    interrupt: Interrupt,
}

impl RemoteFile {
    /// `None` if the server gives no ranges.
    pub fn open(object: &Arc<Object>, interrupt: &Interrupt) -> Result<Option<Arc<RemoteFile>>> {
        let version = object.version_now(interrupt)?;
        let modified = xxh3_64(version.tag.as_deref().unwrap_or_default().as_bytes());
        Ok(version.size.filter(|_| version.has_ranges).map(|size| {
            let (object, interrupt) = (object.clone(), interrupt.clone());
            Arc::new(RemoteFile { object, stamp: Stamp { size, modified }, interrupt })
        }))
    }

    /// At most the first `length` bytes, as far as they come with looking the object up.
    pub fn first_bytes(
        object: &Arc<Object>,
        length: u64,
        interrupt: &Interrupt,
    ) -> Result<Vec<u8>> {
        let object = object.clone();
        run(async move { object.pin_with_start(length).await }, interrupt)
    }

    /// The bytes of every range. Each group is one request, and all are made at once.
    pub fn read_groups(&self, groups: Vec<Vec<Range<u64>>>) -> Result<Vec<Bytes>> {
        let tasks = groups.into_iter().map(|group| {
            let object = self.object.clone();
            Task::spawn(async move { object.read(&group).await })
        });
        let mut parts = Vec::new();
        for task in tasks.collect::<Result<Vec<_>>>()? {
            parts.extend(wait(task, &self.interrupt)?);
        }
        Ok(parts)
    }
}

impl Seekable for RemoteFile {
    fn url(&self) -> &Arc<str> {
        &self.object.url
    }

    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        self.read_groups(vec![vec![range]]).map(|parts| buffer.copy_from_slice(&parts[0]))
    }

    fn read_joined(&self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        Ok(self.read_groups(ranges.iter().map(|range| vec![range.clone()]).collect())?.concat())
    }

    /// Every reply has been checked.
    fn verify(&self, _: Stamp, _: u64) -> Result<()> {
        Ok(())
    }

    fn stream_for_scan(&self) -> Result<Option<Stream>> {
        let download = Download::begin(&self.object, &self.interrupt, 1)?;
        Ok(Some(Box::new(download.at_most(SCAN_REQUESTS))))
    }
}

impl Download {
    /// Waits for the first bytes.
    pub fn into_input(mut self) -> Result<Input> {
        self.receive()?;
        let file = RemoteFile::open(&self.object, &self.interrupt)?;
        let (url, interrupt) = (self.object.url.clone(), self.interrupt.clone());
        let input = Input::from_stream(url, Box::new(self)).interruptible(&interrupt);
        Ok(input.of_file(file.map(|file| file as _)))
    }
}
