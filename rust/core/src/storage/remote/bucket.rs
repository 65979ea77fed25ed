//! Access to one bucket or host, which follows renewed credentials and a corrected region.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};

use super::address::Address;
use super::cache::DiskCache;
use super::failure::Failure;
use super::runtime::Task;
use super::settings::Settings;
use super::stores::{Scheme, Store};
use super::transport::Transport;
use crate::runtime::process::{PerProcess, max_reads};
use crate::{Error, Result};

/// How long credentials are used that do not say when they expire.
const LIFETIME: Duration = Duration::from_secs(300);

pub struct Bucket {
    pub scheme: &'static Scheme,
    pub retries: u32,
    pub cache: Option<Arc<DiskCache>>,
    /// Tells apart buckets of one name on several servers.
    pub endpoint: String,
    name: String,
    settings: Settings,
    timeout: Duration,
    live: PerProcess<OnceLock<Live>>,
}

/// What does not survive a fork.
pub struct Live {
    pub transport: Transport,
    pub turns: Semaphore,
    session: Mutex<Option<Arc<Session>>>,
}

struct Session {
    store: Arc<dyn Store>,
    region: Option<String>,
    renew_at: Option<SystemTime>,
    has_worked: AtomicBool,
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
        let places = settings.values.iter().filter(|(name, _)| {
            ["endpoint", "base_url", "account_name"].iter().any(|place| name.contains(place))
        });
        let endpoint = places.map(|(_, value)| &value[..]).collect::<Vec<_>>().join(" ");
        let bucket = Bucket { scheme, retries, cache, endpoint, name, settings, timeout, live };
        bucket.connect(&bucket.settings)?;
        Ok(bucket)
    }

    pub fn live(&self) -> Result<&Live> {
        let cell = self.live.get();
        if let Some(live) = cell.get() {
            return Ok(live);
        }
        let transport = Transport::new(self.timeout, self.settings.ca_bundle.as_deref())?;
        let turns = Semaphore::new(max_reads().max(64));
        Ok(cell.get_or_init(|| Live { transport, turns, session: Mutex::default() }))
    }

    pub fn access_advice(&self) -> String {
        let Scheme { credentials, access, .. } = self.scheme;
        let has_some = self.settings.callback.is_some() || self.settings.has_any(credentials);
        let state = match has_some && !self.settings.anonymous || self.settings.instance_role {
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
        let mut session = self.session(None).await?;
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
                    && self.settings.callback.is_some()
                    && session.has_worked.load(Relaxed) =>
                {
                    session.region.clone()
                }
                _ => return Err(failure),
            };
            session = self.session(Some((&session, region))).await?;
        }
        unreachable!("the last try returns")
    }

    /// The present session. If that is `stale`, a new one with the region given.
    async fn session(
        &self,
        stale: Option<(&Arc<Session>, Option<String>)>,
    ) -> Result<Arc<Session>> {
        let mut slot = self.live()?.session.lock().await;
        let region = match (&*slot, stale) {
            (Some(present), Some((old, region))) if Arc::ptr_eq(present, old) => region,
            (Some(present), _) if present.renew_at.is_none_or(|at| SystemTime::now() < at) => {
                return Ok(present.clone());
            }
            (present, _) => present.as_ref().and_then(|present| present.region.clone()),
        };
        let (mut settings, mut renew_at) = (self.settings.clone(), None);
        if let Some(callback) = self.settings.callback.clone() {
            let mut given = Task::blocking(move || callback())?.await?;
            renew_at = Some(renewal(given.remove("expires_at")));
            settings.add(&given)?;
        }
        settings.values.extend(region.clone().map(|region| ("region".into(), region)));
        let store = self.connect(&settings)?;
        let session = Arc::new(Session { store, region, renew_at, has_worked: false.into() });
        Ok(slot.insert(session).clone())
    }

    fn connect(&self, settings: &Settings) -> Result<Arc<dyn Store>> {
        let store = (self.scheme.connect)(&self.name, settings, &self.live()?.transport);
        store.map_err(|failure| {
            let cause = settings.scrub(failure.to_string());
            Error::invalid(format!("storage_options for {}://: {cause}", self.scheme.names[0]))
        })
    }
}

/// A minute before they expire, or for short-lived ones halfway there.
fn renewal(expires_at: Option<Value>) -> SystemTime {
    let now = SystemTime::now();
    let expiry = expires_at
        .and_then(|at| UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(at.as_f64()?).ok()?));
    expiry.map_or(now + LIFETIME, |expiry| {
        let left = expiry.duration_since(now).unwrap_or_default();
        now + left.saturating_sub(Duration::from_secs(60)).max(left / 2)
    })
}
