//! Finds a mistyped name that `default=` hides: no sample has it, but they have one much like it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::output::Output;
use crate::error::Quoted;
use crate::field::near_names::{Address, differ_only_in_case, near_paths};
use crate::runtime::process::lock;
use crate::source::{Sample, Value};
use crate::suggest::is_near;

/// After so many samples there is a warning, and only one in `STRIDE` is still searched.
pub const ENOUGH_MISSES: u64 = 1000;
const STRIDE: u64 = 64;
const MAX_NEAR: usize = 16;

/// Whether any sample has had what one output reads.
#[derive(Default)]
pub struct Presence {
    is_found: AtomicBool,
    misses: AtomicU64,
    /// What samples had in its place.
    near: Mutex<BTreeSet<Address>>,
}

pub struct Typo {
    pub misses: u64,
    pub message: String,
}

impl Presence {
    #[inline]
    pub fn note_found(&self) {
        // A store for each sample would have the threads fight for the cache line.
        if !self.is_found.load(Relaxed) {
            self.is_found.store(true, Relaxed);
        }
    }

    /// `value` is there, under its name, but has nothing where the output looks.
    pub fn note_missing(
        &self,
        output: &Output,
        sample: &dyn Sample,
        value: Option<(&[u8], Value)>,
    ) {
        if self.is_found.load(Relaxed) {
            return;
        }
        let misses = self.misses.fetch_add(1, Relaxed);
        if misses >= ENOUGH_MISSES && !misses.is_multiple_of(STRIDE) {
            return;
        }
        let near = match value {
            None => {
                let is_wanted =
                    |name: &Vec<u8>| output.sources.iter().any(|own| is_near(own, name));
                Some(sample.names().into_iter().filter(is_wanted).map(|name| vec![name]).collect())
            }
            Some((name, value)) => near_paths(name, value, output.field.path()),
        };
        match near {
            Some(near) => {
                let mut known = lock(&self.near);
                let room = MAX_NEAR.saturating_sub(known.len());
                known.extend(near.into_iter().take(room));
            }
            None => self.note_found(),
        }
    }

    /// For a sample that is not decoded, and has this `value` under the output's name.
    pub fn note_unread(&self, output: &Output, (name, value): (&[u8], Value)) {
        if near_paths(name, value, output.field.path()).is_none() {
            self.note_found();
        }
    }

    /// Whether the names of further samples are of much interest.
    pub fn is_searching(&self) -> bool {
        !self.is_found.load(Relaxed) && self.misses.load(Relaxed) < ENOUGH_MISSES
    }

    /// A near name that one of `all` outputs reads is a field of its own.
    pub fn typo<'a>(
        &self,
        output: &Output,
        all: impl Iterator<Item = &'a Output> + Clone,
    ) -> Option<Typo> {
        if self.is_found.load(Relaxed) {
            return None;
        }
        let is_read = |address: &Address| {
            all.clone().any(|other| {
                let steps = other.field.path().iter().map(String::as_bytes);
                // A name in another case is the very mistake, where the format tells cases apart.
                let reads = |name: &Vec<u8>| {
                    *name == address[0]
                        || address.len() > 1 && differ_only_in_case(name, &address[0])
                };
                other.sources.iter().any(reads)
                    && steps.take(address.len() - 1).eq(address[1..].iter().map(Vec::as_slice))
            })
        };
        let near = lock(&self.near).iter().find(|address| !is_read(address))?.clone();
        let (what, given, meant) = match &near[1..] {
            [] => ("field", output.sources.join(&b';'), near[0].clone()),
            steps => ("path", output.field.path().join(".").into_bytes(), steps.join(&b'.')),
        };
        let (given, meant, misses) = (Quoted(&given), Quoted(&meant), self.misses.load(Relaxed));
        let message = format!(
            "none of {misses} samples has the {what} {given}, so all got its default; did you mean \
             {meant}? If both names are right, read {meant} too"
        );
        Some(Typo { misses, message })
    }
}
