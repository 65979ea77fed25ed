//! What stays the same for the life of a loader, shared by all its threads.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::buffers::Pool;
use super::checks::{check_descriptors, check_source, describe_data};
use super::filter::filtered;
use super::first_versions::FirstVersions;
use super::grouping::{Grouping, Plans};
use super::heads::Heads;
use super::progress::Division;
use super::read::WaitGauge;
use super::sample_cache::{CachedSample, SampleCache};
use super::sink::Sink;
use super::sizing::{min_large_bytes, output_bytes};
use super::stats::Work;
use super::{Allocator, Finisher, LoaderOptions, Outputs, Ranks, Shuffling};
use crate::field::Pictures;
use crate::image::Scratch;
use crate::runtime::process::{PerProcess, cores, lock};
use crate::sampler::{Cursor, Mixer, Order, OrderVersion, Pass, Rng, Rounds, Shuffle};
use crate::source::content_hash::MAX_PROBES;
use crate::source::{
    BlockCache, BlockLayout, Data, Indexed, Storage, StoredBlocks, StreamOptions, WINDOW_BYTES,
    hash_words,
};
use crate::source::{Sample, ShardStreams, Streamed};
use crate::{Error, Interrupt, Result};

const SAMPLES_FOR_EACH_THREAD: usize = 6;
/// What batches may hold beyond `prefetch`, so that more threads have work.
const EXTRA_DEPTH_BYTES: u64 = 1 << 30;

/// About what remote streams hold with their whole share.
const STREAM_AHEAD_BYTES: f64 = (768 << 20) as f64;

pub struct Config {
    pub(super) sources: Vec<Data>,
    /// Whether the data is indexed or streamed, and why.
    pub(super) description: String,
    pub(super) mixer: Mixer,
    /// For each source, the part of the samples that it gives.
    pub(super) shares: Vec<f64>,
    /// The indexed sources in which opening found corruption.
    pub(super) corrupt: Vec<Arc<dyn Indexed>>,
    /// For each source; zero for a streamed one.
    pub(super) sample_bytes: Vec<u64>,
    /// For each source; `Cached` for a streamed one, which reads ahead by itself.
    pub(super) storage: Vec<Storage>,
    has_remote_source: bool,
    pub(super) gauge: WaitGauge,
    /// The stored size from which a sample is decoded as soon as it is read.
    pub(super) large_bytes: u64,
    block_layouts: Vec<BlockLayout>,
    /// By source, the latest order that was costly to make, and the number of its pass.
    orders: PerProcess<Mutex<HashMap<usize, (u64, Order)>>>,
    pub(super) grouping: Option<Grouping>,
    pub(super) plans: PerProcess<Mutex<Plans>>,
    pub(super) block_caches: Vec<Arc<dyn BlockCache>>,
    pub(crate) outputs: Arc<Outputs>,
    pub(super) finisher: Option<Finisher>,
    pub(super) cache: Option<Arc<SampleCache>>,
    pub(super) options: LoaderOptions,
    pub(super) ranks: Ranks,
    pub(super) threads: usize,
    /// The most steps in flight.
    pub(super) depth: usize,
    /// How many more there may be while as many are in the user's function.
    pub(super) max_extra_depth: usize,
    /// One for each output.
    pub(super) pools: Vec<Arc<Pool>>,
    pub(super) work: Work,
    pub(super) heads: PerProcess<Mutex<Heads>>,
    /// For each streamed source, the samples that this rank got from a whole pass, or 0.
    pub(super) pass_lengths: Vec<AtomicU64>,
    /// For each source whose shard counts are cached on disk.
    pub(super) first_versions: Vec<Option<FirstVersions>>,
    fingerprint: std::sync::OnceLock<u64>,
}

fn part_of(bytes: u64, share: f64) -> u64 {
    (bytes as f64 * share) as u64
}

impl Config {
    /// `sources` has each one's weight. Several need `steps_per_epoch`.
    pub fn new(
        sources: Vec<(Data, f64)>,
        mut outputs: Outputs,
        options: LoaderOptions,
        ranks: Ranks,
        grouping: Option<Grouping>,
        allocator: Option<Allocator>,
        finisher: Option<Finisher>,
    ) -> Result<Config> {
        options.validate()?;
        ranks.validate()?;
        if options.exports {
            outputs.keep_apart();
        } else if outputs.fields().len() == 0 {
            return Err(Error::invalid(
                "fields is empty; name at least one, as in {\"label\": sl.Int(\"cls\")}",
            ));
        }
        // A writer may make other samples of those that are stored, so it checks them itself.
        for data in
            sources.iter().filter_map(|(data, _)| data.indexed().filter(|_| !options.exports))
        {
            data.check_fields(&outputs.sources())?;
        }
        let shuffle_bytes = sources.iter().map(|_| AtomicU64::new(0)).collect();
        let (outputs, work) = (Arc::new(outputs), Work { shuffle_bytes, ..Work::default() });
        let cache = options.memory_cache_size.map(|bytes| SampleCache::new(bytes, &outputs));
        // Filtered data comes block by block, and is shuffled afterwards.
        let is_shuffled = options.shuffle != Shuffling::None && outputs.tests.is_empty();
        let window = is_shuffled.then(|| options.shuffle_window.unwrap_or(WINDOW_BYTES));
        let description = describe_data(&sources, !outputs.tests.is_empty());
        let mut block_caches = Vec::new();
        let mixer = Mixer::new(&Vec::from_iter(sources.iter().map(|&(_, weight)| weight)))?;
        let sources = sources.into_iter().zip(mixer.fractions()).map(|((data, weight), share)| {
            let own = data.indexed().and_then(|data| match data.block_layout() {
                // These hold their window in memory, so a mix divides one among them.
                BlockLayout::Stored(StoredBlocks { chains: Some(_), .. }) => {
                    data.with_block_cache(window.map(|bytes| part_of(bytes, share)))
                }
                _ => data.with_block_cache(window),
            });
            let (own, block_cache) = own.unzip();
            block_caches.extend(block_cache);
            let data = own.map_or(data, Data::Indexed);
            match options.exports {
                true => (data, weight),
                false => (filtered(data, &outputs, &work.filtered, options.uses_index), weight),
            }
        });
        let sources: Vec<_> = sources.collect();
        match &grouping {
            Some(grouping) => grouping.check(&sources, &options)?,
            None if outputs
                .fields()
                .any(|own| own.layout_in_bucket(Default::default()).is_some()) =>
            {
                return Err(Error::invalid("Buckets are for a Loader; give the Image one size"));
            }
            None => {}
        }
        sources.iter().try_for_each(|(data, weight)| {
            check_source(data, *weight, sources.len(), &options, ranks)
        })?;
        let (sources, weights): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
        let threads = options.threads.unwrap_or_else(cores);
        let sample_bytes = sources.iter().filter_map(Data::indexed).map(|data| data.sample_bytes());
        let batch_bytes =
            output_bytes(&outputs, sample_bytes.max()).saturating_mul(options.batch_size as u64);
        let fitting = (EXTRA_DEPTH_BYTES / batch_bytes.max(1)) as usize;
        // With few samples for each thread, the others would wait for a batch's slowest one.
        let spare =
            (SAMPLES_FOR_EACH_THREAD * (threads - 1)).div_ceil(options.batch_size).min(fitting);
        let depth = options.prefetch.max(threads.div_ceil(options.batch_size)).max(spare);
        let max_extra_depth =
            finisher.as_ref().map_or(0, |_| threads.saturating_sub(depth).min(fitting));
        let indexed = sources.iter().filter_map(Data::indexed);
        let storage = sources
            .iter()
            .map(|data| data.indexed().map_or(Storage::Cached, |data| data.storage()));
        let storage: Vec<_> = storage.collect();
        check_descriptors(&sources, &weights)?;
        // Only epochs of a fixed length need earlier passes to find their place.
        let first_versions = sources.iter().map(|data| match (data, options.steps_per_epoch) {
            (Data::Streamed(data), Some(_)) => Some(FirstVersions::new(&**data)),
            _ => None,
        });
        let config = Config {
            first_versions: first_versions.collect(),
            has_remote_source: storage.iter().any(|own| matches!(own, Storage::Remote { .. })),
            storage,
            gauge: WaitGauge::default(),
            large_bytes: match options.exports {
                true => u64::MAX,
                false => min_large_bytes(outputs.shapes(), options.batch_size),
            },
            shares: mixer.fractions(),
            mixer,
            description,
            corrupt: indexed.filter(|data| !data.corruption().is_empty()).cloned().collect(),
            sample_bytes: sources
                .iter()
                .map(|data| data.indexed().map_or(0, |data| data.sample_bytes()))
                .collect(),
            block_layouts: sources
                .iter()
                .map(|data| data.indexed().map_or(BlockLayout::None, |data| data.block_layout()))
                .collect(),
            orders: PerProcess::default(),
            grouping,
            plans: PerProcess::default(),
            pass_lengths: sources.iter().map(|_| AtomicU64::new(0)).collect(),
            block_caches,
            // The consumer holds one batch while it asks for the next, and perhaps two that are on
            // their way to a device.
            pools: outputs
                .fields()
                .map(|_| Pool::new(depth + max_extra_depth + 4, allocator.clone()))
                .collect(),
            sources,
            outputs,
            options,
            ranks,
            threads,
            depth,
            max_extra_depth,
            work,
            finisher,
            cache,
            heads: PerProcess::default(),
            fingerprint: Default::default(),
        };
        config.epoch_steps()?;
        Ok(config)
    }

    #[inline]
    pub(super) fn decode_sample(
        &self,
        sample: &dyn Sample,
        rng: &Rng,
        scratch: &mut Scratch,
        sinks: &mut [Sink],
        at: usize,
    ) -> Result<()> {
        let mut decode = |pictures: &mut Pictures| {
            self.outputs.decode(sample, rng, pictures, scratch, sinks, at)
        };
        match self.cache.as_ref().and_then(|_| CachedSample::of(sample)) {
            Some(cached) => cached.with_crops(&self.outputs, decode),
            None => decode(&mut Pictures::default()),
        }
    }

    pub(super) fn stream(&self, source: usize) -> &Arc<dyn Streamed> {
        let Data::Streamed(data) = &self.sources[source] else { unreachable!("it is streamed") };
        data
    }

    /// Opens shards of a streamed source, through the memory cache if there is one.
    pub(super) fn open(
        &self,
        source: usize,
        shards: &[usize],
        options: &StreamOptions,
    ) -> ShardStreams {
        match &self.cache {
            Some(cache) => cache.open(source, &**self.stream(source), shards, options),
            None => self.stream(source).open(shards, options),
        }
    }

    pub(super) fn division(&self) -> Division {
        let LoaderOptions { batch_size, last, steps_per_epoch, .. } = self.options;
        Division {
            world_size: self.ranks.world_size,
            batch_size: batch_size as u64,
            last,
            steps_per_epoch,
        }
    }

    /// The bounds of a source's blocks, if a sample can only be read with the rest of its block.
    pub(super) fn stored_blocks(&self, source: usize) -> Option<&Arc<[u64]>> {
        match &self.block_layouts[source] {
            BlockLayout::Stored(blocks) if blocks.is_whole => Some(&blocks.bounds),
            _ => None,
        }
    }

    pub(super) fn has_remote_source(&self) -> bool {
        self.has_remote_source
    }

    /// Whether reading the next epoch between loops gains anything, and runs nothing of the user's.
    pub(super) fn prefetches_epochs(&self) -> bool {
        let has_side_effects = |data: &Data| match data {
            Data::Streamed(data) => {
                (0..data.shards()).any(|shard| data.shard_kind(shard).has_side_effects())
            }
            Data::Indexed(_) => false,
        };
        // Large samples would be held as they are stored, since nothing is decoded between loops.
        (self.has_remote_source || self.gauge.is_slow() || !self.has_length())
            && !self.options.is_listed()
            && !self.work.has_large_samples.load(Relaxed)
            && !self.sources.iter().any(has_side_effects)
    }

    pub(super) fn has_length(&self) -> bool {
        self.options.steps_per_epoch.is_some() || self.sources[0].indexed().is_some()
    }

    /// The steps of a whole epoch, if they can be known.
    pub(super) fn epoch_steps(&self) -> Result<Option<u64>> {
        match (self.options.steps_per_epoch, self.sources[0].indexed()) {
            (None, Some(data)) if !self.options.is_listed() && self.grouping.is_none() => {
                Ok(Some(self.division().steps(data.count())?.count_of(self.ranks.rank)))
            }
            (steps, _) => Ok(steps),
        }
    }

    /// Whether so many samples of one rank have been all through its share of every source.
    pub(super) fn covers_a_pass(&self, samples: u64) -> bool {
        let whole_rounds = samples - samples % self.sources.len() as u64;
        let sources =
            self.sources.iter().zip(&self.pass_lengths).zip(self.mixer.counts(whole_rounds));
        sources.into_iter().all(|((data, length), taken)| match data.indexed() {
            Some(data) => taken >= data.count() / self.ranks.world_size,
            None => (1..=taken).contains(&length.load(Relaxed)),
        })
    }

    pub(super) fn rounds(&self, order: OrderVersion) -> Rounds {
        let is_shuffled = self.options.shuffle != Shuffling::None;
        let length = if is_shuffled { order.round_length(self.sources.len()) } else { 1 };
        Rounds::new(length, self.options.seed)
    }

    pub(super) fn stream_options(&self, share: f64, interrupt: &Interrupt) -> StreamOptions {
        let (names, on_corruption) =
            (Arc::new(self.outputs.names.clone()), self.options.on_error.on_corruption());
        let budget = self.options.read_ahead.map_or(1.0, |bytes| bytes as f64 / STREAM_AHEAD_BYTES);
        let share = share * budget.min(1.0);
        StreamOptions { names, on_corruption, share, threads: 1, interrupt: interrupt.clone() }
    }

    /// The shuffle window of indexed data.
    pub(super) fn window_bytes(&self) -> u64 {
        self.options.shuffle_window.unwrap_or(WINDOW_BYTES)
    }

    /// What is left of pass `number` over an indexed source of `count` samples.
    pub(super) fn pass(&self, source: usize, count: u64, cursor: &Cursor, number: u64) -> Pass {
        let absent = match self.sources[source].indexed() {
            Some(data) if cursor.absent_from(number) > 0 => data.restored(),
            _ => &[],
        };
        let order = self.order(source, count - cursor.absent_from(number), number);
        Pass::new(order, cursor.cuts_of(number), self.ranks.world_size).without(absent)
    }

    pub(super) fn order(&self, source: usize, count: u64, number: u64) -> Order {
        let LoaderOptions { shuffle, seed, .. } = self.options;
        let (key, window) = ([source as u64, number], self.window_bytes());
        match (shuffle, &self.block_layouts[source]) {
            (Shuffling::None, _) => Order::new(count, Shuffle::None, seed, key),
            (Shuffling::Global, _) | (_, BlockLayout::None) => {
                Order::new(count, Shuffle::Global, seed, key)
            }
            (_, BlockLayout::Even) => Order::new(
                count,
                Shuffle::within(window, count, self.sample_bytes[source]),
                seed,
                key,
            ),
            (_, BlockLayout::Stored(StoredBlocks { bounds, mean_bytes, chains, .. })) => {
                let mut orders = lock(self.orders.get());
                if orders.get(&source).is_none_or(|(known, _)| *known != number) {
                    let in_window = |window: u64| window / mean_bytes.max(&1);
                    let order = match chains {
                        Some(chains) => {
                            let own = in_window(part_of(window, self.shares[source]));
                            Order::of_chains(bounds, chains, own, seed, key)
                        }
                        None => Order::of_blocks(bounds, in_window(window), seed, key),
                    };
                    orders.insert(source, (number, order));
                }
                orders[&source].1.clone()
            }
        }
    }

    /// The fingerprint of state version 1, which reads nothing.
    pub(super) fn layout_fingerprint(&self) -> u64 {
        let sources = self.sources.iter().flat_map(|data| match data {
            Data::Indexed(data) => [0, data.fingerprint()],
            Data::Streamed(data) => [1, data.fingerprint()],
        });
        let grouping = self.grouping.iter().map(|own| own.hash);
        hash_words(&sources.chain(self.mixer.shares()).chain(grouping).collect::<Vec<_>>())
    }

    pub(super) fn fingerprint(&self, interrupt: &Interrupt) -> Result<u64> {
        if let Some(&known) = self.fingerprint.get() {
            return Ok(known);
        }
        let fingerprint = self.fingerprint_with(MAX_PROBES, interrupt)?;
        Ok(*self.fingerprint.get_or_init(|| fingerprint))
    }

    pub(super) fn fingerprint_with(&self, max_probes: usize, interrupt: &Interrupt) -> Result<u64> {
        let contents = self.sources.iter().map(|data| match data {
            Data::Indexed(data) => data.content_hash(interrupt),
            Data::Streamed(data) => data.content_hash(max_probes, interrupt),
        });
        let words = contents.chain([Ok(self.layout_fingerprint())]).collect::<Result<Vec<_>>>()?;
        Ok(hash_words(&words))
    }
}
