//! Braces and globs in URLs.

use std::sync::Arc;

use super::address::Address;
use super::runtime::run;
use super::stores::{Scheme, Store};
use super::{Client, Object};
use crate::storage::own_files::drop_indexes;
use crate::storage::{braces, paths};
use crate::{Error, Interrupt, Result};

const WILD: [char; 3] = ['*', '?', '['];

/// An object, and the last part of the glob that found it.
type Found = (Arc<Object>, Option<Arc<glob::Pattern>>);

/// The objects that `pattern` names. Only a glob asks the store.
pub fn expand(pattern: &str, client: &Client, interrupt: &Interrupt) -> Result<Vec<Found>> {
    let is_web = Scheme::of(pattern).is_some_and(Scheme::is_web);
    let urls = if is_web {
        let address = Address::parse(pattern)?;
        let keys = braces::expand(&address.key)?.into_iter();
        keys.map(|key| Ok(address.with_key(key))).collect::<Result<Vec<_>>>()
    } else {
        braces::expand(pattern)?.iter().map(|url| Address::parse(url)).collect()
    };
    let mut objects = Vec::new();
    for address in urls? {
        let refuse = |cause| Err(Error::invalid(format!("{}: {cause}", address.shown())));
        match (is_web, &address.key) {
            (true, key) if key.contains('*') => {
                return refuse("an HTTP server cannot list its files; use braces, or %2A for a *");
            }
            (false, key) if key.is_empty() || key.ends_with('/') => {
                return refuse("this is a folder; name the shards in it, as with *.tar");
            }
            (false, key) if key.contains(WILD) => {
                let pattern = paths::name_pattern(key);
                let found = glob(&*client.object(address)?, interrupt)?;
                objects.extend(found.into_iter().map(|object| (object, pattern.clone())))
            }
            _ => objects.push((client.object(address)?, None)),
        }
    }
    Ok(objects)
}

fn glob(pattern: &Object, interrupt: &Interrupt) -> Result<Vec<Arc<Object>>> {
    let address = pattern.address.clone();
    let (prefix, rest) = address.key.split_at(address.key.find(WILD).unwrap_or(0));
    let is_deep = rest.contains('/') || rest.contains("**");
    let mut keys = run(list(pattern.at(address.with_key(prefix.into())), is_deep), interrupt)?;
    if keys.contains(&address.key) {
        return Ok(vec![pattern.at(address)]);
    }
    let options = glob::MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let matcher = glob::Pattern::new(&address.key).ok();
    keys.retain(|key| matcher.as_ref().is_some_and(|matcher| matcher.matches_with(key, options)));
    drop_indexes(&mut keys);
    if keys.is_empty() {
        return Err(Error::NotFound(format!("{}: no object matches", pattern.url)));
    }
    keys.sort_unstable();
    keys.dedup();
    Ok(keys.into_iter().map(|key| pattern.at(address.with_key(key))).collect())
}

/// The keys that begin with `prefix`'s, and unless `is_deep` have no further slash.
async fn list(prefix: Arc<Object>, is_deep: bool) -> Result<Vec<String>> {
    let (mut keys, mut next) = (Vec::new(), None);
    loop {
        let (key, from) = (&prefix.address.key, &next);
        let ask =
            |store: Arc<dyn Store>| async move { store.list(key, is_deep, from.clone()).await };
        let page = prefix.retry().until_done(|| prefix.bucket.with(ask)).await?;
        keys.extend(page.keys);
        if page.next.is_none() {
            return Ok(keys);
        }
        if page.next == next {
            let cause = "the server repeats a page of its listing, so shards would be missed; name them with braces";
            return Err(Error::cannot_read(&prefix.url, cause));
        }
        next = page.next;
    }
}

impl Object {
    /// The names in this one's folder that begin with `start`, if the store can and may list them.
    pub fn names_beside(&self, start: &str, interrupt: &Interrupt) -> Result<Option<Vec<String>>> {
        if self.bucket.scheme.is_web() {
            return Ok(None);
        }
        let prefix = self.parent().join(start);
        let folder = prefix.address.key.strip_suffix(start).unwrap_or_default();
        let keys = match run(list(prefix.clone(), false), interrupt) {
            Err(Error::Read { errno: Some(_), .. }) => return Ok(None),
            keys => keys?,
        };
        Ok(Some(keys.iter().filter_map(|key| key.strip_prefix(folder)).map(Into::into).collect()))
    }
}
