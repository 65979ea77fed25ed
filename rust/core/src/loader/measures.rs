//! One number for each sample of indexed data, from one parallel pass that is cached.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::{Output, Outputs};
use crate::image::Scratch;
use crate::runtime::scheduler::in_parallel;
use crate::sampler::{Permutation, Purpose, Rng};
use crate::source::{BlockLayout, Indexed, Storage, hash_words};
use crate::storage::own_files::{cache_folder, create_private_folder, write_atomically};
use crate::{Error, Interrupt, Result};

/// The stored bytes that one thread reads at a time.
const TASK_BYTES: u64 = 8 << 20;
const REMOTE_TASKS: usize = 16;
/// So many samples are measured again, since files can change under one fingerprint.
const PROBES: u64 = 16;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeasureOptions {
    /// Whether the output gives a height and a width, and not a length.
    is_size: bool,
    /// Tells the output from any other, if its results are worth a file.
    cache_as: Option<String>,
    /// Whether a bad sample gets a NaN, and does not raise.
    skips: bool,
    threads: usize,
}

pub fn measure_all(
    data: &dyn Indexed,
    output: Output,
    MeasureOptions { is_size, cache_as, skips, threads }: MeasureOptions,
    interrupt: &Interrupt,
) -> Result<Vec<f32>> {
    let outputs = Outputs::new(Vec::new(), Vec::new())?.with_measure(output, is_size)?;
    data.check_fields(&outputs.sources())?;
    let (names, count) =
        (outputs.names.only(&Vec::from_iter(0..outputs.names.count())), data.count());
    let measure = |ids: &[u64], interrupt: &Interrupt| {
        let mut scratch = Scratch::default();
        let each = data.fetch(ids, &names, interrupt)?.into_iter().map(|sample| {
            match sample.map_err(Error::Data).and_then(|own| outputs.measure(&*own, &mut scratch)) {
                Err(Error::Data(_)) if skips => Ok(f32::NAN),
                Err(Error::Data(error)) => Err(error.skippable()),
                measured => measured,
            }
        });
        each.collect::<Result<Vec<_>>>()
    };
    let path = match cache_as.zip(cache_folder()).filter(|_| count > PROBES) {
        Some((name, folder)) => {
            let words = [data.fingerprint(), data.content_hash(interrupt)?, xxh3_64(name.as_ref())];
            Some(folder.join(format!("measures/{:016x}.slmeasures1", hash_words(&words))))
        }
        None => None,
    };
    if let Some(known) = path.as_deref().and_then(read).filter(|own| own.len() as u64 == count) {
        let order = Permutation::new(count, Rng::new(0, Purpose::Sample));
        let bad = (0..count).filter(|&id| known[id as usize].is_nan());
        let ids = Vec::from_iter((0..PROBES).map(|n| order.get(n)).chain(bad));
        let mut is_same = true;
        for ids in ids.chunks(64) {
            let mut pairs = measure(ids, interrupt)?.into_iter().zip(ids);
            is_same &= pairs.all(|(own, &id)| own.to_bits() == known[id as usize].to_bits());
        }
        if is_same {
            return Ok(known);
        }
    }
    let each = (TASK_BYTES / data.sample_bytes().max(1)).min(count / threads.max(1) as u64);
    let bounds = match data.block_layout() {
        BlockLayout::Stored(blocks) => blocks.bounds.to_vec(),
        _ => (0..count).step_by(each.clamp(1, 1 << 16) as usize).chain([count]).collect(),
    };
    let is_remote = matches!(data.storage(), Storage::Remote { .. });
    let threads = if is_remote { threads.max(REMOTE_TASKS) } else { threads };
    let task = |n: usize, own: &Interrupt| measure(&Vec::from_iter(bounds[n]..bounds[n + 1]), own);
    let all = in_parallel(bounds.len() - 1, threads, interrupt, task)?.concat();
    // A failure costs only time.
    if let Some(path) = path
        && path.parent().is_some_and(|folder| create_private_folder(folder).is_ok())
    {
        let bytes: &[u8] = bytemuck::cast_slice(&all);
        _ = write_atomically(&path, &[bytes, &xxh3_64(bytes).to_le_bytes()].concat());
    }
    Ok(all)
}

fn read(path: &Path) -> Option<Vec<f32>> {
    let file = std::fs::read(path).ok()?;
    let (bytes, hash) = file.split_last_chunk()?;
    (xxh3_64(bytes).to_le_bytes() == *hash).then(|| bytemuck::pod_collect_to_vec(bytes))
}
