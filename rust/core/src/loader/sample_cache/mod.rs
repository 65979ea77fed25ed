//! Keeps samples in memory from epoch to epoch.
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
    Fetched, Indexed, Sample, SampleStream, ShardStreams, StreamOptions, Streamed,
};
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

    /// The entry of each of `ids`, and those that have none.
    pub fn look_up(&self, source: usize, ids: &[u64]) -> (Vec<Option<Arc<Entry>>>, Vec<u64>) {
        let samples = lock(&self.entries.get().samples);
        let found: Vec<_> = ids.iter().map(|&id| samples.get(&(source, id)).cloned()).collect();
        drop(samples);
        let missing = ids.iter().zip(&found).filter(|(_, entry)| entry.is_none());
        let missing = missing.map(|(&id, _)| id).collect();
        (found, missing)
    }

    /// [`Indexed::fetch`] of `data`, which is source number `source`.
    pub fn fetch(
        &self,
        source: usize,
        data: &dyn Indexed,
        ids: &[u64],
        interrupt: &Interrupt,
    ) -> Result<Vec<Fetched>> {
        let (found, missing) = self.look_up(source, ids);
        let (entries, room, mut new) = (self.entries.get(), self.room(), Vec::new());
        let mut fetched = data.fetch(&missing, &self.outputs.names, interrupt)?.into_iter();
        let samples = ids.iter().zip(found).map(|(&id, entry)| match entry {
            Some(entry) => Ok(entry.sample()),
            None => fetched.next().expect("it was fetched").map(|sample| {
                let Some(entry) = Entry::new(&*sample, &self.outputs, room) else { return sample };
                new.push(((source, id), entry.clone()));
                entry.sample()
            }),
        });
        let samples = samples.collect();
        entries.hits.fetch_add((ids.len() - missing.len()) as u64, Relaxed);
        lock(&entries.samples).extend(new);
        Ok(samples)
    }

    /// [`Streamed::open`] of `data`, which is source number `source`.
    pub fn open(
        self: &Arc<Self>,
        source: usize,
        data: &dyn Streamed,
        shards: &[usize],
        options: &StreamOptions,
    ) -> ShardStreams {
        let cache = self.clone();
        let kept = lock(&cache.entries.get().shards);
        let plan: Vec<_> = shards.iter().map(|&n| (n, kept.get(&(source, n)).cloned())).collect();
        drop(kept);
        let missing: Vec<_> =
            plan.iter().filter(|(_, kept)| kept.is_none()).map(|&(n, _)| n).collect();
        let mut streams = data.open(&missing, options);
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
