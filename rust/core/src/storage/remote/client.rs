//! The options for remote sources, and the buckets that they have been applied to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::address::Address;
use super::bucket::Bucket;
use super::cache::DiskCache;
use super::settings::Settings;
use super::stores::{SCHEMES, Scheme};
use super::{Credentials, Object, Options, Sdk};
use crate::error::require;
use crate::runtime::process::lock;
use crate::{Error, Result};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientOptions {
    pub storage_options: Options,
    /// In seconds.
    pub timeout: f64,
    pub retries: u32,
    pub cache_dir: Option<PathBuf>,
    pub cache_size: Option<u64>,
}

pub struct Client {
    options: ClientOptions,
    /// By the scheme that they were given for, or under "".
    callbacks: HashMap<String, Credentials>,
    sdk: Sdk,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
    first_scheme: OnceLock<&'static Scheme>,
}

impl Client {
    /// Touches neither the network nor the disk.
    pub fn new(
        options: ClientOptions,
        callbacks: HashMap<String, Credentials>,
        sdk: Sdk,
    ) -> Result<Client> {
        let ClientOptions { timeout, cache_size, ref cache_dir, .. } = options;
        require(timeout > 0.0 && timeout < 1e9, "timeout must be a positive number of seconds")?;
        require(cache_size != Some(0), "cache_size must be at least 1")?;
        require(cache_size.is_none() || cache_dir.is_some(), "cache_size needs cache_dir=")?;
        Ok(Client {
            options,
            callbacks,
            sdk,
            buckets: Mutex::default(),
            first_scheme: OnceLock::new(),
        })
    }

    /// Checks that the options suit the scheme of `url` as well as those seen before. Done for all
    /// sources before any request, it keeps one store's credentials from another.
    pub fn admit(&self, url: &str) -> Result<()> {
        Scheme::of(url).map_or(Ok(()), |scheme| self.settings(scheme).map(drop))
    }

    /// The object or folder at `url`, taken literally.
    pub fn at(&self, url: &str) -> Result<Arc<Object>> {
        self.object(Address::parse(url)?)
    }

    pub(super) fn object(&self, address: Address) -> Result<Arc<Object>> {
        if let Some(bucket) = lock(&self.buckets).get(&address.root) {
            return Ok(Object::new(bucket.clone(), address));
        }
        // No lock is held meanwhile, since a store's own library may be asked.
        let settings = self.settings(address.scheme)?;
        let ClientOptions { timeout, retries, ref cache_dir, cache_size, .. } = self.options;
        let other = lock(&self.buckets).values().next().cloned();
        let cache = match (other, cache_dir) {
            (Some(other), _) => other.cache.clone(),
            (None, Some(folder)) => {
                let failed =
                    |error| Error::invalid(format!("cache_dir {folder:?} cannot be used: {error}"));
                Some(Arc::new(DiskCache::open(folder, cache_size).map_err(failed)?))
            }
            (None, None) => None,
        };
        let timeout = Duration::from_secs_f64(timeout);
        let bucket = Arc::new(Bucket::new(&address, settings, timeout, retries, cache)?);
        let bucket = lock(&self.buckets).entry(address.root.clone()).or_insert(bucket).clone();
        Ok(Object::new(bucket, address))
    }

    fn settings(&self, scheme: &'static Scheme) -> Result<Settings> {
        let is_scheme = |name: &str| SCHEMES.iter().any(|scheme| scheme.names.contains(&name));
        let mut common = self.options.storage_options.clone();
        common.retain(|name, _| !is_scheme(name));
        let mut settings = Settings { sdk: Some(self.sdk.clone()), ..Settings::default() };
        settings.add(&common)?;
        let has_secrets = !settings.values.is_empty()
            || !settings.headers.is_empty()
            || self.callbacks.contains_key("");
        if has_secrets && self.first_scheme.get_or_init(|| scheme).names != scheme.names {
            return Err(Error::invalid(
                "the sources have several schemes, and one's credentials must not go to another; \
                 pass storage_options by scheme, as in {\"s3\": {...}, \"hf\": {...}}",
            ));
        }
        for name in scheme.names {
            match self.options.storage_options.get(*name) {
                Some(Value::Object(own)) => settings.add(own)?,
                Some(_) => {
                    return Err(Error::Mistyped(format!("storage_options: {name} must be a dict")));
                }
                None => {}
            }
        }
        let callback = scheme.names.iter().chain(&[""]).find_map(|&name| self.callbacks.get(name));
        Ok(Settings { callback: callback.filter(|_| !settings.anonymous).cloned(), ..settings })
    }
}
