//! Keeps samples in memory from epoch to epoch, behind the traits of their data.
//!
//! What comes first stays. Each epoch visits every sample once, so evicting would only lose hits.

mod entry;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

pub use entry::CachedSample;

use super::Outputs;
use crate::error::DataError;
use crate::runtime::process::{PerProcess, lock};
use crate::source::{
    BlockLayout, Data, Fetched, Indexed, Names, Sample, SampleStream, ShardKind, ShardStreams,
    Streamed,
};
use crate::source::{IndexedRange, Storage, StreamOptions};
use crate::{Error, Interrupt, Result};
use entry::{CacheBudget, Entry};

pub struct SampleCache {
    limit: u64,
    outputs: Arc<Outputs>,
    entries: PerProcess<Entries>,
}

/// All that reading a shard gave: its samples, and the corruption between them.
type Recording = Vec<Result<Arc<Entry>, Box<DataError>>>;

#[derive(Default)]
struct Entries {
    room: OnceLock<Arc<CacheBudget>>,
    hits: AtomicU64,
    /// By source and id.
    samples: Mutex<FxHashMap<(usize, u64), Arc<Entry>>>,
    /// By source and shard. A stream cannot go on in its middle, so a shard is kept only whole.
    shards: Mutex<FxHashMap<(usize, usize), Arc<Recording>>>,
}

impl SampleCache {
    pub fn new(limit: u64, outputs: &Arc<Outputs>) -> Arc<SampleCache> {
        Arc::new(SampleCache { limit, outputs: outputs.clone(), entries: PerProcess::default() })
    }

    /// `data`, which is source number `source`, read through this cache.
    pub fn over(self: &Arc<Self>, source: usize, data: Data) -> Data {
        let cache = self.clone();
        match data {
            Data::Indexed(data) => Data::Indexed(Arc::new(Cached { cache, source, data })),
            Data::Streamed(data) => Data::Streamed(Arc::new(Cached { cache, source, data })),
        }
    }

    /// The bytes that it holds, and how many samples have come from it.
    pub fn figures(&self) -> (u64, u64) {
        (self.room().used.load(Relaxed), self.entries.get().hits.load(Relaxed))
    }

    pub fn clear(&self) {
        let Entries { samples, shards, .. } = self.entries.get();
        (*lock(samples), *lock(shards)) = Default::default();
    }

    fn room(&self) -> &Arc<CacheBudget> {
        self.entries
            .get()
            .room
            .get_or_init(|| Arc::new(CacheBudget { limit: self.limit, used: 0.into() }))
    }
}

struct Cached<T: ?Sized> {
    cache: Arc<SampleCache>,
    source: usize,
    data: Arc<T>,
}

impl Cached<dyn Indexed> {
    /// The entry of each of `ids`, and those that have none.
    fn look_up(&self, ids: &[u64]) -> (Vec<Option<Arc<Entry>>>, Vec<u64>) {
        let samples = lock(&self.cache.entries.get().samples);
        let found: Vec<_> =
            ids.iter().map(|&id| samples.get(&(self.source, id)).cloned()).collect();
        drop(samples);
        let missing = ids.iter().zip(&found).filter(|(_, entry)| entry.is_none());
        let missing = missing.map(|(&id, _)| id).collect();
        (found, missing)
    }
}

impl Indexed for Cached<dyn Indexed> {
    fn count(&self) -> u64 {
        self.data.count()
    }

    fn sample_bytes(&self) -> u64 {
        self.data.sample_bytes()
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.data.content_hash(interrupt)
    }

    fn fingerprint(&self) -> u64 {
        self.data.fingerprint()
    }

    fn restored(&self) -> &[u64] {
        self.data.restored()
    }

    fn corruption(&self) -> &[DataError] {
        self.data.corruption()
    }

    fn likely_losses(&self) -> u64 {
        self.data.likely_losses()
    }

    fn block_layout(&self) -> BlockLayout {
        self.data.block_layout()
    }

    fn storage(&self) -> Storage {
        self.data.storage()
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        self.data.bytes_of(&self.look_up(ids).1, interrupt)
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let (cache, (found, missing)) = (&self.cache, self.look_up(ids));
        let (entries, room, mut new) = (cache.entries.get(), cache.room(), Vec::new());
        let mut fetched = self.data.fetch(&missing, names, interrupt)?.into_iter();
        let samples = ids.iter().zip(found).map(|(&id, entry)| match entry {
            Some(entry) => Ok(entry.sample()),
            None => fetched.next().expect("it was fetched").map(|sample| {
                let Some(entry) = Entry::new(&*sample, &cache.outputs, room) else { return sample };
                new.push(((self.source, id), entry.clone()));
                entry.sample()
            }),
        });
        let samples = samples.collect();
        entries.hits.fetch_add((ids.len() - missing.len()) as u64, Relaxed);
        lock(&entries.samples).extend(new);
        Ok(samples)
    }
}

impl Streamed for Cached<dyn Streamed> {
    fn shards(&self) -> usize {
        self.data.shards()
    }

    fn content_hash(&self, interrupt: &Interrupt) -> Result<u64> {
        self.data.content_hash(interrupt)
    }

    fn fingerprint(&self) -> u64 {
        self.data.fingerprint()
    }

    fn is_filtered(&self) -> bool {
        self.data.is_filtered()
    }

    fn shard_kind(&self, shard: usize) -> ShardKind {
        self.data.shard_kind(shard)
    }

    fn shard_version(&self, shard: usize, interrupt: &Interrupt) -> Option<u64> {
        self.data.shard_version(shard, interrupt)
    }

    fn by_position(&self, shard: usize, interrupt: &Interrupt) -> Option<IndexedRange> {
        self.data.by_position(shard, interrupt)
    }

    fn readers(&self, threads: usize) -> usize {
        self.data.readers(threads)
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let (cache, source) = (self.cache.clone(), self.source);
        let kept = lock(&cache.entries.get().shards);
        let plan: Vec<_> = shards.iter().map(|&n| (n, kept.get(&(source, n)).cloned())).collect();
        drop(kept);
        let missing: Vec<_> =
            plan.iter().filter(|(_, kept)| kept.is_none()).map(|&(n, _)| n).collect();
        let mut streams = self.data.open(&missing, options);
        Box::new(plan.into_iter().map_while(move |(shard, recording)| match recording {
            Some(recording) => Some(Ok(replay(&cache, recording))),
            None => Some(streams.next()?.map(|samples| record(&cache, (source, shard), samples))),
        }))
    }
}

fn replay(cache: &SampleCache, recording: Arc<Recording>) -> SampleStream {
    cache.entries.get().hits.fetch_add(recording.iter().flatten().count() as u64, Relaxed);
    Box::new((0..recording.len()).map(move |at| match &recording[at] {
        Ok(entry) => Ok(entry.sample()),
        Err(corruption) => Err(Error::Data(corruption.clone())),
    }))
}

fn record(
    cache: &Arc<SampleCache>,
    key: (usize, usize),
    mut samples: SampleStream,
) -> SampleStream {
    let (cache, room, mut recording) =
        (cache.clone(), cache.room().clone(), Some(Recording::new()));
    Box::new(std::iter::from_fn(move || -> Option<Result<Box<dyn Sample>>> {
        let Some(next) = samples.next() else {
            let whole = recording.take().map(|whole| (key, Arc::new(whole)));
            lock(&cache.entries.get().shards).extend(whole);
            return None;
        };
        let Some(so_far) = &mut recording else { return Some(next) };
        match &next {
            Ok(sample) => {
                if let Some(entry) = Entry::new(&**sample, &cache.outputs, &room) {
                    so_far.push(Ok(entry.clone()));
                    return Some(Ok(entry.sample()));
                }
                recording = None;
            }
            Err(Error::Data(corruption)) => so_far.push(Err(corruption.clone())),
            Err(_) => recording = None,
        }
        Some(next)
    }))
}
