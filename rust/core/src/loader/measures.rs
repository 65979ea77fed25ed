//! One number for each sample of indexed data, from one parallel pass that is cached.

use xxhash_rust::xxh3::xxh3_64;

use super::{Output, Outputs};
use crate::image::Scratch;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::MeasuresFile;
use crate::source::{BlockLayout, Indexed, Storage, hash_words};
use crate::{Error, Interrupt, Result};

/// The stored bytes that one thread reads at a time.
const TASK_BYTES: u64 = 8 << 20;
const REMOTE_TASKS: usize = 16;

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
    let file = match cache_as {
        Some(name) => data.version(interrupt)?.and_then(|version| {
            MeasuresFile::named(hash_words(&[data.fingerprint(), version, xxh3_64(name.as_ref())]))
        }),
        None => None,
    };
    if let Some(mut known) = file.as_ref().and_then(MeasuresFile::read)
        && known.len() as u64 == count
    {
        // This loader may raise for them, or have other limits.
        let bad = Vec::from_iter((0..count).filter(|&id| known[id as usize].is_nan()));
        for ids in bad.chunks(64) {
            ids.iter()
                .zip(measure(ids, interrupt)?)
                .for_each(|(&id, own)| known[id as usize] = own);
        }
        return Ok(known);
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
    file.inspect(|file| file.write(&all));
    Ok(all)
}
