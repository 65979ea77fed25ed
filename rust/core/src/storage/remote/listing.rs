//! Lists a store page by page, and keeps what that shows, so that it need not be asked for.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::Object;
use super::listed_side_files::SideFiles;
use super::runtime::run;
use super::stores::Store;
use crate::storage::own_files::MARKER_PREFIX;
use crate::{Error, Interrupt, Result};

#[derive(Default)]
pub struct Listing {
    /// By key, without percent-encoding.
    pub sizes: BTreeMap<String, u64>,
    /// As [`super::stores::Page`] has them.
    pub folders: BTreeSet<String>,
    /// Changes whenever one of the objects does, if the store tells.
    pub version: Option<u64>,
    /// `None` if it was not read to its end.
    pub side_files: Option<Arc<SideFiles>>,
}

impl Listing {
    /// At least the keys that begin with `prefix`'s, and unless `is_deep` have no further slash.
    pub async fn read(prefix: Arc<Object>, is_deep: bool, max_pages: usize) -> Result<Listing> {
        let (mut sizes, mut next, mut seen) = (BTreeMap::new(), None, HashSet::new());
        let (mut folders, mut version) = (BTreeSet::new(), Some(0u64));
        for _ in 0..max_pages {
            let (at, from) = (&prefix.address, &next);
            let ask =
                |store: Arc<dyn Store>| async move { store.list(at, is_deep, from.clone()).await };
            let page = prefix.retry().until_done(|| prefix.bucket.with(ask)).await?;
            version = version.zip(page.version).map(|(sum, own)| sum.wrapping_add(own));
            sizes.extend(page.objects);
            folders.extend(page.folders);
            if page.next.is_none() {
                let side_files = SideFiles::new(&at.literal_key(), is_deep, sizes.keys());
                return Ok(Listing {
                    sizes,
                    folders,
                    version,
                    side_files: Some(Arc::new(side_files)),
                });
            }
            if !seen.insert(page.next.clone()) {
                let cause = "the server repeats a page of its listing, so shards would be missed; name them with braces";
                return Err(Error::cannot_read(&prefix.url, cause));
            }
            next = page.next;
        }
        Ok(Listing { sizes, folders, version: None, side_files: None })
    }

    /// For a listing that only spares other requests. Not all who may read may list.
    pub async fn if_allowed(
        prefix: Arc<Object>,
        is_deep: bool,
        max_pages: usize,
    ) -> Result<Listing> {
        match Listing::read(prefix.with_one_retry(), is_deep, max_pages).await {
            Err(Error::Read { .. }) => Ok(Listing::default()),
            listing => listing,
        }
    }

    /// Tells `object` its size and its neighbours, if it is listed.
    pub fn inform(&self, object: &Object) -> bool {
        let Some(&size) = self.sizes.get(&*object.address.literal_key()) else { return false };
        _ = object.listed.set(size);
        _ = self.side_files.clone().map(|files| object.side_files.set(files));
        true
    }
}

impl Object {
    /// Whether the listing of a shard beside it has shown that there is no such side file.
    pub fn is_listed_as_absent(&self) -> bool {
        self.side_files.get().is_some_and(|files| files.lacks(&self.address.literal_key()))
    }

    /// The names of the markers in this folder, if the listing of a shard in it would have shown them.
    pub fn listed_markers(&self) -> Option<Vec<String>> {
        self.side_files.get()?.markers(&self.address.join(MARKER_PREFIX).literal_key())
    }

    /// The same name, with what one request shows of the side files that begin with `start`.
    pub fn with_side_files(&self, start: &str, interrupt: &Interrupt) -> Result<Arc<Object>> {
        let object = self.unpinned();
        if !self.bucket.scheme.is_web() {
            let listing =
                run(Listing::if_allowed(object.parent().join(start), false, 1), interrupt)?;
            _ = listing.side_files.map(|files| object.side_files.set(files));
        }
        Ok(object)
    }

    /// The objects in this one's folder whose names begin with `start`, if they can be listed.
    pub fn beside(&self, start: &str, interrupt: &Interrupt) -> Result<Option<Vec<Arc<Object>>>> {
        if self.bucket.scheme.is_web() {
            return Ok(None);
        }
        let prefix = self.parent().join(start);
        let folder = prefix.address.key.strip_suffix(start).unwrap_or_default();
        let listing = match run(Listing::read(prefix.clone(), false, usize::MAX), interrupt) {
            Err(Error::Read { errno: Some(_), .. }) => return Ok(None),
            listing => listing?,
        };
        let is_beside =
            |key: &&String| key.strip_prefix(folder).is_some_and(|name| !name.contains('/'));
        let keys = listing.sizes.keys().filter(is_beside);
        let objects = keys.map(|key| self.at(self.address.with_key(key.into())));
        Ok(Some(objects.inspect(|object| _ = listing.inform(object)).collect()))
    }
}
