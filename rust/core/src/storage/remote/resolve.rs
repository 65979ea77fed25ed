//! Spends one of the Hugging Face Hub's rate-limited `/resolve/` requests on all ranges of a file.
//!
//! The Hub redirects to a signed URL, which is good for about an hour. If the request had a range,
//! it is good for that range alone.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::{Response, Url};
use tokio::sync::Mutex;

use super::address::Address;
use super::failure::Failure;
use super::stores::Store;
use super::transport::{Transport, redirect};
use crate::runtime::process::PerProcess;

/// How long each range is resolved after a URL for all of them was refused.
const FALLBACK_TIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Resolver(PerProcess<Mutex<State>>);

#[derive(Default)]
enum State {
    #[default]
    Unknown,
    Resolved(Arc<Url>),
    /// It also counts for the requests that were waiting at that time.
    Failed(Instant, Failure),
    EachRangeUntil(Instant),
}

impl Resolver {
    /// One try.
    pub async fn get(
        &self,
        transport: &Transport,
        store: &dyn Store,
        at: &Address,
        range: Range<u64>,
    ) -> Result<Response, Failure> {
        let request = || store.request(at, Some(range.clone()));
        let mut refused = None;
        while let Some((target, is_fresh)) = self.target(transport, store, at, refused).await? {
            let mut direct = request().await?;
            redirect(&mut direct, Url::clone(&target))?;
            match transport.send(direct).await {
                Err(failure) if !failure.is_transient() && failure.status() != Some(416) => {}
                outcome => return outcome,
            }
            if is_fresh {
                let reply = transport.send(request().await?).await?;
                *self.0.get().lock().await = State::EachRangeUntil(Instant::now() + FALLBACK_TIME);
                return Ok(reply);
            }
            refused = Some(target);
        }
        transport.send(request().await?).await
    }

    /// The URL for all ranges, other than `refused`, and whether this call has asked for it.
    async fn target(
        &self,
        transport: &Transport,
        store: &dyn Store,
        at: &Address,
        refused: Option<Arc<Url>>,
    ) -> Result<Option<(Arc<Url>, bool)>, Failure> {
        let waiting_since = Instant::now();
        let mut state = self.0.get().lock().await;
        match &*state {
            State::Resolved(target) if refused.is_none_or(|old| !Arc::ptr_eq(&old, target)) => {
                return Ok(Some((target.clone(), false)));
            }
            State::Failed(at, failure) if *at > waiting_since => return Err(failure.clone()),
            State::EachRangeUntil(end) if Instant::now() < *end => return Ok(None),
            _ => {}
        }
        // A renamed repository, or a mirror, leads to another such URL first.
        let is_resolve = |url: &Url| url.path().contains("/resolve/");
        let target =
            transport.locate(store.request(at, None).await?, is_resolve).await.map(Arc::new);
        *state = match &target {
            Ok(target) => State::Resolved(target.clone()),
            Err(failure) => State::Failed(Instant::now(), failure.clone()),
        };
        target.map(|target| Some((target, true)))
    }
}
