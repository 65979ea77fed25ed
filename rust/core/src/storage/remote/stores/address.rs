//! The parts of a URL.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{SCHEMES, Scheme};
use crate::error::Printable;
use crate::storage::redact;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Address {
    pub scheme: &'static Scheme,
    /// The scheme and the host, bucket or repository.
    pub root: String,
    /// As written: percent-encoded for HTTP, and literal elsewhere.
    pub key: String,
    /// With its `?`, or empty.
    pub query: String,
}

pub fn is_url(text: &str) -> bool {
    let is_scheme = |name: &str| {
        name.len() > 1 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b))
    };
    text.split_once("://").is_some_and(|(name, _)| is_scheme(name) && name != "file")
}

pub fn encoded(key: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(key, ESCAPED).to_string()
}

/// In a bucket `?` is a glob, unless it begins something like `?sig=`.
fn has_query(path: &str) -> bool {
    let name = path.split_once('?').and_then(|(_, after)| after.split_once('='));
    name.is_some_and(|(name, _)| !name.contains('/'))
}

impl Address {
    pub fn parse(url: &str) -> Result<Address> {
        let wrong = |cause: &str| {
            Error::invalid(format!("{}: {cause}", Printable(redact::url(url).as_bytes())))
        };
        let (name, rest) = url.split_once("://").unwrap_or_default();
        let name = name.to_ascii_lowercase();
        let scheme = Scheme::of(url).ok_or_else(|| {
            let known: Vec<_> = SCHEMES.iter().flat_map(|scheme| scheme.names).copied().collect();
            wrong(&format!("cannot open this kind of URL; use {}, or pipe:", known.join(", ")))
        })?;
        let (path, query) = if scheme.is_web() {
            let rest = rest.split('#').next().unwrap_or(rest);
            rest.split_at(rest.find('?').unwrap_or(rest.len()))
        } else {
            (rest, "")
        };
        let depth = (scheme.root_depth)(path);
        let end = path.match_indices('/').nth(depth - 1).map_or(path.len(), |(at, _)| at);
        let (bucket, key) = (&path[..end], path.get(end + 1..).unwrap_or_default());
        let root = format!("{name}://{bucket}");
        if scheme.is_web() {
            reqwest::Url::parse(&root).map_err(|error| wrong(&error.to_string()))?;
        } else if path.split('/').next().is_some_and(|first| first.contains(['@', ':']))
            || has_query(path)
        {
            return Err(wrong("credentials and options go in storage_options, not in this URL"));
        } else if bucket.split('/').filter(|part| !part.is_empty()).count() < depth {
            return Err(wrong(&format!("such a URL is written {}", scheme.example)));
        } else if bucket.contains(['*', '?', '[']) {
            return Err(wrong("a glob cannot range over buckets; use braces"));
        }
        Ok(Address { scheme, root, key: key.into(), query: query.into() })
    }

    pub fn bucket(&self) -> &str {
        self.root.split_once("://").map_or("", |(_, bucket)| bucket)
    }

    /// With its secrets.
    pub fn whole(&self) -> String {
        format!("{}/{}{}", self.root, self.key, self.query)
    }

    pub fn shown(&self) -> String {
        let root = if self.scheme.is_web() { redact::url(&self.root) } else { self.root.clone() };
        format!("{root}/{}", self.key)
    }

    pub fn name(&self) -> String {
        self.decoded(self.key.rsplit('/').next().unwrap_or_default()).into()
    }

    /// Without percent-encoding.
    pub fn literal_key(&self) -> Cow<'_, str> {
        self.decoded(&self.key)
    }

    fn decoded<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.scheme.is_web() {
            percent_decode_str(text).decode_utf8_lossy()
        } else {
            text.into()
        }
    }

    /// Whether it is a file of the Hugging Face Hub or a mirror, by either kind of URL.
    pub fn is_on_hub(&self) -> bool {
        self.scheme.names == ["hf"] || self.scheme.is_web() && self.key.contains("/resolve/")
    }

    pub fn can_be_listed(&self) -> bool {
        !self.scheme.is_web() || self.is_on_hub()
    }

    pub fn parent(&self) -> Address {
        self.with_key(self.key.rsplit_once('/').map_or("", |(folder, _)| folder).into())
    }

    pub fn join(&self, name: &str) -> Address {
        let name = if self.scheme.is_web() { encoded(name) } else { name.into() };
        self.with_key(match self.key.trim_end_matches('/') {
            "" => name,
            folder => format!("{folder}/{name}"),
        })
    }

    pub fn with_key(&self, key: String) -> Address {
        Address { key, ..self.clone() }
    }
}
