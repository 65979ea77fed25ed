//! When to try a failed request again.

use std::sync::Arc;
use std::time::Duration;

use super::bucket::Bucket;
use super::failure::Failure;
use crate::Result;
use crate::error::Printable;
use crate::runtime::log;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_ASKED: Duration = Duration::from_secs(300);

pub struct Retry<'a> {
    bucket: &'a Bucket,
    url: &'a Arc<str>,
    retries: u32,
    failures: u32,
}

impl<'a> Retry<'a> {
    pub fn new(bucket: &'a Bucket, url: &'a Arc<str>, retries: u32) -> Self {
        Retry { bucket, url, retries, failures: 0 }
    }

    /// Failures count only while no byte is gained.
    pub fn note_progress(&mut self) {
        self.failures = 0;
    }

    /// Pauses before the next try, or gives up.
    pub async fn after(&mut self, failure: Failure) -> Result<()> {
        self.failures += 1;
        if !failure.is_transient() || self.failures > self.retries {
            return Err(failure.into_error(self.url, self.failures, &self.bucket.access_advice()));
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (self.failures - 1).min(10)));
        // Ranks that failed together must not come back together.
        let pause = pause.mul_f64(0.75 + fastrand::f64() / 2.0);
        let asked = match failure {
            Failure::Status { retry_after: Some(asked), .. } => asked.min(LONGEST_ASKED),
            _ => Duration::ZERO,
        };
        let (pause, url) = (pause.max(asked), Printable(self.url.as_bytes()));
        let (number, retries) = (self.failures, self.retries);
        log::debug(format!("{url}: {failure}; retry {number} of {retries} in {pause:.1?}"));
        tokio::time::sleep(pause).await;
        Ok(())
    }

    pub async fn until_done<T, F>(mut self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(failure) => self.after(failure).await?,
            }
        }
    }
}
