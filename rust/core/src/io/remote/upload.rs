//! Writes an object, in parts where the store takes them. It appears only once all are there.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::Object;
use super::failure::Failure;
use super::retry::Retry;
use super::runtime::{Task, run, wait};
use super::stores::{Store, Upload};
use crate::Interrupt;
use crate::{Error, Result};

const PART_BYTES: usize = 16 << 20;
/// S3 takes no more.
const MOST_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 8;

impl Object {
    pub fn write(self: &Arc<Self>, bytes: Bytes, interrupt: &Interrupt) -> Result<()> {
        let outcome = if bytes.len() > PART_BYTES
            && self.bucket.scheme.writing == super::stores::Writing::InParts
        {
            self.write_parts(&bytes, interrupt)
        } else {
            run(self.clone().send(Upload::Whole(bytes)), interrupt).map(drop)
        };
        outcome.map_err(Error::in_writing)
    }

    fn write_parts(self: &Arc<Self>, bytes: &Bytes, interrupt: &Interrupt) -> Result<()> {
        let id = run(self.clone().send(Upload::Begin), interrupt)?;
        let finish = || {
            let (mut pending, mut parts) = (VecDeque::new(), Vec::new());
            for (number, part) in
                bytes.chunks(PART_BYTES.max(bytes.len().div_ceil(MOST_PARTS))).enumerate()
            {
                if pending.len() == PARTS_AT_ONCE {
                    parts
                        .extend(pending.pop_front().map(|task| wait(task, interrupt)).transpose()?);
                }
                let part = Upload::Part { id: id.clone(), number, bytes: bytes.slice_ref(part) };
                pending.push_back(Task::spawn(self.clone().send(part))?);
            }
            for task in pending {
                parts.push(wait(task, interrupt)?);
            }
            run(self.clone().send(Upload::Complete { id: id.clone(), parts }), interrupt).map(drop)
        };
        finish().inspect_err(|_| {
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
        Retry::new(&self.bucket, &self.url).until_done(|| self.attempt(&step)).await
    }

    async fn attempt(&self, step: &Upload) -> Result<String, Failure> {
        let send =
            |store: Arc<dyn Store>| async move { store.upload(&self.address, step.clone()).await };
        self.bucket.with(send).await
    }
}
