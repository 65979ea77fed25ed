//! A hash that tells a list of files from other files, and from the same in another order, with a
//! bounded number of reads.

use std::collections::HashMap;

use crate::runtime::scheduler::in_parallel;
use crate::{Interrupt, Result};

pub const MAX_PROBES: usize = 64;
const PROBES_AT_ONCE: usize = 16;

pub fn hash_words(words: &[u64]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(words))
}

/// `layouts` has what is known of each file without reading it, such as its size. The first file is
/// probed, and up to `max_probes` that share a layout. If that leaves two alike, the order of their
/// names counts, which a move of their folder does not change.
pub fn of_files<Name: Ord>(
    layouts: &[u64],
    max_probes: usize,
    name: impl Fn(usize) -> Name,
    probe: impl Fn(usize, &Interrupt) -> Result<u64> + Sync,
    interrupt: &Interrupt,
) -> Result<u64> {
    let alike = repeated(layouts);
    let spread = alike
        .iter()
        .copied()
        .step_by(alike.len().div_ceil(max_probes.max(1)).max(1))
        .take(max_probes);
    let mut probed: Vec<_> = (0..layouts.len().min(1)).chain(spread).collect();
    probed.dedup();
    let mut words = in_parallel(probed.len(), PROBES_AT_ONCE, interrupt, |n, interrupt| {
        probe(probed[n], interrupt)
    })?;
    let mut known = layouts.to_vec();
    for (&file, &hash) in probed.iter().zip(&words) {
        known[file] = hash_words(&[layouts[file], hash]);
    }
    let mut still_alike = if alike.len() > max_probes { alike } else { repeated(&known) };
    still_alike.sort_by_cached_key(|&file| name(file));
    words.extend(still_alike.into_iter().map(|file| file as u64));
    Ok(hash_words(&words))
}

/// The places of the values that occur more than once.
fn repeated(values: &[u64]) -> Vec<usize> {
    let mut counts = HashMap::<u64, usize>::new();
    values.iter().for_each(|&value| *counts.entry(value).or_default() += 1);
    (0..values.len()).filter(|&at| counts[&values[at]] > 1).collect()
}
