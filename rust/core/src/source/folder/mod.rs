//! Local files, of which each is a sample.

pub mod classes;
mod listing;

use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

pub use listing::Listing;

use super::{BlockLayout, Fetched, Indexed, Names, Storage};
use crate::error::Place;
use crate::format::signature::JPEG_SUFFIXES;
use crate::source::tar::{Member, TarSample};
use crate::storage::{LocalFile, paths};
use crate::{Interrupt, Result, limits};

pub struct Folder {
    listing: Listing,
    sample_bytes: u64,
    fingerprint: u64,
    content_hash: u64,
}

impl Folder {
    pub fn new(listing: Listing) -> Folder {
        const PROBED_FILES: usize = 64;
        let Listing { root, files, labels, restored, .. } = &listing;
        let probed = files.iter().step_by(files.len().div_ceil(PROBED_FILES).max(1));
        let sizes: Vec<_> =
            probed.filter_map(|path| Some(root.join(path).metadata().ok()?.len())).collect();
        let hash_of = |is_counted: &dyn Fn(u64) -> bool| {
            let (ids, mut hash) =
                ((0..files.len()).filter(|&id| is_counted(id as u64)), Xxh3::new());
            ids.clone()
                .filter_map(|id| labels.get(id))
                .for_each(|label| hash.update(&label.to_le_bytes()));
            for name in ids.filter_map(|id| files[id].file_name()) {
                hash.update(name.as_encoded_bytes());
                hash.update(&[0]);
            }
            hash.digest()
        };
        let fingerprint = hash_of(&|id| restored.binary_search(&id).is_err());
        let content_hash = if restored.is_empty() { 0 } else { hash_of(&|_| true) };
        let sample_bytes = sizes.iter().sum::<u64>() / sizes.len().max(1) as u64;
        Folder { listing, sample_bytes, fingerprint, content_hash }
    }

    /// It has the form of a tar's sample, so that the fields of shards carry over.
    fn sample(&self, id: usize, names: &Names) -> Result<Fetched> {
        let Listing { root, files, labels, numbers, classes, .. } = &self.listing;
        let (path, key) = (root.join(&files[id]), &*paths::portable(&files[id]));
        let url: Arc<str> = path.to_string_lossy().into();
        let mut fields = vec!["data".to_owned(), listing::extension(&path)];
        fields.extend(JPEG_SUFFIXES.contains(&&fields[1][..]).then(|| "jpg".into()));
        fields.retain(|field| !matches!(&field[..], "" | "cls" | "class"));
        fields.dedup();
        let mut data = None;
        if fields.iter().any(|field| names.keep.wants(field.as_bytes())) {
            let file = LocalFile::open(&path, &url)?;
            if let Err(exceeded) = limits::RECORD_BYTES.check(file.stamp.size) {
                let cause = format!("a file of {} bytes {exceeded}", file.stamp.size);
                return Ok(Err(Box::new(Place::at(&url, 0).with_key(key).blame(cause))));
            }
            data = Some(Bytes::from(file.into_bytes()?));
        }
        let end = data.as_ref().map_or(0, |data| data.len() as u64);
        let member = |field: &str, data| Member { field: field.as_bytes().into(), data, end };
        let label = labels.get(id).map(|label| numbers.get(*label as usize).unwrap_or(label));
        let class = label.and_then(|&label| classes.get(label as usize));
        let members = (fields.iter().map(|field| member(field, data.clone())))
            .chain(label.map(|label| member("cls", Some(label.to_string().into()))))
            .chain(
                class.map(|name| member("class", Some(name.as_encoded_bytes().to_vec().into()))),
            );
        Ok(Ok(Box::new(TarSample {
            url,
            key: key.into(),
            start: 0,
            end,
            members: members.collect(),
        })))
    }
}

impl Indexed for Folder {
    fn count(&self) -> u64 {
        self.listing.files.len() as u64
    }

    fn sample_bytes(&self) -> u64 {
        self.sample_bytes
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn content_hash(&self, _: &Interrupt) -> Result<u64> {
        Ok(self.content_hash)
    }

    fn restored(&self) -> &[u64] {
        &self.listing.restored
    }

    fn block_layout(&self) -> BlockLayout {
        BlockLayout::None
    }

    fn storage(&self) -> Storage {
        Storage::Local { reach: 0 }
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        ids.iter()
            .map(|&id| interrupt.check().and_then(|()| self.sample(id as usize, names)))
            .collect()
    }
}
