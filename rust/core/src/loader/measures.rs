//! One number for each sample of indexed data, from one parallel pass that is cached.

use std::sync::Mutex;

use xxhash_rust::xxh3::xxh3_64;

use super::outputs::decode_apart;
use super::{Output, Outputs};
use crate::array::{Layout, Number};
use crate::error::Fault;
use crate::field::{Context, Item, Pictures, Shape};
use crate::image::Scratch;
use crate::runtime::process::lock;
use crate::runtime::scheduler::in_parallel;
use crate::sampler::{Purpose, Rng};
use crate::source::index::MeasuresFile;
use crate::source::{BlockLayout, Indexed, Names, Sample, Storage, Version, hash_words};
use crate::{Error, Interrupt, Result};

/// The stored bytes that one thread reads at a time.
const TASK_BYTES: u64 = 8 << 20;
const REMOTE_TASKS: usize = 16;
/// What is read of an image before all of it: a plain header, and then one with a camera's metadata.
const HEADER_BYTES: [u64; 2] = [3 << 10, 96 << 10];
/// Smaller remote photos come more quickly whole, in large requests, than by a request for each header.
const MAX_WHOLE_BYTES: u64 = 150_000;
/// A second try costs a request there, so the first takes more.
const REMOTE_HEADER_BYTES: [u64; 2] = [16 << 10, 96 << 10];

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeasureOptions {
    /// Whether the output gives a height and a width, and not a length.
    is_size: bool,
    /// Whether it needs only the header of an image.
    reads_headers: bool,
    /// Tells the output from any other, if its results are worth a file.
    cache_as: Option<String>,
    /// Whether a bad sample gets a NaN, and does not raise.
    skips: bool,
    threads: usize,
}

pub fn measure_all(
    data: &dyn Indexed,
    output: Output,
    MeasureOptions { is_size, reads_headers, cache_as, skips, threads }: MeasureOptions,
    interrupt: &Interrupt,
) -> Result<Vec<f32>> {
    let outputs = Outputs::new(Vec::new(), Vec::new())?.with_measure(output, is_size)?;
    data.check_fields(&outputs.sources())?;
    let (names, count) =
        (outputs.names.only(&Vec::from_iter(0..outputs.names.count())), data.count());
    let is_remote = matches!(data.storage(), Storage::Remote { .. });
    let cuts: &[u64] = match (reads_headers, is_remote) {
        (true, false) => &HEADER_BYTES,
        (true, true) if data.sample_bytes() > MAX_WHOLE_BYTES => &REMOTE_HEADER_BYTES,
        _ => &[],
    };
    let pass = Pass { data, outputs, names, cuts, skips };
    let file = match cache_as {
        Some(name) => data.version(interrupt)?.map(|Version { hash, index_folder }| {
            let hash = hash_words(&[data.fingerprint(), hash, xxh3_64(name.as_ref())]);
            MeasuresFile::new(hash, count, index_folder)
        }),
        None => None,
    };
    if let Some(mut known) = file.as_ref().map_or(Ok(None), |file| file.read(interrupt))? {
        // This loader may raise for them, or have other limits.
        let bad = Vec::from_iter((0..count).filter(|&id| known[id as usize].is_nan()));
        for ids in bad.chunks(64) {
            ids.iter()
                .zip(pass.measure(ids, interrupt)?)
                .for_each(|(&id, own)| known[id as usize] = own);
        }
        return Ok(known);
    }
    let each = (TASK_BYTES / data.sample_bytes().max(1)).min(count / threads.max(1) as u64);
    let bounds = match data.block_layout() {
        BlockLayout::Stored(blocks) => blocks.bounds.to_vec(),
        _ => (0..count).step_by(each.clamp(1, 1 << 16) as usize).chain([count]).collect(),
    };
    let threads = if is_remote { threads.max(REMOTE_TASKS) } else { threads };
    let all = Mutex::new(vec![0.0; count as usize]);
    in_parallel(bounds.len() - 1, threads, interrupt, |n, interrupt| {
        let own = pass.measure(&Vec::from_iter(bounds[n]..bounds[n + 1]), interrupt)?;
        lock(&all)[bounds[n] as usize..][..own.len()].copy_from_slice(&own);
        Ok(())
    })?;
    let all = std::mem::take(&mut *lock(&all));
    file.iter().try_for_each(|file| file.write(&all, interrupt))?;
    Ok(all)
}

struct Pass<'a> {
    data: &'a dyn Indexed,
    outputs: Outputs,
    names: Names,
    /// The lengths to which values are cut for a try, before they are read whole.
    cuts: &'a [u64],
    skips: bool,
}

impl Pass<'_> {
    fn measure(&self, ids: &[u64], interrupt: &Interrupt) -> Result<Vec<f32>> {
        let (mut all, scratch) = (vec![f32::NAN; ids.len()], &mut Scratch::default());
        // For these a longer header would not help.
        let mut needs_all = vec![false; ids.len()];
        for cut in self.cuts.iter().copied().map(Some).chain([None]) {
            let left =
                (0..ids.len()).filter(|&at| all[at].is_nan() && (cut.is_none() || !needs_all[at]));
            let (places, ids): (Vec<_>, Vec<_>) = left.map(|at| (at, ids[at])).unzip();
            if ids.is_empty() {
                continue;
            }
            let names = cut.map_or_else(|| self.names.clone(), |bytes| self.names.ends(bytes));
            for (at, sample) in places.into_iter().zip(self.data.fetch(&ids, &names, interrupt)?) {
                let measure = |own: Box<dyn Sample>| match cut {
                    Some(bytes) if self.outputs.needs_middle(&*own, bytes)? => {
                        needs_all[at] = true;
                        Ok(f32::NAN)
                    }
                    _ => self.outputs.measure(&*own, scratch),
                };
                all[at] = match sample.map_err(Error::Data).and_then(measure) {
                    Err(Error::Data(_)) if self.skips || cut.is_some() => f32::NAN,
                    Err(Error::Data(error)) => return Err(error.skippable()),
                    measured => measured?,
                };
            }
        }
        Ok(all)
    }
}

impl Outputs {
    fn needs_middle(&self, sample: &dyn Sample, cut_to: u64) -> Result<bool> {
        let (bound, _) = self.measure.as_ref().expect("it was given one");
        let value = bound.find(&self.values(sample)?);
        Ok(value.is_some_and(|(_, own)| bound.output.field.needs_middle(own, cut_to)))
    }

    /// A size's width over its height, or else the length of a list, one number, or a size's pixels.
    pub(super) fn measure(&self, sample: &dyn Sample, scratch: &mut Scratch) -> Result<f32> {
        let (bound, is_size) = self.measure.as_ref().expect("it was given one");
        let (values, pictures) = (&self.values(sample)?, &mut Pictures::default());
        let (rng, names, relations) = (Rng::new(0, Purpose::Sample), &self.names, &bound.relations);
        let context = &mut Context { sample, values, names, rng, scratch, relations, pictures };
        let item = decode_apart(bound, values, context)?;
        let number = |at: usize| match &item {
            Some(Item::Array(Layout { dtype, .. }, bytes)) => {
                Some(Number::load(*dtype, bytes.chunks_exact(dtype.size()).nth(at)?).float() as f32)
            }
            _ => None,
        };
        let noted = pictures.shapes.first().and_then(|own| own.1.as_ref()?.first()).copied();
        let is_fixed = matches!(bound.output.field.shape(), Shape::Fixed(_));
        // A default has no shape noted.
        let length = match &item {
            _ if is_fixed => None,
            Some(Item::Array(layout, _)) => noted.or(layout.shape.first().copied()),
            Some(Item::List(items)) => noted.or(Some(items.len())),
            _ => noted,
        };
        let (measure, wanted) = match is_size {
            true => {
                let ratio = number(1).zip(number(0)).map(|(width, height)| width / height);
                (
                    ratio.filter(|&own| own > 0.0 && number(2).is_none()),
                    "a height and a width above 0",
                )
            }
            false => {
                let product = || Some(number(0)? * number(1).unwrap_or(1.0));
                (length.map(|own| own as f32).or_else(product), "a length of at least 0")
            }
        };
        measure.filter(|own| own.is_finite() && *own >= 0.0).ok_or_else(|| {
            let cause = format!("{} does not give {wanted}", bound.output.name);
            sample.place().blame(cause).of_kind(Fault::Value).into()
        })
    }
}
