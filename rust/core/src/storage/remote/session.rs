//! Renews the credentials that a function gives, and keeps the old ones while that fails.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::failure::Failure;
use super::runtime::Task;
use super::settings::{Credentials, Options, RENEWAL_PAUSE, Settings};
use super::stores::Store;
use crate::runtime::log;
use crate::runtime::process::{PerProcess, lock};
use crate::{Error, Result};

/// How long credentials are used that do not say when they expire.
const LIFETIME: Duration = Duration::from_secs(300);
const MARGIN: Duration = Duration::from_secs(300);
/// A function that has never worked most likely needs the user, who should not wait long.
const FIRST_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

pub type Connect<'a> = &'a (dyn Fn(&Settings) -> Result<Arc<dyn Store>> + Sync);

pub struct Sessions {
    pub settings: Settings,
    retries: u32,
    timeout: Duration,
    /// Whether this process, or one that it was forked from, has been given credentials.
    has_had_credentials: AtomicBool,
    state: PerProcess<State>,
}

#[derive(Default)]
struct State {
    present: Mutex<Option<Arc<Session>>>,
    /// Held during a renewal. It has the last one's failure.
    renewal: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

pub struct Session {
    pub store: Arc<dyn Store>,
    pub region: Option<String>,
    pub has_worked: AtomicBool,
    renew_at: Option<SystemTime>,
    expires_at: Option<SystemTime>,
}

fn is_past(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}

impl Sessions {
    pub fn new(settings: Settings, retries: u32, timeout: Duration) -> Sessions {
        Sessions {
            settings,
            retries,
            timeout,
            has_had_credentials: false.into(),
            state: PerProcess::default(),
        }
    }

    /// The present session. If that is `stale`, a new one with the region given.
    pub async fn get(
        &self,
        stale: Option<(&Arc<Session>, Option<String>)>,
        connect: Connect<'_>,
    ) -> Result<Arc<Session>, Failure> {
        let State { present, renewal } = self.state.get();
        let old = lock(present).clone();
        let stale =
            stale.filter(|(stale, _)| old.as_ref().is_some_and(|old| Arc::ptr_eq(old, stale)));
        let valid = old.clone().filter(|old| stale.is_none() && !is_past(old.expires_at));
        let waiting_since = Instant::now();
        let mut last_failure = match &valid {
            Some(valid) if !is_past(valid.renew_at) => return Ok(valid.clone()),
            Some(valid) => match renewal.try_lock() {
                Ok(last) if last.as_ref().is_none_or(|(at, _)| at.elapsed() > RENEWAL_PAUSE) => {
                    last
                }
                _ => return Ok(valid.clone()),
            },
            None => renewal.lock().await,
        };
        let is_new = |now: &Arc<Session>| old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, now));
        if let Some(renewed) = lock(present).clone().filter(is_new) {
            return Ok(renewed);
        }
        if let Some((_, failure)) = last_failure.clone().filter(|(at, _)| *at > waiting_since) {
            return valid.ok_or(failure);
        }
        let region = stale.map_or_else(|| old?.region.clone(), |(_, region)| region);
        match self.new_session(region, connect).await {
            Ok(session) => {
                *last_failure = None;
                Ok(lock(present).insert(Arc::new(session)).clone())
            }
            Err(failure @ Failure::Outage(_)) => {
                log::debug(failure.to_string());
                *last_failure = Some((Instant::now(), failure.clone()));
                valid.ok_or(failure)
            }
            Err(failure) => Err(failure),
        }
    }

    async fn new_session(
        &self,
        region: Option<String>,
        connect: Connect<'_>,
    ) -> Result<Session, Failure> {
        let (mut settings, mut renew_at, mut expires_at) = (self.settings.clone(), None, None);
        if let Some(callback) = &self.settings.callback {
            let mut given = self.ask(callback).await?;
            let seconds = given.remove("expires_at").and_then(|at| at.as_f64());
            expires_at = seconds
                .and_then(|at| UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(at).ok()?));
            renew_at = Some(renewal_time(expires_at));
            settings.add(&given)?;
        }
        settings.values.extend(region.clone().map(|region| ("region".into(), region)));
        let store = connect(&settings)?;
        Ok(Session { store, region, has_worked: false.into(), renew_at, expires_at })
    }

    /// Once the function has worked, its failure is an outage, and so is a call that hangs. Before,
    /// a failure is the caller's own error, and a call may be waiting for the user to sign in.
    async fn ask(&self, callback: &Credentials) -> Result<Options, Failure> {
        let has_worked = self.has_had_credentials.load(Relaxed);
        let mut retries = 0..if has_worked { 0 } else { self.retries.min(FIRST_RETRIES) };
        loop {
            let callback = callback.clone();
            // Showing the caller's error may wait for the caller's lock, as calling does.
            let call = move || match callback() {
                Err(error) if has_worked && !matches!(error, Error::Cancelled) => {
                    Ok(Err(Failure::Outage(format!("cannot renew the credentials: {error}"))))
                }
                given => given.map(Ok),
            };
            let timeout = if has_worked { self.timeout } else { Duration::MAX };
            let given =
                tokio::time::timeout(timeout, Task::blocking(call)?).await.map_err(|_| {
                    Failure::Outage(format!(
                        "cannot renew the credentials: no answer in {timeout:?}"
                    ))
                })?;
            match (given, retries.next()) {
                (Err(Error::Caller(_)), Some(retry)) => {
                    tokio::time::sleep(FIRST_PAUSE * (1 << retry)).await;
                }
                (given, _) => {
                    return given?.inspect(|_| self.has_had_credentials.store(true, Relaxed));
                }
            }
        }
    }
}

/// Some minutes before they expire, or for short-lived ones halfway there.
fn renewal_time(expires_at: Option<SystemTime>) -> SystemTime {
    let now = SystemTime::now();
    expires_at.map_or(now + LIFETIME, |expiry| {
        let left = expiry.duration_since(now).unwrap_or_default();
        now + left.saturating_sub(MARGIN).max(left / 2)
    })
}
