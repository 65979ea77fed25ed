//! Keeps the keys that `object_store` has fetched, while it fails to renew them.
//!
//! It renews them minutes early, and does not tell when they expire. So they are used until the
//! store refuses them.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use object_store::CredentialProvider;

use super::Failure;
use crate::runtime::log;
use crate::runtime::process::lock;
use crate::storage::remote::settings::RENEWAL_PAUSE;

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

/// Why the last renewal failed, if it did, and before when no other is tried.
#[derive(Clone, Debug, Default)]
pub struct Renewal(Arc<Mutex<Option<(Failure, Instant)>>>);

impl Renewal {
    pub fn keep_last<T>(&self, source: &Provider<T>) -> Provider<T>
    where
        T: std::fmt::Debug + Send + Sync + 'static,
    {
        Arc::new(LastKeys { source: source.clone(), last: Mutex::default(), renewal: self.clone() })
    }

    /// For when the old keys are refused. The next request tries to renew them.
    pub fn failure(&self) -> Option<Failure> {
        let mut state = lock(&self.0);
        let (failure, next_try) = state.as_mut()?;
        *next_try = Instant::now();
        Some(Failure::Outage(failure.to_string()))
    }

    /// While renewals fail, one request in each pause tries again, and the others do not wait.
    fn take_turn(&self) -> bool {
        let mut state = lock(&self.0);
        let Some((_, next_try)) = state.as_mut() else { return true };
        let is_due = *next_try <= Instant::now();
        if is_due {
            *next_try = Instant::now() + RENEWAL_PAUSE;
        }
        is_due
    }
}

#[derive(Debug)]
struct LastKeys<T> {
    source: Provider<T>,
    last: Mutex<Option<Arc<T>>>,
    renewal: Renewal,
}

#[async_trait::async_trait]
impl<T: std::fmt::Debug + Send + Sync> CredentialProvider for LastKeys<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let last = lock(&self.last).clone();
        if let Some(last) = last.clone().filter(|_| !self.renewal.take_turn()) {
            return Ok(last);
        }
        match self.source.get_credential().await {
            Ok(keys) => {
                *lock(&self.renewal.0) = None;
                Ok(lock(&self.last).insert(keys).clone())
            }
            Err(error) => {
                let failure = Failure::from(error).of_credentials();
                let Some(last) = last else {
                    return Err(object_store::Error::Generic { store: "", source: failure.into() });
                };
                log::debug(format!("{failure}; going on with the old ones"));
                *lock(&self.renewal.0) = Some((failure, Instant::now() + RENEWAL_PAUSE));
                Ok(last)
            }
        }
    }
}
