//! Writes an object, in parts where the store takes them. It appears only once all are there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::failure::Failure;
use super::runtime::{Task, run, wait};
use super::stores::{Store, Upload, Writing};
use super::{Object, RemoteFile};
use crate::error::ENOENT;
use crate::storage::Seekable;
use crate::{Error, Interrupt, Result};

const PART_BYTES: usize = 16 << 20;
/// S3 takes no more.
const MAX_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 8;

impl Object {
    /// Unless `overwrite`, the store itself refuses the write if the object exists.
    pub fn write(
        self: &Arc<Self>,
        bytes: Bytes,
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let outcome = match self.bucket.scheme.writing {
            Writing::InParts { max_whole_if_new }
                if bytes.len() > PART_BYTES
                    && (overwrite || bytes.len() as u64 > max_whole_if_new) =>
            {
                self.write_parts(&bytes, overwrite, interrupt)
            }
            _ => {
                let whole = |if_new| Upload::Whole { bytes: bytes.clone(), if_new };
                self.finish(whole, &bytes, overwrite, interrupt)
            }
        };
        outcome.map_err(Error::in_writing)
    }

    pub fn delete(self: &Arc<Self>, interrupt: &Interrupt) -> Result<()> {
        match run(self.clone().send(Upload::Delete), interrupt) {
            Err(Error::Read { errno: Some(ENOENT), .. }) => Ok(()),
            outcome => outcome.map(drop).map_err(Error::in_writing),
        }
    }

    /// Whether it is known to exist. Credentials and presigned URLs may allow only writing.
    pub fn is_taken(&self, interrupt: &Interrupt) -> Result<bool> {
        match RemoteFile::open(&self.unpinned(), interrupt) {
            Err(Error::Read { errno: Some(_), .. }) => Ok(false),
            found => found.map(|_| true).map_err(Error::in_writing),
        }
    }

    /// Sends the request that makes the object appear. `step` is told whether it is conditional.
    fn finish(
        self: &Arc<Self>,
        step: impl Fn(bool) -> Upload,
        bytes: &[u8],
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        // Plain HTTP servers may ignore the condition.
        if !overwrite && self.is_taken(interrupt)? {
            return Err(Error::exists(self.url.clone()));
        }
        let (object, conditional, plain) = (self.clone(), step(!overwrite), step(false));
        let send = async move {
            let may_have_arrived = AtomicBool::new(false);
            let attempt = || async {
                let outcome = match object.attempt(&conditional).await {
                    Err(failure) if !overwrite && failure.status() == Some(501) => {
                        object.attempt(&plain).await
                    }
                    outcome => outcome,
                };
                match outcome {
                    Err(failure) if !overwrite && failure.is_conflict() => Ok(false),
                    outcome => {
                        may_have_arrived.store(true, Relaxed);
                        outcome.map(|_| true)
                    }
                }
            };
            let is_stored = object.retry().until_done(attempt).await?;
            Ok((is_stored, may_have_arrived.into_inner()))
        };
        match run(send, interrupt)? {
            (true, _) => Ok(()),
            // The obstacle may be our own earlier try, whose reply was lost.
            (false, true) if self.holds(bytes, interrupt).unwrap_or(false) => Ok(()),
            _ => Err(Error::exists(self.url.clone())),
        }
    }

    fn holds(&self, bytes: &[u8], interrupt: &Interrupt) -> Result<bool> {
        let file = RemoteFile::open(&self.unpinned(), interrupt)?;
        let Some(file) = file.filter(|file| file.stamp().size == bytes.len() as u64) else {
            return Ok(false);
        };
        for (number, part) in bytes.chunks(PART_BYTES).enumerate() {
            let mut stored = vec![0; part.len()];
            file.read_at(&mut stored, (number * PART_BYTES) as u64)?;
            if stored != part {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn write_parts(
        self: &Arc<Self>,
        bytes: &Bytes,
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let id = run(self.clone().send(Upload::Begin), interrupt)?;
        let part_bytes = PART_BYTES.max(bytes.len().div_ceil(MAX_PARTS));
        let sends = bytes.chunks(part_bytes).enumerate().map(|(number, part)| {
            let part = Upload::Part { id: id.clone(), number, bytes: bytes.slice_ref(part) };
            async { Task::spawn(self.clone().send(part))?.await }
        });
        let finish = |parts: Vec<String>| {
            let complete =
                |if_new| Upload::Complete { id: id.clone(), parts: parts.clone(), if_new };
            self.finish(complete, bytes, overwrite, interrupt)
        };
        let parts = wait(stream::iter(sends).buffered(PARTS_AT_ONCE).try_collect(), interrupt);
        parts.and_then(finish).inspect_err(|_| {
            // One short try, since parts that are left behind are paid for.
            let (object, abort) = (self.clone(), Upload::Abort { id: id.clone() });
            let attempt = async move {
                _ = tokio::time::timeout(Interrupt::PERIOD * 25, object.attempt(&abort)).await;
                Ok(())
            };
            _ = run(attempt, interrupt);
        })
    }

    async fn send(self: Arc<Self>, step: Upload) -> Result<String> {
        self.retry().until_done(|| self.attempt(&step)).await
    }

    async fn attempt(&self, step: &Upload) -> Result<String, Failure> {
        let send =
            |store: Arc<dyn Store>| async move { store.upload(&self.address, step.clone()).await };
        self.bucket.with(send).await
    }
}
