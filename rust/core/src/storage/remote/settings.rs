//! One scheme's `storage_options`, and what the environment adds to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::other_options;
use crate::suggest::hint;
use crate::{Error, Result};

/// What s3fs, gcsfs and boto3 call the same things.
const SYNONYMS: [(&str, &str); 5] = [
    ("anon", "anonymous"),
    ("endpoint_url", "endpoint"),
    ("key", "access_key_id"),
    ("region_name", "region"),
    ("secret", "secret_access_key"),
];

/// Between the tries to renew credentials that are still valid.
pub const RENEWAL_PAUSE: Duration = Duration::from_secs(5);

pub type Options = Map<String, Value>;

/// Gives settings such as `token`, and perhaps `expires_at` in seconds since 1970.
pub type Credentials = Arc<dyn Fn() -> Result<Options> + Send + Sync>;

/// Asks a store's own library, by the store's scheme, about a profile or a file of credentials.
/// Gives `None` if it is not installed.
pub type Sdk = Arc<dyn Fn(&str, &str) -> Result<Option<(Options, Credentials)>> + Send + Sync>;

/// It has no `Debug`, so that no secret is printed by accident.
#[derive(Clone, Default)]
pub struct Settings {
    pub values: BTreeMap<String, String>,
    pub headers: Vec<(String, String)>,
    pub ca_bundle: Option<String>,
    pub anonymous: bool,
    pub instance_role: bool,
    /// Whether the endpoint is known to be that of a whole store, whatever its name begins with.
    pub endpoint_lacks_bucket: bool,
    /// Whether finding no credentials is an error.
    pub needs_credentials: bool,
    pub callback: Option<Credentials>,
    pub sdk: Option<Sdk>,
    /// What to do after a denial, where the scheme's usual advice would not help.
    pub advice: Option<String>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().into())
        .filter(|value: &String| !value.is_empty())
}

pub fn is_off(flag: &str) -> bool {
    ["0", "false", "off", "no", "n"].contains(&&flag.to_lowercase()[..])
}

impl Settings {
    pub fn add(&mut self, options: &Options) -> Result<()> {
        for (name, value) in options {
            let name =
                SYNONYMS.iter().find(|(other, _)| other == name).map_or(&name[..], |pair| pair.1);
            let mistyped =
                |kind| Error::Mistyped(format!("storage_options: {name} must be {kind}"));
            other_options::refuse(name, value)?;
            match (name, value) {
                (_, Value::Null) => {}
                // As huggingface_hub and gcsfs take them.
                ("token", Value::Bool(true)) => self.needs_credentials = true,
                ("token", _) if *value == false || value == "anon" => self.anonymous = true,
                ("token", _) if value == "google_default" || value == "" => {}
                ("client_kwargs", Value::Object(inner)) => self.add(inner)?,
                ("headers", Value::Object(headers)) => {
                    for (header, value) in headers {
                        let value = value.as_str().ok_or_else(|| mistyped("a dict of strings"))?;
                        self.headers.push((header.clone(), value.into()));
                    }
                }
                ("headers" | "client_kwargs", _) => return Err(mistyped("a dict")),
                ("anonymous", &Value::Bool(flag)) => self.anonymous = flag,
                ("instance_role", &Value::Bool(flag)) => self.instance_role = flag,
                ("anonymous" | "instance_role", _) => return Err(mistyped("True or False")),
                ("ca_bundle", Value::String(path)) => self.ca_bundle = Some(path.clone()),
                (_, Value::String(text)) => _ = self.values.insert(name.into(), text.trim().into()),
                (_, Value::Bool(flag)) => _ = self.values.insert(name.into(), flag.to_string()),
                _ => return Err(mistyped("a string")),
            }
        }
        Ok(())
    }

    pub fn ask_sdk(&self, scheme: &str, about: &str) -> Result<Option<(Options, Credentials)>> {
        self.sdk.as_ref().map_or(Ok(None), |sdk| sdk(scheme, about))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|&name| self.values.contains_key(name))
    }

    /// Sets `name`, unless it is set.
    pub fn fall_back(&mut self, name: &str, value: Option<String>) {
        if let Some(value) = value {
            self.values.entry(name.into()).or_insert(value);
        }
    }

    /// Sets each of `found` that is not set. Those among `credentials` count only if it lacks some.
    pub fn fall_back_on(
        &mut self,
        found: impl IntoIterator<Item = (String, String)>,
        credentials: &[&str],
    ) {
        let needs_some = self.lacks_credentials(credentials);
        for (name, value) in found {
            if needs_some || !credentials.contains(&&name[..]) {
                self.values.entry(name).or_insert(value);
            }
        }
    }

    pub fn rename(&mut self, name: &str, to: &str) {
        let value = self.values.remove(name);
        self.fall_back(to, value);
    }

    /// Whether credentials should be looked for, given that `names` would be some.
    pub fn lacks_credentials(&self, names: &[&str]) -> bool {
        !(self.anonymous || self.callback.is_some() || self.has_any(names))
    }

    pub fn allow_only(&self, scheme: &str, names: &[&str]) -> Result<()> {
        let other = self.values.keys().find(|name| !names.contains(&name.as_str()));
        other.map_or(Ok(()), |name| Err(unknown(scheme, name, names)))
    }

    /// `text` without any value that could be a secret.
    pub fn scrub(&self, text: String) -> String {
        let is_secret = |name: &str| ["key", "token", "secret"].iter().any(|w| name.contains(w));
        let secrets = self.values.iter().filter(|(name, value)| is_secret(name) && value.len() > 3);
        secrets.fold(text, |text, (_, value)| text.replace(value, "***"))
    }
}

pub fn unknown(scheme: &str, name: &str, usual: &[&str]) -> Error {
    let common = ["anonymous", "ca_bundle", "credentials", "headers", "instance_role"];
    let hint = hint(name, usual.iter().copied().chain(common)).unwrap_or_default();
    Error::invalid(format!("storage_options: {scheme}:// has no option {name:?}{hint}"))
}
