//! Access to one bucket or host, which follows renewed credentials and a corrected region.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::address::Address;
use super::cache::DiskCache;
use super::failure::Failure;
use super::session::Sessions;
use super::settings::Settings;
use super::stores::{Scheme, Store};
use super::transport::Transport;
use crate::runtime::process::{PerProcess, max_reads};
use crate::{Error, Result};

pub struct Bucket {
    pub scheme: &'static Scheme,
    pub retries: u32,
    pub cache: Option<Arc<DiskCache>>,
    /// Tells apart buckets of one name on several servers.
    pub endpoint: String,
    name: String,
    sessions: Sessions,
    timeout: Duration,
    live: PerProcess<OnceLock<Live>>,
}

/// What does not survive a fork.
pub struct Live {
    pub transport: Transport,
    pub turns: Semaphore,
}

impl Bucket {
    /// Reads the environment and checks the options, without a request.
    pub fn new(
        address: &Address,
        mut settings: Settings,
        timeout: Duration,
        retries: u32,
        cache: Option<Arc<DiskCache>>,
    ) -> Result<Bucket> {
        let (scheme, name, live) = (address.scheme, address.bucket().into(), PerProcess::default());
        (scheme.complete)(&mut settings)?;
        if settings.needs_credentials && settings.lacks_credentials(scheme.credentials) {
            let cause = format!("token is True, but no credentials were found; {}", scheme.access);
            return Err(Error::invalid(format!("storage_options: {cause}")));
        }
        let places = settings.values.iter().filter(|(name, _)| {
            ["endpoint", "base_url", "account_name"].iter().any(|place| name.contains(place))
        });
        let endpoint = places.map(|(_, value)| &value[..]).collect::<Vec<_>>().join(" ");
        let sessions = Sessions::new(settings, retries, timeout);
        let bucket = Bucket { scheme, retries, cache, endpoint, name, sessions, timeout, live };
        bucket.connect(bucket.settings())?;
        Ok(bucket)
    }

    fn settings(&self) -> &Settings {
        &self.sessions.settings
    }

    pub fn live(&self) -> Result<&Live> {
        let cell = self.live.get();
        if let Some(live) = cell.get() {
            return Ok(live);
        }
        let transport = Transport::new(self.timeout, self.settings().ca_bundle.as_deref())?;
        let turns = Semaphore::new(max_reads().max(64));
        Ok(cell.get_or_init(|| Live { transport, turns }))
    }

    pub fn access_advice(&self) -> String {
        let Scheme { credentials, access, .. } = self.scheme;
        if let Some(advice) = &self.settings().advice {
            return advice.clone();
        }
        let has_some = self.settings().callback.is_some() || self.settings().has_any(credentials);
        let state = match has_some && !self.settings().anonymous || self.settings().instance_role {
            true => "check that the credentials are current and allow this",
            false => "no credentials were found or sent",
        };
        if self.scheme.is_web() { access.to_string() } else { format!("{state}; {access}") }
    }

    /// One try of `call`, not counting those that show the session to be stale.
    pub async fn with<T, F>(&self, call: impl Fn(Arc<dyn Store>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let connect = |settings: &Settings| self.connect(settings);
        let mut session = self.sessions.get(None, &connect).await?;
        for is_last in [false, false, true] {
            let failure = match call(session.store.clone()).await {
                Ok(done) => {
                    session.has_worked.store(true, Relaxed);
                    return Ok(done);
                }
                Err(failure) => failure,
            };
            let region = match &failure {
                _ if is_last => return Err(failure),
                Failure::Status { status, region: region @ Some(_), .. }
                    if matches!(status.as_u16(), 301 | 400) && *region != session.region =>
                {
                    region.clone()
                }
                _ if failure.is_denial()
                    && self.settings().callback.is_some()
                    && session.has_worked.load(Relaxed) =>
                {
                    session.region.clone()
                }
                _ => return Err(session.store.explain(failure)),
            };
            session = match self.sessions.get(Some((&session, region)), &connect).await {
                Err(Failure::Outage(_)) if failure.accepts_credentials() => return Err(failure),
                renewed => renewed?,
            };
        }
        unreachable!("the last try returns")
    }

    fn connect(&self, settings: &Settings) -> Result<Arc<dyn Store>> {
        let store = (self.scheme.connect)(&self.name, settings, &self.live()?.transport);
        store.map_err(|failure| {
            let cause = settings.scrub(failure.to_string());
            Error::invalid(format!(
                "storage_options for {}://, or the credentials that were found: {cause}",
                self.scheme.names[0]
            ))
        })
    }
}
