//! Braces and globs in URLs.

use std::sync::Arc;

use super::address::Address;
use super::listing::Listing;
use super::look_up::FEW;
use super::runtime::run;
use super::stores::Scheme;
use super::{Client, Object};
use crate::storage::folder_advice;
use crate::storage::own_files::{MARKER_PREFIX, drop_indexes, is_marker};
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
                let listing =
                    Listing::read(client.object(address.clone())?, true, folder_advice::FILES);
                let Ok(listing) = run(listing, interrupt) else {
                    return refuse("this is a folder; name the shards in it, as with *.tar");
                };
                let files = listing.sizes.keys().filter_map(|own| own.strip_prefix(key));
                let files = files.map(String::from);
                return Err(Error::invalid(folder_advice::advice(&address.shown(), files)));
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
    let folder = prefix.trim_end_matches(|c| c != '/');
    // Markers come first, since a run that ends after the listing of its shards leaves no trace.
    let mut markers = Listing::default();
    if folder != prefix && !is_deep && pattern.is_writable() {
        let start = pattern.at(address.with_key([folder, MARKER_PREFIX].concat()));
        markers = run(Listing::if_allowed(start, false, usize::MAX), interrupt)?;
    }
    let prefix = pattern.at(address.with_key(prefix.into()));
    let listing = run(Listing::read(prefix, is_deep, usize::MAX), interrupt)?;
    if let Some((own, markers)) = listing.side_files.as_ref().zip(markers.side_files) {
        _ = own.of_markers.set(markers);
    }
    if listing.sizes.contains_key(&address.key) {
        return Ok(vec![pattern.at(address)]);
    }
    let options = glob::MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let matcher = glob::Pattern::new(&address.key).ok();
    let mut keys: Vec<_> = listing.sizes.keys().collect();
    keys.retain(|key| matcher.as_ref().is_some_and(|matcher| matcher.matches_with(key, options)));
    keys.retain(|key| !is_marker(key));
    drop_indexes(&mut keys);
    if keys.is_empty() {
        return Err(Error::NotFound(format!("{}: no object matches", pattern.url)));
    }
    let objects =
        Vec::from_iter(keys.into_iter().map(|key| pattern.at(address.with_key(key.into()))));
    if objects.len() > FEW {
        objects.iter().for_each(|object| _ = listing.inform(object));
    }
    let markers =
        markers.sizes.into_keys().chain(listing.sizes.into_keys()).filter(|key| is_marker(key));
    Ok(objects.into_iter().chain(markers.map(|key| pattern.at(address.with_key(key)))).collect())
}
