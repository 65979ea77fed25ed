//! Files, here or remote, of which each one is a sample, or all with one stem.

pub mod classes;
mod listing;
mod sample;
mod stems;
mod tree;

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;
use xxhash_rust::xxh3::Xxh3;

pub use listing::{By, Labels, Listing, is_remote_folder};

use super::{BlockLayout, Fetched, Indexed, Names, Storage, Version};
use crate::error::{Place, Quoted};
use crate::format::signature::JPEG_SUFFIXES;
use crate::source::tar::{Member, TarSample};
use crate::storage::remote::{Contents, Object, Unreadable};
use crate::storage::{Location, paths, whole_files};
use crate::{Interrupt, Result};
use listing::File;
use sample::FileSample;

pub struct Folder {
    listing: Arc<Listing>,
    /// The root, if that is a folder in a bucket.
    prefix: Option<Arc<Object>>,
    is_remote: bool,
    sample_bytes: u64,
    fingerprint: u64,
    content_hash: u64,
    /// From a bucket's listing, which spares a request for each file.
    listed_version: Option<u64>,
}

/// One file of a sample that is being fetched.
struct Part {
    location: Location,
    /// The names that its bytes have.
    fields: SmallVec<[Vec<u8>; 3]>,
    is_wanted: bool,
}

impl Folder {
    pub fn new(mut listing: Listing, interrupt: &Interrupt) -> Result<Folder> {
        const PROBED_SAMPLES: usize = 64;
        // What it has listed would take as much memory again as the files' names.
        let bucket = listing.bucket.take();
        let Listing { root, files, bounds, labels, restored, .. } = &listing;
        let hash_of = |is_counted: &dyn Fn(u64) -> bool| {
            let (ids, mut hash) =
                ((0..files.len()).filter(|&id| is_counted(id as u64)), Xxh3::new());
            ids.clone()
                .filter_map(|id| labels.get(id))
                .for_each(|label| hash.update(&label.to_le_bytes()));
            for name in ids.filter_map(|id| files[id].path.file_name()) {
                hash.update(name.as_encoded_bytes());
                hash.update(&[0]);
            }
            bounds.iter().flatten().for_each(|&bound| hash.update(&(bound as u64).to_le_bytes()));
            hash.digest()
        };
        let fingerprint = hash_of(&|id| restored.binary_search(&id).is_err());
        let content_hash = if restored.is_empty() { 0 } else { hash_of(&|_| true) };
        let prefix = bucket.as_ref().and_then(|bucket| bucket.object(root));
        let is_remote = prefix.is_some() || files.iter().any(|file| file.object.is_some());
        let listed_version = bucket.as_ref().and_then(|bucket| bucket.version(root));
        let folder = Folder {
            listed_version,
            listing: listing.into(),
            prefix,
            is_remote,
            sample_bytes: 0,
            fingerprint,
            content_hash,
        };

        let count = folder.count() as usize;
        let probed = (0..count).step_by(count.div_ceil(PROBED_SAMPLES).max(1));
        let files = Vec::from_iter(probed.clone().flat_map(|id| folder.files_of(id)));
        let sizes = match &bucket {
            Some(bucket) => {
                let size = |file: &&File| bucket.size(&folder.listing.root.join(&file.path));
                files.iter().filter_map(size).collect()
            }
            None => {
                let locations = Vec::from_iter(files.iter().map(|file| folder.location(file)));
                whole_files::sizes(locations.iter(), interrupt)?
            }
        };
        let samples = if folder.listing.bounds.is_some() { probed.len() } else { sizes.len() };
        Ok(Folder { sample_bytes: sizes.iter().sum::<u64>() / samples.max(1) as u64, ..folder })
    }

    fn files_of(&self, id: usize) -> &[File] {
        match &self.listing.bounds {
            Some(bounds) => &self.listing.files[bounds[id]..bounds[id + 1]],
            None => &self.listing.files[id..=id],
        }
    }

    fn location(&self, file: &File) -> Location {
        match (&file.object, &self.prefix) {
            (Some(object), _) => Location::Remote(object.clone()),
            (_, Some(prefix)) => Location::Remote(
                prefix.join(&String::from_utf8_lossy(&paths::portable(&file.path))),
            ),
            _ => Location::Local(self.listing.root.join(&file.path)),
        }
    }

    fn part(&self, file: &File, names: &Names) -> Part {
        let mut fields = SmallVec::<[Vec<u8>; 3]>::new();
        if self.listing.bounds.is_some() {
            fields.extend(stems::key_and_field(&file.path).map(|(_, field)| field));
        } else {
            let suffix = listing::extension(&file.path);
            let alias = JPEG_SUFFIXES.contains(&&suffix[..]).then_some("jpg");
            let all = ["data", &suffix].into_iter().chain(alias);
            fields
                .extend(all.filter(|name| !matches!(*name, "" | "cls" | "class")).map(Into::into));
            fields.dedup();
        }
        let is_wanted = fields.iter().any(|field| names.keep.wants(field));
        Part { location: self.location(file), fields, is_wanted }
    }

    /// It has the form of a tar's sample, so that the fields of shards carry over. `contents` has
    /// those of the wanted parts.
    fn sample(&self, id: usize, parts: &[Part], contents: Vec<Contents>) -> Result<Fetched> {
        let Listing { bounds, labels, numbers, classes, .. } = &*self.listing;
        let path = &self.files_of(id)[0].path;
        let (mut url, mut key) = (parts[0].location.shown(), paths::portable(path));
        if bounds.is_some() {
            key = stems::key_and_field(path).expect("it was grouped").0.into();
            let name = url.rfind(std::path::is_separator).unwrap_or(0);
            url = url[..url[name..].find('.').map_or(url.len(), |dot| name + dot)].into();
        }
        let (mut members, mut end) = (SmallVec::<[Member; 3]>::new(), 0);
        let (mut contents, mut flaw) = (contents.into_iter(), None);
        for Part { location, fields, is_wanted } in parts {
            let mut blame = |cause: String| {
                flaw.get_or_insert(Place::at(&location.shown(), 0).with_key(&key).blame(cause));
            };
            let data = match is_wanted.then(|| contents.next()).flatten().transpose() {
                Ok(data) => data,
                Err(Unreadable::Missing(error)) => return Err(error),
                Err(Unreadable::TooLarge(size)) => {
                    blame(whole_files::too_large(size));
                    None
                }
            };
            end += data.as_ref().map_or(0, |data| data.len() as u64);
            for field in fields {
                if bounds.is_some() && members.iter().any(|other| other.field[..] == field[..]) {
                    blame(format!("field {} occurs twice in one sample", Quoted(field)));
                }
                members.push(Member {
                    numbers: None,
                    field: field[..].into(),
                    data: data.clone(),
                    end,
                });
            }
        }
        if let Some(flaw) = flaw {
            return Ok(Err(Box::new(flaw)));
        }
        let label = labels.get(id).map(|label| numbers.get(*label as usize).unwrap_or(label));
        let class = label.and_then(|&label| classes.get(label as usize));
        let label = label.map(|label| ("cls", Bytes::from(label.to_string())));
        let class = class.map(|name| ("class", name.as_encoded_bytes().to_vec().into()));
        for (field, data) in label.into_iter().chain(class) {
            members.retain(|member| member.field[..] != *field.as_bytes());
            members.push(Member {
                numbers: None,
                field: field.as_bytes().into(),
                data: Some(data),
                end,
            });
        }
        let members = TarSample { url, key: key[..].into(), start: 0, end, members };
        Ok(Ok(Box::new(FileSample { members, listing: self.listing.clone(), id })))
    }
}

impl Indexed for Folder {
    fn count(&self) -> u64 {
        let Listing { files, bounds, .. } = &*self.listing;
        bounds.as_ref().map_or(files.len(), |bounds| bounds.len() - 1) as u64
    }

    fn sample_bytes(&self) -> u64 {
        self.sample_bytes
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        if let Some(hash) = self.listed_version {
            return Ok(Some(Version { hash, index_folder: None }));
        }
        let files = &self.listing.files;
        super::versions::of_files(files.len(), |n| self.location(&files[n]), None, interrupt)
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
        // The remote files of one fetch come concurrently, so neighbours share a thread at no cost.
        if self.is_remote { Storage::Remote { reach: 1 } } else { Storage::Local { reach: 0 } }
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let parts_of = |&id: &u64| -> Vec<Part> {
            self.files_of(id as usize).iter().map(|file| self.part(file, names)).collect()
        };
        let samples = Vec::from_iter(ids.iter().map(parts_of));
        let wanted = samples.iter().flatten().filter(|part| part.is_wanted);
        let (wanted, max_bytes) = (wanted.map(|part| &part.location), names.keep.max_bytes());
        let mut contents = whole_files::read(wanted, max_bytes, interrupt)?.into_iter();
        let sample = |(&id, parts): (&u64, &Vec<Part>)| {
            let count = parts.iter().filter(|part| part.is_wanted).count();
            self.sample(id as usize, parts, contents.by_ref().take(count).collect())
        };
        ids.iter().zip(&samples).map(sample).collect()
    }
}
