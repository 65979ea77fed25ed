//! One pass over a small part of every sample, on all threads.

use std::sync::Arc;

pub use xxhash_rust::xxh3::xxh3_64 as key_hash;

use super::{Blocks, Fetched, Indexed, Names, Streamed, not_skippable};
use crate::format::tar::base_of;
use crate::runtime::scheduler::in_order;
use crate::{Interrupt, Result};

/// A smaller sample costs less to read whole than in parts.
const MIN_SPLIT_BYTES: u64 = 32 << 10;

/// `consume` is given the samples' ids in order, each with what `visit` has made of it.
pub fn scan<T: Send, S: Default>(
    data: &Arc<dyn Indexed>,
    names: &Names,
    threads: usize,
    interrupt: &Interrupt,
    visit: impl Fn(Fetched, &mut S) -> Result<T> + Sync,
    mut consume: impl FnMut(u64, T) -> Result<()>,
) -> Result<()> {
    let data = data.with_block_cache(None).map_or_else(|| data.clone(), |own| own.0);
    let sparse = names.only(&Vec::from_iter(0..names.count()));
    let names = if data.sample_bytes() >= MIN_SPLIT_BYTES { &sparse } else { names };
    let blocks = Blocks::new(data.clone());
    let work = |block, state: &mut S, interrupt: &Interrupt| {
        let ids = Vec::from_iter(blocks.ids(block));
        let samples = data.fetch(&ids, names, interrupt).map_err(not_skippable)?;
        let results = samples.into_iter().map(|sample| visit(sample, state));
        Ok(ids.into_iter().zip(results.collect::<Vec<_>>()))
    };
    in_order(
        (0..blocks.shards()).map(Ok),
        blocks.readers(threads),
        interrupt,
        work,
        |mut results| results.try_for_each(|(id, result)| consume(id, result?)),
    )
}

/// For each sample.
#[derive(Default)]
pub struct KeyHashes {
    /// Of the key that `Key` gives.
    pub keys: Vec<u64>,
    /// See [`super::Sample::identity`]. Empty if these are the same.
    pub identities: Vec<u64>,
}

/// A bad sample has the key that its error gives, or else one of its place.
pub fn key_hashes(
    data: &Arc<dyn Indexed>,
    threads: usize,
    interrupt: &Interrupt,
) -> Result<KeyHashes> {
    let visit = |sample: Fetched, (): &mut ()| {
        Ok(sample.map_or_else(
            |loss| {
                [key_hash(&loss.place.key.unwrap_or(format!("\0{:?}", loss.place.offset).into()));
                    2]
            },
            |sample| [key_hash(&sample.key()), sample.identity()],
        ))
    };
    let mut all = KeyHashes::default();
    scan(data, &Names::new(Vec::new()), threads, interrupt, visit, |_, [key, identity]| {
        if key != identity || !all.identities.is_empty() {
            all.identities.extend_from_slice(&all.keys[all.identities.len()..]);
            all.identities.push(identity);
        }
        all.keys.push(key);
        Ok(())
    })?;
    Ok(all)
}

/// For each sample, a hash that stays the same when other files join its own, or when it is packed.
pub fn lasting_hashes(
    data: &Arc<dyn Indexed>,
    threads: usize,
    interrupt: &Interrupt,
) -> Result<Vec<u64>> {
    let of_key = |key: &[u8]| {
        let number = key.rsplit(|&byte| byte == b':').next().filter(|own| own.len() < key.len());
        // The folders before a row's file depend on the other files.
        let is_row = number.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit));
        key_hash(&key[if is_row { base_of(key) } else { 0 }..])
    };
    let visit = |sample: Fetched, (): &mut ()| {
        Ok(match sample {
            Err(loss) => of_key(&loss.place.key.unwrap_or_default()),
            Ok(sample) => match (sample.key(), sample.identity()) {
                (key, identity) if key_hash(&key) != identity => identity,
                (key, _) => of_key(&sample.packed_form().map_or(key, |form| form.key)),
            },
        })
    };
    let mut all = Vec::new();
    let keep = |_, hash| {
        all.push(hash);
        Ok(())
    };
    scan(data, &Names::new(Vec::new()), threads, interrupt, visit, keep).map(|()| all)
}
