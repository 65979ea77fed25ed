//! Index files and manifests: read in one request, and changed without undoing another writer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Object;
use super::failure::{Failure, may_mean_absence};
use super::headers::text;
use super::runtime::run;
use super::stores::{Condition, Upload, Writing};
use crate::error::ENOENT;
use crate::storage::own_files::Change;
use crate::{Error, Interrupt, Result};

const MAX_BYTES: usize = 2 << 30;
const MAX_ROUNDS: u32 = 200;
const MIN_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(5);

impl Object {
    /// `None` if it is not there, or has none of `starts`: a server may answer any name with a
    /// shard or a page.
    pub fn side_file(
        self: &Arc<Self>,
        starts: &[&[u8]],
        interrupt: &Interrupt,
    ) -> Result<Option<Vec<u8>>> {
        if self.is_listed_as_absent() {
            return Ok(None);
        }
        match run(self.clone().fetch(starts.iter().map(|&start| start.into()).collect()), interrupt)
        {
            Err(Error::Read { errno: Some(ENOENT), .. }) => {
                self.side_files
                    .get()
                    .inspect(|files| files.note_absent(&self.address.literal_key()));
                Ok(None)
            }
            Err(error) if may_mean_absence(&error) => Ok(None),
            fetched => Ok(fetched?.map(|(bytes, _)| bytes)),
        }
    }

    /// With the condition that it has not changed since.
    async fn fetch(self: Arc<Self>, starts: Vec<Vec<u8>>) -> Result<Option<(Vec<u8>, Condition)>> {
        let live = self.bucket.live()?;
        let attempt = || async {
            let _turn = live.turns.acquire().await;
            let (mut reply, mut bytes) = (self.request(None).await?, Vec::new());
            while let Some(more) = live.transport.receive(&mut reply).await? {
                bytes.extend_from_slice(&more);
                let fits = |start: &Vec<u8>| bytes.starts_with(start) || start.starts_with(&bytes);
                if !starts.iter().any(fits) {
                    return Ok(None);
                }
                if bytes.len() > MAX_BYTES {
                    return Err(Failure::Lasting("it is larger than 2 GiB".into()));
                }
            }
            let version = text(reply.headers(), self.bucket.scheme.version_header);
            let strong = version.filter(|version| !version.starts_with("W/"));
            let condition = strong.map_or(Condition::None, |tag| Condition::Unchanged(tag.into()));
            Ok(starts.iter().any(|start| bytes.starts_with(start)).then_some((bytes, condition)))
        };
        self.retry().until_done(attempt).await
    }

    /// Writes on the condition that nobody else has, until a read shows that nothing is left to
    /// change. That read also catches most overlaps on a server that ignores conditions.
    pub fn update(self: &Arc<Self>, change: Change, interrupt: &Interrupt) -> Result<()> {
        let (mut is_written, mut unmet) = (false, None);
        for round in 0..MAX_ROUNDS {
            let started = Instant::now();
            let (old, condition, absence) = match run(self.clone().fetch(vec![vec![]]), interrupt) {
                // Credentials may allow only writing.
                Err(error) if may_mean_absence(&error) && is_written => return Ok(()),
                Err(error) if may_mean_absence(&error) => (Vec::new(), Condition::New, Some(error)),
                fetched => {
                    let (old, condition) = fetched?.expect("every start fits");
                    (old, condition, None)
                }
            };
            let Some(new) = change(&old)? else { return Ok(()) };
            // Some stores refuse every condition of a kind.
            let is_futile = unmet.take().is_some_and(|unmet| unmet == condition);
            // A refusal may hide a file, which only a cloud is sure to keep from being replaced.
            if let Some(Error::Read { url, cause, errno }) = absence
                && errno != Some(ENOENT)
                && (is_futile || self.bucket.scheme.writing == Writing::Whole)
            {
                let cause = format!("it cannot be read, so it is not replaced: {cause}");
                return Err(Error::Write { url, cause, errno });
            }
            let condition = if is_futile { Condition::None } else { condition };
            is_written = run(self.clone().put_if(new.into(), condition.clone()), interrupt)?;
            unmet = (!is_written).then_some(condition);
            let spread = f64::from(1 << round.min(6)) * fastrand::f64();
            let pause = started.elapsed().max(MIN_PAUSE).mul_f64(2.0 + spread).min(MAX_PAUSE);
            let sleep = async move {
                tokio::time::sleep(pause).await;
                Ok(())
            };
            run(sleep, interrupt)?;
        }
        Err(Error::cannot_read(&self.url, "other writers keep changing it; try again later"))
    }

    /// Whether the condition was understood, and held.
    async fn put_if(self: Arc<Self>, bytes: Bytes, condition: Condition) -> Result<bool> {
        let is_conditional = condition != Condition::None;
        let step = Upload::Whole { bytes, condition };
        let is_unmet = |failure: &Failure| {
            let is_lasting = !failure.is_transient() && !failure.is_denial();
            failure.is_conflict() || is_lasting && matches!(failure.status(), Some(400 | 404 | 501))
        };
        let attempt = || async {
            match self.attempt(&step).await {
                Err(failure) if is_conditional && is_unmet(&failure) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        self.retry().until_done(attempt).await
    }
}
