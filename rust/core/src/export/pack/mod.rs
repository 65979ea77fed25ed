//! A folder of files to shards.

mod earlier;
mod find;
mod labels;
mod names;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub use find::{By, Found};

use crate::export::transform::from_tar;
use crate::export::writer::{self, Series, USUAL_BYTES, USUAL_SAMPLES, Writer};
use crate::format::write::example::{self, List};
use crate::format::write::tar;
use crate::image::optimize_jpeg;
use crate::progress_bar::ProgressBar;
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_order;
use crate::sampler::{Permutation, Purpose, Rng};
use crate::source::Format;
use crate::storage::LocalFile;
use crate::storage::marker::Run;
use crate::storage::sink::Destination;
use crate::{Error, Interrupt, Result, runtime::memory};
use names::Group;

/// They mostly wait for the disk.
const READERS: usize = 4;
/// A larger sample is read only at its turn, so that memory holds one of those at a time.
const MAX_AHEAD_BYTES: u64 = 8 << 20;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackOptions {
    format: Format,
    /// Without one, samples are in the order of their keys.
    seed: Option<u64>,
    /// The number to store for each class.
    class_numbers: Vec<i64>,
    optimize_jpeg: bool,
    /// Whether an append reads the keys of the earlier shards. One that finishes a stopped run
    /// reads them anyway, but allows a key to repeat.
    checks_keys: bool,
    progress: bool,
    writing: writer::WriterOptions,
}

pub struct Packed<'a> {
    pub shards: Vec<Arc<str>>,
    /// The samples that earlier shards hold, and that were not written again.
    pub kept: usize,
    /// Each with the number of its files that were written, the commonest first.
    pub fields: Vec<(&'a [u8], u64)>,
}

impl Found {
    pub fn count(&self) -> usize {
        self.samples.len()
    }

    fn fields(&self, kept: &HashSet<usize>) -> Vec<(&[u8], u64)> {
        let mut counts = BTreeMap::<&[u8], u64>::new();
        let written = self.samples.iter().enumerate().filter(|(n, _)| !kept.contains(n));
        for (field, _) in written.flat_map(|(_, (_, group))| &group.files) {
            *counts.entry(field).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    }

    /// `on_open` is called once it is clear that the shards can be written, and before any appears.
    pub fn pack(
        &self,
        destination: Destination,
        options: PackOptions,
        on_open: impl FnOnce() -> Result<()>,
        interrupt: &Interrupt,
    ) -> Result<Packed<'_>> {
        let PackOptions { format, seed, mut writing, .. } = options;
        if matches!(destination, Destination::Numbered { .. }) && !writing.rolls() {
            (writing.max_samples, writing.max_bytes) = (Some(USUAL_SAMPLES), Some(USUAL_BYTES));
        }
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        let run = Run::Pack(xxhash_rust::xxh3::xxh3_64(root.as_os_str().as_encoded_bytes()));
        let mut writer =
            Writer::of_run(run, destination.clone(), format, writing, interrupt.clone())?;
        let checks_keys = writing.append && (options.checks_keys || writer.resumes);
        let series = Series::of(&destination)?.filter(|_| checks_keys);
        let kept = series.map(|own| self.packed_in(&own, writer.resumes, &options, interrupt));
        let kept = kept.transpose()?.unwrap_or_default();
        on_open()?;
        let count = self.count() as u64;
        let order = seed.map(|seed| Permutation::new(count, Rng::new(seed, Purpose::Pack)));
        let numbers = (0..count).map(|n| order.as_ref().map_or(n, |order| order.get(n)) as usize);
        let numbers = numbers.filter(|number| !kept.contains(number)).map(Ok);
        let bar =
            options.progress.then(|| ProgressBar::new("packing", Some(count - kept.len() as u64)));
        let encode = |key: &[u8], group: &Group| self.encode(key, group, &options);
        // Rewriting a large photo takes too long for one thread to do them all.
        let max_ahead = if options.optimize_jpeg { 4 * MAX_AHEAD_BYTES } else { MAX_AHEAD_BYTES };
        let read_ahead = |number: usize, (): &mut (), _: &Interrupt| {
            let (key, group) = &self.samples[number];
            let sizes = group.files.iter().flat_map(|(_, path)| self.root.join(path).metadata());
            let is_small = sizes.map(|file| file.len()).sum::<u64>() <= max_ahead;
            Ok((key, group, is_small.then(|| encode(key, group)).transpose()?))
        };
        let threads = if options.optimize_jpeg { READERS.max(cores()) } else { READERS };
        in_order(numbers, threads, interrupt, read_ahead, |(key, group, bytes)| {
            let bytes = bytes.map_or_else(|| encode(key, group), Ok)?;
            bar.iter().for_each(|bar| bar.advance(1));
            writer.append(key, &bytes, false)?.map_err(|repeated| Error::Internal(repeated.0))
        })?;
        writer.close()?;
        Ok(Packed { shards: writer.finished.names, kept: kept.len(), fields: self.fields(&kept) })
    }

    fn encode(&self, key: &[u8], group: &Group, options: &PackOptions) -> Result<Vec<u8>> {
        let (mut members, mut out) = (Vec::<tar::Member>::new(), Vec::new());
        for (field, path) in &group.files {
            let path = self.root.join(path);
            let data = LocalFile::open(&path, &path.to_string_lossy().into())?.into_bytes()?;
            members.push((field.into(), data.into()));
        }
        members
            .iter_mut()
            .filter(|_| options.optimize_jpeg)
            .for_each(|(_, data)| optimize_jpeg(data));
        let label = group.label.map(|label| options.class_numbers[label].to_string().into_bytes());
        members.extend(label.map(|label| (b"cls".into(), label.into())));
        memory::reserve(&mut out, tar::room_for(&members))?;
        let written = match options.format {
            Format::Tar => tar::sample(&mut out, key, &mut members),
            Format::TfRecord => {
                let features = members.into_iter().map(|(name, data)| (name, List::string(data)));
                let mut features = features.collect();
                from_tar(&mut features, key);
                example::sample(&mut out, &mut features)
            }
        };
        let first = self.root.join(&group.files[0].1);
        written.map(|()| out).map_err(|cause| Error::invalid(format!("{first:?}: {cause}")))
    }
}
