//! Decides which samples next to a corrupt header are whole: what was lost may belong to either.

use super::TarSample;
use super::sample::Draft;
use crate::Result;
use crate::error::DataError;
use crate::format::tar::{self, Role};

pub struct Gap {
    pub error: DataError,
    pub before: Option<Draft>,
    /// The name that a lost member seems to have.
    pub lost: Option<Vec<u8>>,
    /// Whether that member is all that was lost.
    pub is_exact: bool,
    /// By how much its header's checksum is off.
    pub excess: Option<i64>,
}

impl Gap {
    /// Each neighbour that is shown to be whole, and an error for each sample that is lost.
    #[cold]
    pub fn judge(mut self, after: Option<Draft>) -> Vec<Result<Box<TarSample>>> {
        let before = self.before.take();
        let [first, second] =
            [&before, &after].map(|draft| draft.as_ref().map(|draft| &*draft.sample));
        let whole = [self.spares(first, second), self.spares(second, first)];
        let neighbours: Vec<_> =
            [first, second].into_iter().flatten().map(|sample| sample.key.to_vec()).collect();
        let mut keys = Vec::new();
        let [before, after] = [(before, whole[0]), (after, whole[1])].map(|(draft, whole)| {
            keys.extend(draft.iter().filter(|_| !whole).map(|draft| draft.sample.key.to_vec()));
            draft.filter(|_| whole).map(Draft::finish)
        });
        keys.dedup();
        // The lost member may have been a sample by itself, unless its name is what was corrupt.
        if let Some(Role::Field { key, .. }) = self.lost.as_deref().map(tar::role)
            && !neighbours
                .iter()
                .any(|neighbour| neighbour == key || self.could_have_been(key, neighbour))
        {
            keys.push(key.to_vec());
        }
        self.error.place.key = keys.first().cloned();
        let cause = "this sample may have lost a member to the same corruption";
        let others =
            keys.iter().skip(1).map(|key| self.error.place.clone().with_key(key).blame(cause));
        let errors =
            std::iter::once(self.error.clone()).chain(others).map(|error| Err(error.into()));
        before.into_iter().chain(errors).chain(after).collect()
    }

    /// Whether the lost member cannot be `sample`'s, though its name may be corrupt.
    fn spares(&self, sample: Option<&TarSample>, other: Option<&TarSample>) -> bool {
        let lost = self.lost.as_deref().filter(|_| self.is_exact).map(tar::role);
        let (Some(sample), Some(Role::Field { key, field })) = (sample, lost) else { return false };
        let is_others = other.is_some_and(|other| other.key[..] == *key)
            && !self.could_have_been(key, &sample.key);
        sample.key[..] != *key
            && other.is_none_or(|other| other.key != sample.key)
            && (sample.member(&field).is_some() || is_others)
    }

    /// Whether the header's checksum would be right with `key` in place of `found`.
    fn could_have_been(&self, found: &[u8], key: &[u8]) -> bool {
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| i64::from(byte)).sum::<i64>();
        self.excess == Some(sum(key) - sum(found))
    }
}
