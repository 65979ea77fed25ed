//! Our settings as the builders of `object_store` take them.

use std::collections::BTreeMap;
use std::str::FromStr;

use object_store::{ClientConfigKey, RetryConfig};

use super::{Failure, Settings, web};
use crate::Result;
use crate::storage::remote::settings::{unknown, variable};

pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// `object_store`'s own name for an option, unless that is one of the HTTP client that we replace.
fn canonical<K: FromStr + AsRef<str>>(name: &str) -> Option<String> {
    let name = name.parse::<K>().ok()?.as_ref().to_owned();
    name.parse::<ClientConfigKey>().is_err().then_some(name)
}

/// Gives every value its canonical name. `usual` are the names to suggest.
pub fn canonicalize<K: FromStr + AsRef<str>>(
    settings: &mut Settings,
    scheme: &str,
    usual: &[&str],
) -> Result<()> {
    // An http:// endpoint is permission enough.
    settings.values.retain(|name, _| !name.ends_with("allow_http"));
    let renamed = std::mem::take(&mut settings.values).into_iter().map(|(name, value)| {
        Ok((canonical::<K>(&name).ok_or_else(|| unknown(scheme, &name, usual))?, value))
    });
    settings.values = renamed.collect::<Result<_>>()?;
    Ok(())
}

/// The options among the variables that begin with `prefix`.
pub fn environment<K: FromStr + AsRef<str>>(prefix: &str) -> BTreeMap<String, String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let own = names.filter(|name| name.starts_with(prefix));
    own.filter_map(|name| Some((canonical::<K>(&name.to_lowercase())?, variable(&name)?))).collect()
}

/// The settings as a builder takes them. Without credentials they turn signing off, and give
/// `placeholders`, since a builder that has none would ask the instance's metadata address.
pub fn configuration<K: FromStr + AsRef<str>>(
    settings: &Settings,
    credentials: &[&str],
    placeholders: &[&str],
) -> Result<Vec<(K, String)>, Failure> {
    let parse = |(name, value): (&str, &str)| Some((name.parse::<K>().ok()?, value.to_owned()));
    let (own, fresh): (Vec<_>, Vec<_>) = (settings.values.iter())
        .map(|(name, value)| (&name[..], &value[..]))
        .partition(|(name, _)| canonical::<K>(name).as_deref() == Some(name));
    // What came after `canonicalize`, such as a callback's keys, has the last word.
    let mut pairs: Vec<_> = own.into_iter().chain(fresh).filter_map(parse).collect();
    for (key, value) in &pairs {
        let name = key.as_ref();
        if name.ends_with("_endpoint") && !name.contains("use_") || name.ends_with("_url") {
            web::endpoint(value)?;
        } else if !name.contains("account") && http::HeaderValue::try_from(value).is_err() {
            return Err(Failure::Lasting(format!("{name} has characters that HTTP forbids")));
        }
    }
    let has_some = pairs.iter().any(|(key, _)| credentials.contains(&key.as_ref()));
    if settings.anonymous || !(has_some || settings.instance_role) {
        pairs.retain(|(key, _)| !credentials.contains(&key.as_ref()));
        let unsigned = placeholders.iter().map(|&name| (name, "none"));
        pairs.extend(unsigned.chain([("skip_signature", "true")]).filter_map(parse));
    }
    Ok(pairs)
}
