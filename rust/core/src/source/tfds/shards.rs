//! Opens the shards that some slices need, checks their lengths, and gives the slices' records.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::folder::{INFO, corrupt};
use super::info::Info;
use super::splits::Slice;
use crate::error::{DataError, Place};
use crate::source::{
    self, Fetched, IndexMode, Indexed, Names, Opened, Storage, Version, hash_words,
};
use crate::storage::remote::Client;
use crate::storage::{Location, Source};
use crate::{Interrupt, Result};

/// The part of a slice that lies in one shard.
struct Part {
    /// The numbers of its split and its shard.
    shard: (usize, usize),
    samples: Range<u64>,
}

/// Runs of records, end to end. A `Subset` would hold a number for each record.
struct Runs {
    whole: Arc<dyn Indexed>,
    /// Where each run begins in the whole.
    starts: Vec<u64>,
    /// Where each begins here, and then the count.
    bounds: Vec<u64>,
    corruption: Vec<DataError>,
    losses: u64,
}

/// Also gives the notice of `source::open`.
pub fn open(
    folder: &Location,
    info: &Info,
    slices: &[Slice],
    mode: &IndexMode,
    client: &Client,
    interrupt: &Interrupt,
) -> Result<(Arc<dyn Indexed>, Option<String>)> {
    let parts = Vec::from_iter(slices.iter().flat_map(|slice| parts_of(slice, info)));
    let mut shards = Vec::from_iter(parts.iter().map(|part| part.shard));
    shards.sort_unstable();
    shards.dedup();
    let files = shards.iter().map(|&(split, shard)| info.shard(folder, &info.splits[split], shard));
    let files = files.collect::<Result<Vec<_>>>()?;
    let sources = files.iter().map(|file| Source::at(Path::new(&file.whole()), client));
    let Opened { data, notice } = source::open(sources.collect::<Result<_>>()?, mode, interrupt)?;
    let whole = data.indexed().expect("this mode never streams").clone();

    let (firsts, mut corruption) = (whole.shard_bounds(), whole.corruption().to_vec());
    let mut missing = Vec::new();
    for ((&(split, shard), file), ends) in shards.iter().zip(&files).zip(firsts.windows(2)) {
        let bounds = &info.splits[split].bounds;
        let (found, listed) = (ends[1] - ends[0], bounds[shard + 1] - bounds[shard]);
        missing.push(listed.saturating_sub(found));
        let cause = || format!("the shard has {found} samples, but {INFO} lists {listed}");
        if found > listed {
            return Err(corrupt(file, format!("{}, so it is of other data", cause())));
        } else if found < listed {
            corruption.push(Place { url: Some(file.shown()), ..Place::default() }.blame(cause()));
        }
    }

    let (mut starts, mut bounds, mut losses) = (Vec::new(), vec![0], 0u64);
    for Part { shard, samples } in parts {
        let at = shards.binary_search(&shard).expect("it was opened");
        // Records move forward by as many as are missing before them. Those that might have come
        // from behind the slice's end are left out, so that none crosses into another slice.
        let count = (samples.end - samples.start).saturating_sub(missing[at]);
        losses = losses.saturating_add(samples.end - samples.start - count);
        if count > 0 {
            starts.push(firsts[at] + samples.start);
            bounds.push(bounds[bounds.len() - 1] + count);
        }
    }
    Ok((Arc::new(Runs { whole, starts, bounds, corruption, losses }), notice))
}

fn parts_of<'a>((split, wanted): &'a Slice, info: &'a Info) -> impl Iterator<Item = Part> + 'a {
    info.splits[*split].bounds.windows(2).enumerate().filter_map(|(shard, ends)| {
        let (start, end) = (wanted.start.max(ends[0]), wanted.end.min(ends[1]));
        (start < end)
            .then(|| Part { shard: (*split, shard), samples: start - ends[0]..end - ends[0] })
    })
}

impl Runs {
    fn in_whole(&self, ids: &[u64]) -> Vec<u64> {
        let in_whole = |&id: &u64| {
            let run = self.bounds.partition_point(|&bound| bound <= id) - 1;
            self.starts[run] + (id - self.bounds[run])
        };
        ids.iter().map(in_whole).collect()
    }
}

impl Indexed for Runs {
    fn count(&self) -> u64 {
        self.bounds[self.starts.len()]
    }

    fn sample_bytes(&self) -> u64 {
        self.whole.sample_bytes()
    }

    fn fingerprint(&self) -> u64 {
        hash_words(&[&[self.whole.fingerprint()], &self.starts[..], &self.bounds[..]].concat())
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        self.whole.version(interrupt)
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.whole.content_hash(interrupt)
    }

    fn corruption(&self) -> &[DataError] {
        &self.corruption
    }

    fn likely_losses(&self) -> u64 {
        self.losses
    }

    fn storage(&self) -> Storage {
        self.whole.storage()
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        self.whole.bytes_of(&self.in_whole(ids), interrupt)
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        self.whole.fetch(&self.in_whole(ids), names, interrupt)
    }
}
