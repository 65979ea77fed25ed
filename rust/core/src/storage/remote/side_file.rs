//! Index files and manifests: read in one request, and changed without undoing another writer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Object;
use super::failure::{Failure, may_mean_absence};
use super::headers::text;
use super::runtime::run;
use super::stores::{Condition, Upload};
use crate::error::ENOENT;
use crate::storage::own_files::Change;
use crate::{Error, Interrupt, Result};

const MAX_BYTES: usize = 2 << 30;
const MAX_ROUNDS: u32 = 200;
const MAX_STALE_READS: usize = 6;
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
        if self.is_listed_as_absent() || self.is_missing.get().is_some() {
            return Ok(None);
        }
        match run(self.clone().fetch(starts.iter().map(|&start| start.into()).collect()), interrupt)
        {
            Err(Error::Read { errno: Some(ENOENT), .. }) => {
                _ = self.is_missing.set(());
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
    /// change. Returns whether it may have undone another writer's change, as it can on a server
    /// that does not enforce conditions.
    pub fn update(self: &Arc<Self>, change: Change, interrupt: &Interrupt) -> Result<bool> {
        let (mut is_written, mut may_have_undone, mut unmet) = (false, false, Vec::new());
        for round in 0..MAX_ROUNDS {
            let started = Instant::now();
            let (old, condition, refusal) = match run(self.clone().fetch(vec![vec![]]), interrupt) {
                // Credentials may allow only writing.
                Err(error) if may_mean_absence(&error) && is_written => return Ok(false),
                Err(Error::Read { errno: Some(ENOENT), .. }) => (Vec::new(), Condition::New, None),
                Err(error) if may_mean_absence(&error) => (Vec::new(), Condition::New, Some(error)),
                fetched => {
                    let (old, condition) = fetched?.expect("every start fits");
                    (old, condition, None)
                }
            };
            let Some(new) = change(&old)?.map(Bytes::from) else { return Ok(may_have_undone) };
            unmet.retain(|earlier| *earlier == condition);
            let unreadable = |refusal| match refusal {
                Error::Read { url, cause, errno } => {
                    let cause = format!("it cannot be read, so it is not replaced: {cause}");
                    Err(Error::Write { url, cause, errno })
                }
                other => Err(other),
            };
            let refusal = match refusal {
                Some(refusal) if !unmet.is_empty() || self.tells_absence(interrupt)? => {
                    return unreadable(refusal);
                }
                refusal => refusal,
            };
            if unmet.len() == MAX_STALE_READS {
                let cause = "the server keeps sending a version of it that is not the present one";
                return Err(Error::cannot_read(&self.url, cause));
            }
            // Some versions of Ceph take an ETag only without its quotes.
            let sent = match &condition {
                Condition::Unchanged(tag) if unmet.len() % 2 == 1 => {
                    Condition::Unchanged(tag.trim_matches('"').into())
                }
                condition => condition.clone(),
            };
            let put = |condition| run(self.clone().put_if(new.clone(), condition), interrupt);
            is_written = match (put(sent.clone())?, refusal) {
                (Some(is_met), _) => is_met,
                (None, Some(refusal)) => return unreadable(refusal),
                (None, None) => {
                    may_have_undone = true;
                    put(Condition::None)?.is_some()
                }
            };
            // The condition is false by now, so only a server that ignores it writes again.
            if is_written && !may_have_undone && !self.bucket.scheme.is_web() {
                may_have_undone = sent == Condition::None || put(sent)? != Some(false);
            }
            unmet.extend((!is_written).then_some(condition));
            let spread = f64::from(1 << round.min(6)) * fastrand::f64();
            let pause = started.elapsed().max(MIN_PAUSE).mul_f64(3.0 + spread).min(MAX_PAUSE);
            let sleep = async move {
                tokio::time::sleep(pause).await;
                Ok(())
            };
            run(sleep, interrupt)?;
        }
        Err(Error::cannot_read(&self.url, "other writers keep changing it; try again later"))
    }

    /// Whether the server answers 404 for a missing file, so that its refusal hides one.
    fn tells_absence(&self, interrupt: &Interrupt) -> Result<bool> {
        let absent = self.parent().join(&format!("shardline-{:016x}", fastrand::u64(..)));
        Ok(absent.exists(interrupt)? == Some(false))
    }

    /// Whether the condition held. `None` if the store takes no such condition.
    async fn put_if(self: Arc<Self>, bytes: Bytes, condition: Condition) -> Result<Option<bool>> {
        let (is_conditional, expects_one) =
            (condition != Condition::None, matches!(condition, Condition::Unchanged(_)));
        let step = Upload::Whole { bytes, condition };
        let attempt = || async {
            let Err(failure) = self.attempt(&step).await else { return Ok(Some(true)) };
            match failure.status() {
                _ if !is_conditional || failure.is_transient() || failure.is_denial() => {
                    Err(failure)
                }
                Some(400 | 501) => Ok(None),
                status if failure.is_conflict() || expects_one && status == Some(404) => {
                    Ok(Some(false))
                }
                _ => Err(failure),
            }
        };
        self.retry().until_done(attempt).await
    }
}
