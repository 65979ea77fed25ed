//! A folder's sample: that of a tar, with more names for its values and a key that ends in a suffix.

use std::sync::Arc;

use super::listing::{Listing, extension};
use super::stems;
use crate::error::{DataError, Place};
use crate::format::signature::JPEG_SUFFIXES;
use crate::format::write::keys::{distinct_keys, stem_and_suffix};
use crate::source::tar::TarSample;
use crate::source::{Names, PackedForm, Sample, Stored, Value};
use crate::storage::paths::portable;

pub struct FileSample {
    pub members: TarSample,
    pub listing: Arc<Listing>,
    pub id: usize,
}

fn packed_keys(Listing { files, bounds, .. }: &Listing) -> Vec<Vec<u8>> {
    let stems: Vec<_> = match bounds {
        Some(bounds) => {
            let firsts = bounds[..bounds.len() - 1].iter().map(|&first| &files[first].path);
            firsts.map(|path| stems::key_and_field(path).expect("it was grouped").0).collect()
        }
        None => {
            let stem = |path: &[u8]| stem_and_suffix(path).map_or(path, |own| own.0).to_vec();
            files.iter().map(|file| stem(&portable(&file.path))).collect()
        }
    };
    distinct_keys(&Vec::from_iter(stems.iter().map(Vec::as_slice)))
}

impl Sample for FileSample {
    fn place(&self) -> Place {
        self.members.place()
    }

    fn key(&self) -> Vec<u8> {
        self.members.key()
    }

    fn stored_bytes(&self) -> u64 {
        self.members.stored_bytes()
    }

    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError> {
        self.members.values(names, values)
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.members.names()
    }

    fn describe_names(&self) -> String {
        self.members.describe_names()
    }

    fn stored(&self) -> Result<Stored, DataError> {
        self.members.stored()
    }

    fn packed_form(&self) -> Option<PackedForm> {
        let Listing { files, bounds, labels, .. } = &*self.listing;
        let mut aliases = Vec::from_iter(labels.get(self.id).map(|_| ("class".into(), Vec::new())));
        if bounds.is_none() {
            let suffix = extension(&files[self.id].path);
            let field = if JPEG_SUFFIXES.contains(&&suffix[..]) { "jpg" } else { &suffix };
            let others = ["data", &suffix].into_iter().filter(|&own| own != field);
            aliases.extend(
                others
                    .filter(|_| !matches!(field, "" | "cls" | "class"))
                    .map(|own| (own.into(), field.into())),
            );
        }
        let keys = self.listing.packed_keys.get_or_init(|| packed_keys(&self.listing));
        Some(PackedForm { key: keys[self.id].clone(), aliases })
    }
}
