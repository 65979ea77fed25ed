//! The keys that an archive has had, to notice one that comes back.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_128;

#[derive(Default)]
pub struct Keys {
    /// A key above all earlier ones, by length and then bytes, is new without a look-up.
    greatest: Vec<u8>,
    /// Hashes that have not been needed for a look-up yet.
    pending: Vec<u128>,
    hashes: HashSet<u128>,
}

impl Keys {
    /// Whether `key` is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> bool {
        if (key.len(), key) > (self.greatest.len(), &self.greatest) {
            key.clone_into(&mut self.greatest);
            self.pending.push(xxh3_128(key));
            return true;
        }
        self.hashes.extend(self.pending.drain(..));
        self.hashes.insert(xxh3_128(key))
    }
}
