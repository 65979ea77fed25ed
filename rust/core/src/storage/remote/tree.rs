//! A bucket's keys as folders and files, from as few listings as will do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Object;
use super::failure::is_missing_object;
use super::listing::Listing;
use super::runtime::run;
use super::stores::Scheme;
use crate::error::{Quoted, REFUSALS};
use crate::runtime::process::lock;
use crate::storage::paths::portable;
use crate::storage::tree::is_hidden;
use crate::{Error, Interrupt, Result};

/// Its paths are URLs, as [`Object::path`] gives them.
pub struct RemoteTree {
    top: Arc<Object>,
    listed: Mutex<Vec<Listed>>,
    /// The first folder that may not be listed, and so was taken for empty.
    refused: Mutex<Option<PathBuf>>,
}

struct Listed {
    prefix: String,
    is_deep: bool,
    listing: Arc<Listing>,
}

/// Whether the text of a URL names a folder, whatever is there. It makes no request.
pub fn names_folder(url: &str, is_file_name: impl Fn(&Path) -> bool) -> bool {
    Scheme::of(url).is_some_and(|scheme| {
        let is_pattern = url.contains(['*', '?', '[', '{']) || url.contains("::");
        match url.ends_with('/') {
            true => !url.contains(['*', '{']),
            false => !scheme.is_web() && !is_pattern && !is_file_name(Path::new(url)),
        }
    })
}

impl Object {
    pub fn key_bytes(&self) -> usize {
        self.address.literal_key().trim_end_matches('/').len()
    }

    /// Its URL without secrets or percent-encoding.
    pub fn path(&self) -> PathBuf {
        let top = self.address.with_key(String::new()).shown();
        (top + &self.address.literal_key()).trim_end_matches('/').into()
    }
}

impl RemoteTree {
    /// That of the bucket which holds `object`. An HTTP server has none.
    pub fn around(object: &Object) -> Option<RemoteTree> {
        let top = object.at(object.address.with_key(String::new()));
        let (listed, refused) = Default::default();
        (!object.bucket.scheme.is_web()).then_some(RemoteTree { top, listed, refused })
    }

    /// The key of `path`, unless that is outside the bucket.
    fn key(&self, path: &Path) -> Option<String> {
        let key = portable(path.strip_prefix(self.top.path()).ok()?);
        Some(String::from_utf8_lossy(&key).into())
    }

    pub fn object(&self, path: &Path) -> Option<Arc<Object>> {
        Some(self.top.join(&self.key(path)?))
    }

    /// What the keys in `folder` begin with, and a listing that has them.
    fn list(
        &self,
        folder: &Path,
        is_deep: bool,
        interrupt: &Interrupt,
    ) -> Result<(String, Arc<Listing>)> {
        let Some(mut prefix) = self.key(folder) else { return Ok(Default::default()) };
        prefix.extend((!prefix.is_empty()).then_some('/'));
        let covers = |old: &&Listed| match old.is_deep {
            true => prefix.starts_with(&old.prefix),
            false => !is_deep && prefix == old.prefix,
        };
        if let Some(old) = lock(&self.listed).iter().find(covers) {
            return Ok((prefix, old.listing.clone()));
        }
        let listing =
            match run(Listing::read(self.top.join(&prefix), is_deep, usize::MAX), interrupt) {
                Err(error) if is_missing_object(&error) && !prefix.is_empty() => Arc::default(),
                listing => Arc::new(listing?),
            };
        lock(&self.listed).push(Listed {
            prefix: prefix.clone(),
            is_deep,
            listing: listing.clone(),
        });
        Ok((prefix, listing))
    }

    /// Lists all that is under `folder`, so that questions about it need no more requests.
    pub fn prefetch(&self, folder: &Path, interrupt: &Interrupt) -> Result<()> {
        let (prefix, listing) = self.list(folder, true, interrupt)?;
        let mut names = listing.sizes.keys().filter_map(|key| key.strip_prefix(&prefix));
        let Some(name) = names.find(|name| name.starts_with('/') || name.contains("//")) else {
            return Ok(());
        };
        let cause = format!(
            "the key {} in it has two slashes in a row, and cannot be read; rename it",
            Quoted(name.as_bytes())
        );
        Err(Error::cannot_read(&folder.to_string_lossy().into(), &cause))
    }

    /// The visible files at any depth.
    pub fn files(&self, folder: &Path, interrupt: &Interrupt) -> Result<Vec<PathBuf>> {
        let (prefix, listing) = self.list(folder, true, interrupt)?;
        let keys = listing.sizes.range(prefix.clone()..).map(|(key, _)| key);
        let names = keys.map_while(|key| key.strip_prefix(&prefix));
        let visible = names.filter(|name| !name.split('/').any(|part| is_hidden(part.as_ref())));
        Ok(visible.map(|name| folder.join(name)).collect())
    }

    /// The names of the visible folders, and of the visible files, directly in `folder`.
    pub fn entries(
        &self,
        folder: &Path,
        interrupt: &Interrupt,
    ) -> Result<(BTreeSet<String>, Vec<String>)> {
        let (prefix, listing) = match self.list(folder, false, interrupt) {
            // Access is often granted to one prefix, and not to its neighbours.
            Err(Error::Read { errno: Some(errno), .. }) if REFUSALS.contains(&errno) => {
                lock(&self.refused).get_or_insert_with(|| folder.into());
                Default::default()
            }
            listed => listed?,
        };
        let keys = listing.sizes.range(prefix.clone()..).map(|(key, _)| key);
        let marked = listing.folders.range(prefix.clone()..);
        let names = (keys.map_while(|key| key.strip_prefix(&prefix)))
            .chain(marked.map_while(|key| key.strip_prefix(&prefix)));
        let (mut folders, mut files) = (BTreeSet::new(), Vec::new());
        for name in names {
            match name.split_once('/').map_or((name, false), |(first, _)| (first, true)) {
                (name, _) if name.is_empty() || is_hidden(name.as_ref()) => {}
                (name, true) => _ = folders.insert(name),
                (name, false) => files.push(name.to_owned()),
            }
        }
        Ok((folders.into_iter().map(str::to_owned).collect(), files))
    }

    /// The size of a file that has been listed.
    pub fn size(&self, path: &Path) -> Option<u64> {
        let key = self.key(path)?;
        lock(&self.listed).iter().find_map(|old| old.listing.sizes.get(&key).copied())
    }

    /// Changes whenever a file under `folder` does, if a listing of just that folder can tell.
    pub fn version(&self, folder: &Path) -> Option<u64> {
        let (key, listed) = (self.key(folder)?, lock(&self.listed));
        let own =
            listed.iter().find(|old| old.is_deep && old.prefix.trim_end_matches('/') == key)?;
        let place = self.top.join(&key).identity();
        Some(xxhash_rust::xxh3::xxh3_64_with_seed(place.as_bytes(), own.listing.version?))
    }

    pub fn refused(&self) -> Option<PathBuf> {
        lock(&self.refused).clone()
    }
}
