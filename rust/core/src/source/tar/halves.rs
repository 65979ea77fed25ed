//! Finds the samples of an unsorted tar, whose members are not adjacent.
//!
//! A key that comes back with a field that it had before is a whole sample again, which webdataset allows.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_128;

use super::entries::{Entries, Step};
use crate::format::tar::{Kind, Role, role};
use crate::storage::Input;

#[derive(Default)]
pub struct Halves {
    /// The first fields of the shard, each of which has a bit.
    fields: Vec<Vec<u8>>,
    /// By the hash of a key: the bits of its fields so far, and whether they came apart.
    keys: HashMap<u128, (u64, bool)>,
    /// The latest key. Only links of other keys lie between two runs of it, and they do not count.
    last: Option<u128>,
}

impl Halves {
    /// Notes a run of neighbouring files of `key`, and says whether it is known to be a part of a sample.
    pub fn note<'a>(&mut self, key: &[u8], names: impl Iterator<Item = &'a [u8]>) -> bool {
        let bits = names.fold(0, |bits, name| bits | self.bit_of(name));
        let hash = xxh3_128(key);
        let (known, is_split) = self.keys.entry(hash).or_default();
        *is_split |= self.last.replace(hash) != Some(hash) && *known != 0 && *known & bits == 0;
        *known |= bits;
        *is_split
    }

    /// Walks a whole shard ahead, so that first halves are known too. Corruption ends the walk.
    pub fn scan(&mut self, input: Input) {
        let (mut entries, mut key, mut names) = (Entries::new(input), Vec::new(), Vec::new());
        loop {
            let entry = match entries.next_valid() {
                Ok(Step::Entry(entry)) if entries.skip(&entry).is_ok() => entry,
                Ok(Step::Marker { .. }) => continue,
                _ => break,
            };
            let (Role::Field { key: own, .. }, Kind::File) = (entry.role(), entry.kind) else {
                continue;
            };
            if own != key {
                self.note(&key, names.iter().map(super::Name::as_slice));
                (key, names) = (own.to_vec(), Vec::new());
            }
            names.push(entry.name);
        }
        self.note(&key, names.iter().map(super::Name::as_slice));
        self.keys.retain(|_, &mut (_, is_split)| is_split);
    }

    fn bit_of(&mut self, name: &[u8]) -> u64 {
        let Role::Field { field, .. } = role(name) else { return 0 };
        let number = self.fields.iter().position(|own| *own == *field).unwrap_or(self.fields.len());
        if number == self.fields.len() && number < 63 {
            self.fields.push(field.into_owned());
        }
        1 << number
    }
}
