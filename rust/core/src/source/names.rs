//! The names of the values that a consumer wants from each sample.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tar::Keep;
use crate::format::tar::lower;

#[derive(Clone)]
pub struct Names {
    /// Each with its number.
    pub(super) exact: rustc_hash::FxHashMap<Vec<u8>, usize>,
    /// Tar fields are in lower case.
    pub(super) lower: Vec<Vec<u8>>,
    pub(super) keep: Keep,
    /// Whether their values are expected to be a small part of a sample.
    pub(super) is_sparse: bool,
    /// The number of `__record__`, which stands for all of a TFRecord's bytes.
    pub(super) whole_record: Option<usize>,
    wants_stored: bool,
    hash: u64,
}

impl Names {
    pub fn new(exact: Vec<Vec<u8>>) -> Names {
        let lower = exact.iter().map(|name| lower(name).into_owned()).collect();
        let keep = Keep::only(exact.iter().map(Vec::as_slice));
        let exact = exact.into_iter().zip(0..).collect();
        Names {
            keep,
            exact,
            lower,
            is_sparse: false,
            whole_record: None,
            wants_stored: false,
            hash: 0,
        }
        .hashed()
    }

    fn hashed(self) -> Names {
        let seed = u64::from(self.wants_stored) + u64::from(self.wants_all());
        let hash = self.exact().iter().fold(seed, |hash, name| xxh3_64_with_seed(name, hash));
        let whole_record = self.exact.get(&b"__record__"[..]).copied();
        Names { hash: xxh3_64_with_seed(b"", hash), whole_record, ..self }
    }

    /// Those of these numbers, which they keep.
    pub fn only(&self, numbers: &[usize]) -> Names {
        let mut exact = self.exact.clone();
        exact.retain(|_, number| numbers.contains(number));
        let keep = Keep::only(exact.keys().map(Vec::as_slice));
        Names { exact, keep, is_sparse: true, ..self.clone() }.hashed()
    }

    /// The same, where a source that gains by it may leave out the middle of a value, so that
    /// exactly `bytes` remain: its beginning, and a few bytes of its end.
    pub fn ends(&self, bytes: u64) -> Names {
        let (Keep::Only(fields) | Keep::Ends(fields, _)) = &self.keep else { return self.clone() };
        Names { keep: Keep::Ends(fields.clone(), bytes), ..self.clone() }
    }

    /// The number of `name`, which gets the next one if it is new.
    pub fn add(&mut self, name: &[u8]) -> usize {
        if let Some(&number) = self.exact.get(name) {
            return number;
        }
        self.exact.insert(name.into(), self.count());
        self.lower.push(lower(name).into());
        if !self.wants_all() {
            self.keep = Keep::only(self.exact.keys().map(Vec::as_slice));
        }
        *self = self.clone().hashed();
        self.count() - 1
    }

    /// Whether some format takes the two for one name.
    pub fn may_be_same(a: &[u8], b: &[u8]) -> bool {
        lower(a) == lower(b)
    }

    /// For [`super::Sample::stored`], with these fields or else every one.
    pub fn stored(fields: Option<Vec<Vec<u8>>>) -> Names {
        match fields {
            Some(fields) => Names { wants_stored: true, ..Names::new(fields) }.hashed(),
            None => Names::new(Vec::new()).and_stored(),
        }
    }

    /// The same, for samples whose stored form is wanted too, with every field.
    pub fn and_stored(self) -> Names {
        Names { keep: Keep::All, wants_stored: true, ..self }.hashed()
    }

    pub fn wants_stored(&self) -> bool {
        self.wants_stored
    }

    pub fn wants_all(&self) -> bool {
        matches!(self.keep, Keep::All)
    }

    /// Tells them from other names.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// As they were given, in order.
    pub fn exact(&self) -> Vec<&[u8]> {
        let mut names = vec![&[][..]; self.count()];
        self.exact.iter().for_each(|(name, &at)| names[at] = name);
        names
    }

    pub fn count(&self) -> usize {
        self.lower.len()
    }
}
