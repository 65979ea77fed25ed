//! Writes an object, in parts where the store takes them. It appears only once all are there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::failure::Failure;
use super::runtime::{Task, run, wait};
use super::stores::{Condition, Store, Upload, Writing};
use super::{Object, RemoteFile};
use crate::error::ENOENT;
use crate::storage::Seekable;
use crate::wording::OVERWRITE;
use crate::{Error, Interrupt, Result};

const PART_BYTES: usize = 16 << 20;
/// S3 takes no more.
const MAX_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 8;
/// How long an upload that was interrupted may take to be aborted.
const SHORT_ABORT: Duration = Duration::from_secs(2);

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
                let whole = |if_new| Upload::Whole {
                    bytes: bytes.clone(),
                    condition: if if_new { Condition::New } else { Condition::None },
                };
                self.finish(whole, &bytes, overwrite, interrupt).map(drop)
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
        Ok(self.exists(interrupt)? == Some(true))
    }

    /// `None` if the store refuses to tell.
    pub(super) fn exists(&self, interrupt: &Interrupt) -> Result<Option<bool>> {
        match RemoteFile::open(&self.unpinned(), interrupt) {
            Err(Error::Read { errno: Some(errno), .. }) => Ok((errno == ENOENT).then_some(false)),
            found => found.map(|_| Some(true)).map_err(Error::in_writing),
        }
    }

    /// Sends the request that makes the object appear. `step` is told whether it is conditional.
    /// Gives `false` if the store has not confirmed it, but has the object.
    fn finish(
        self: &Arc<Self>,
        step: impl Fn(bool) -> Upload,
        bytes: &[u8],
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        // Plain HTTP servers may ignore the condition.
        let exists = if overwrite { None } else { self.exists(interrupt)? };
        if exists == Some(true) {
            return Err(Error::exists(self.url.clone()));
        }
        let (object, conditional, plain) = (self.clone(), step(!overwrite), step(false));
        let may_have_arrived = Arc::new(AtomicBool::new(false));
        let noted = may_have_arrived.clone();
        let send = async move {
            let attempt = || async {
                let outcome = match object.attempt(&conditional).await {
                    Err(failure) if !overwrite && failure.status() == Some(501) => {
                        let cause = format!(
                            "the store cannot refuse to replace an object, and does not tell \
                                     whether this one exists; pass {OVERWRITE}"
                        );
                        exists.ok_or(Failure::Lasting(cause))?;
                        object.attempt(&plain).await
                    }
                    outcome => outcome,
                };
                noted.fetch_or(outcome.as_ref().is_err_and(Failure::is_transient), Relaxed);
                match outcome {
                    Err(failure) if !overwrite && failure.is_conflict() => {
                        Err(Error::exists(object.url.clone()).into())
                    }
                    outcome => outcome,
                }
            };
            object.retry().until_done(attempt).await
        };
        match run(send, interrupt) {
            // A try whose reply was lost may have worked. The next then meets the object, or finds
            // that the upload is gone.
            Err(Error::Read { url, cause, errno } | Error::Write { url, cause, errno })
                if may_have_arrived.load(Relaxed) =>
            {
                // An outage has been waited for long enough.
                let object = if errno.is_some() { self.unpinned() } else { self.with_one_retry() };
                match object.holds(bytes, interrupt) {
                    Ok(true) => Ok(false),
                    Ok(false) | Err(Error::Read { errno: Some(ENOENT), .. }) => {
                        Err(Error::Write { url, cause, errno })
                    }
                    Err(Error::Read { .. }) => {
                        let doubt =
                            "a try that failed may have stored it, and it cannot be read to check";
                        Err(Error::Write {
                            url,
                            cause: format!("{doubt}. The last try: {cause}"),
                            errno,
                        })
                    }
                    Err(interruption) => Err(interruption),
                }
            }
            outcome => outcome.map(|_| true),
        }
    }

    fn holds(self: &Arc<Self>, bytes: &[u8], interrupt: &Interrupt) -> Result<bool> {
        let file = RemoteFile::open(self, interrupt)?;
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
        let id = run(self.clone().begin(), interrupt)?;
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
        match parts.and_then(finish) {
            Ok(true) => Ok(()),
            // The object may have had these bytes before.
            Ok(false) => self.abort(&id, interrupt).map(drop),
            Err(Error::Read { url, mut cause, errno } | Error::Write { url, mut cause, errno }) => {
                if !self.abort(&id, interrupt)? {
                    cause += &format!("; its multipart upload {id} could not be aborted");
                }
                Err(Error::Write { url, cause, errno })
            }
            Err(interruption) => {
                let abort = self.clone().send(Upload::Abort { id });
                let hurried = async { Ok(tokio::time::timeout(SHORT_ABORT, abort).await) };
                _ = run(hurried, &Interrupt::never());
                Err(interruption)
            }
        }
    }

    /// Whether the upload is gone. Parts that are left behind are paid for.
    fn abort(self: &Arc<Self>, id: &str, interrupt: &Interrupt) -> Result<bool> {
        match run(self.clone().send(Upload::Abort { id: id.into() }), interrupt) {
            Err(Error::Read { errno, .. }) => Ok(errno == Some(ENOENT)),
            outcome => outcome.map(|_| true),
        }
    }

    /// Gives the upload's id. A try whose reply was lost may have begun one too, which is aborted.
    async fn begin(self: Arc<Self>) -> Result<String> {
        let (lost, started) = (AtomicUsize::new(0), Instant::now());
        let attempt = || async {
            self.attempt(&Upload::Begin).await.inspect_err(|failure| {
                lost.fetch_add(
                    matches!(failure.status(), None | Some(500 | 502 | 504)).into(),
                    Relaxed,
                );
            })
        };
        let id = self.retry().until_done(attempt).await?;
        let (failures, within) = (lost.into_inner(), started.elapsed());
        if failures > 0 {
            let (at, own) = (&self.address, &id);
            let ask =
                |store: Arc<dyn Store>| async move { store.earlier_uploads(at, own, within).await };
            let earlier = self.retry().until_done(|| self.bucket.with(ask)).await;
            // Any more are another writer's.
            for id in earlier.into_iter().flatten().take(failures) {
                _ = self.clone().send(Upload::Abort { id }).await;
            }
        }
        Ok(id)
    }

    async fn send(self: Arc<Self>, step: Upload) -> Result<String> {
        self.retry().until_done(|| self.attempt(&step)).await
    }

    pub(super) async fn attempt(&self, step: &Upload) -> Result<String, Failure> {
        let send =
            |store: Arc<dyn Store>| async move { store.upload(&self.address, step.clone()).await };
        self.bucket.with(send).await
    }
}
