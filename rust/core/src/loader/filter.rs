//! A stream of the samples that meet a loader's conditions.
//!
//! Where a shard has an index, its samples are tested on all threads, and of large ones only what
//! the tests read is fetched first. The samples and their order are the same either way.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::Xxh3;

use super::Outputs;
use super::read::WaitGauge;
use crate::image::Scratch;
use crate::runtime::scheduler::in_parallel;
use crate::source::{
    Blocks, Data, Indexed, IndexedRange, Names, Sample, SampleStream, ShardKind, ShardStreams,
    Storage, StreamOptions, Streamed, not_skippable,
};
use crate::{Error, Interrupt, Result};

/// A smaller sample costs less to read whole than in two parts.
const MIN_SPLIT_BYTES: u64 = 32 << 10;
/// The stored bytes that one thread tests at a time.
const TASK_BYTES: u64 = 2 << 20;
/// With a loader's whole share of read-ahead. Each makes its requests at once.
const REMOTE_TASKS: f64 = 16.0;

/// `data` under the conditions of `outputs`. With any, it is streamed, since its length is unknown.
pub fn filtered(
    data: Data,
    outputs: &Arc<Outputs>,
    rejected: &Arc<AtomicU64>,
    uses_index: bool,
) -> Data {
    let (task_bytes, data): (_, Arc<dyn Streamed>) = match data {
        _ if outputs.tests.is_empty() => return data,
        Data::Indexed(data) => {
            let blocks = Blocks::new(data);
            (blocks.whole_bytes.is_none().then_some(TASK_BYTES), Arc::new(blocks))
        }
        Data::Streamed(data) => (Some(TASK_BYTES), data),
    };
    let filter = Filter {
        outputs: outputs.clone(),
        test_names: outputs.test_names(),
        all_rejected: rejected.clone(),
        task_bytes,
        margin: 0.into(),
        uses_index: uses_index.into(),
        gauge: WaitGauge::default(),
    };
    Data::Streamed(Arc::new(Filtered { data, filter: Arc::new(filter) }))
}

#[derive(Clone)]
struct Filtered {
    data: Arc<dyn Streamed>,
    filter: Arc<Filter>,
}

struct Filter {
    outputs: Arc<Outputs>,
    test_names: Names,
    /// Of all the loader's sources.
    all_rejected: Arc<AtomicU64>,
    /// `None` where part of a block costs as much to read as all of it.
    task_bytes: Option<u64>,
    /// By how many the samples that passed outnumber the others, among those read by position.
    margin: AtomicI64,
    /// Until it turns out to gain nothing.
    uses_index: AtomicBool,
    gauge: WaitGauge,
}

type Samples = Vec<Result<Box<dyn Sample>>>;

impl Filter {
    fn admit(
        &self,
        sample: Result<Box<dyn Sample>>,
        scratch: &mut Scratch,
    ) -> Option<Result<Box<dyn Sample>>> {
        let mut passes = |sample: &dyn Sample| {
            let passes = self.outputs.admits(sample, &self.test_names, scratch)?;
            if !passes {
                self.all_rejected.fetch_add(1, Relaxed);
            }
            Ok::<_, Error>(passes)
        };
        sample.and_then(|sample| Ok(passes(&*sample)?.then_some(sample))).transpose()
    }

    /// Whether to fetch the tested values first, and the rest only of samples that pass.
    fn splits(&self, data: &dyn Indexed) -> bool {
        let tests_only_keys = self.outputs.tests.iter().all(|test| test.bound.sources.is_empty());
        data.sample_bytes() >= MIN_SPLIT_BYTES
            && self.margin.load(Relaxed) <= 0
            && !(tests_only_keys && matches!(data.storage(), Storage::Remote { .. }))
    }

    fn read(&self, data: &dyn Indexed, ids: Range<u64>, interrupt: &Interrupt) -> Result<Samples> {
        let (ids, splits, mut scratch) =
            (Vec::from_iter(ids), self.splits(data), Scratch::default());
        let fetch = |ids: &[u64], names| {
            let fetched = data.fetch(ids, names, interrupt).map_err(not_skippable)?;
            Ok::<_, Error>(fetched.into_iter().map(|sample| sample.map_err(Error::Data)))
        };
        let first = fetch(&ids, if splits { &self.test_names } else { &self.outputs.names })?;
        let kept = first
            .zip(&ids)
            .filter_map(|(sample, &id)| Some((id, self.admit(sample, &mut scratch)?)));
        let mut kept: Vec<_> = kept.collect();
        self.margin.fetch_add(2 * kept.len() as i64 - ids.len() as i64, Relaxed);
        if splits {
            let (ids, slots): (Vec<_>, Vec<_>) = kept
                .iter_mut()
                .filter(|(_, sample)| sample.is_ok())
                .map(|(id, sample)| (*id, sample))
                .unzip();
            slots
                .into_iter()
                .zip(fetch(&ids, &self.outputs.names)?)
                .for_each(|(slot, whole)| *slot = whole);
        }
        Ok(kept.into_iter().map(|(_, sample)| sample).collect())
    }

    fn by_position(
        self: Arc<Self>,
        (data, mut ids): IndexedRange,
        options: &StreamOptions,
    ) -> SampleStream {
        let each = self.task_bytes.map(|bytes| bytes.div_ceil(data.sample_bytes().max(1)));
        let (each, interrupt) =
            (each.unwrap_or((ids.end - ids.start).max(1)), options.interrupt.clone());
        let threads = match data.storage() {
            Storage::Remote { .. } => options.threads.max((REMOTE_TASKS * options.share) as usize),
            _ => options.threads,
        };
        let rounds = std::iter::from_fn(move || {
            let tasks = (ids.end - ids.start).div_ceil(each).min(threads as u64);
            let task = |n: usize| {
                ids.start + n as u64 * each..ids.end.min(ids.start + (n as u64 + 1) * each)
            };
            let read = |n, interrupt: &Interrupt| self.read(&*data, task(n), interrupt);
            let samples =
                (tasks > 0).then(|| in_parallel(tasks as usize, threads, &interrupt, read))?;
            ids.start = ids.end.min(ids.start + tasks * each);
            Some(samples.unwrap_or_else(|error| vec![vec![Err(error)]]))
        });
        Box::new(rounds.flatten().flatten())
    }
}

impl Filtered {
    fn indexed(&self, shard: usize, options: &StreamOptions) -> Option<IndexedRange> {
        let Filter { uses_index, gauge, .. } = &*self.filter;
        // On a slow mount, many small reads take longer than reading everything.
        while self.data.shard_kind(shard) == ShardKind::File && !gauge.has_answer() {
            gauge.time(1, || self.data.shard_version(shard, &options.interrupt));
        }
        let found = (!gauge.is_slow()).then(|| self.data.by_position(shard, &options.interrupt));
        let gains = |(data, _): &IndexedRange| {
            self.filter.splits(&**data)
                || options.threads > 1 && !matches!(data.storage(), Storage::Remote { .. })
        };
        let found = found.flatten().filter(gains);
        uses_index.fetch_and(found.is_some(), Relaxed);
        found
    }

    fn in_turn(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let filter = self.filter.clone();
        Box::new(self.data.open(shards, options).map(move |samples| {
            let (filter, mut scratch) = (filter.clone(), Scratch::default());
            Ok(Box::new(samples?.filter_map(move |sample| filter.admit(sample, &mut scratch))) as _)
        }))
    }
}

impl Streamed for Filtered {
    fn shards(&self) -> usize {
        self.data.shards()
    }

    fn is_filtered(&self) -> bool {
        true
    }

    fn content_hash(&self, max_probes: usize, interrupt: &Interrupt) -> Result<u64> {
        self.data.content_hash(max_probes, interrupt)
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Xxh3::with_seed(self.data.fingerprint());
        self.filter.outputs.tests.iter().for_each(|test| hash.update(&test.description()));
        hash.digest()
    }

    fn shard_kind(&self, shard: usize) -> ShardKind {
        self.data.shard_kind(shard)
    }

    fn shard_version(&self, shard: usize, interrupt: &Interrupt) -> Option<u64> {
        self.data.shard_version(shard, interrupt)
    }

    fn readers(&self, threads: usize) -> usize {
        self.data.readers(threads)
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let (this, options, mut rest) = (self.clone(), options.clone(), None);
        let mut shards = Vec::from(shards).into_iter();
        Box::new(std::iter::from_fn(move || {
            if rest.is_none()
                && this.filter.uses_index.load(Relaxed)
                && let Some(indexed) = this.indexed(*shards.as_slice().first()?, &options)
            {
                shards.next();
                return Some(Ok(this.filter.clone().by_position(indexed, &options)));
            }
            rest.get_or_insert_with(|| this.in_turn(shards.as_slice(), &options)).next()
        }))
    }
}
