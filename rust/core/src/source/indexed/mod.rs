//! Uncompressed tar and TFRecord shards, fetched by position.

mod local;
mod remote;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

use super::index::{Found, PAGE, Spans, Store, probe};
use super::{Fetched, Indexed, Names, Sample, Storage, Version};
use crate::error::{DataError, Place};
use crate::runtime::cache::Cache;
use crate::runtime::process::PerProcess;
use crate::runtime::scheduler::in_parallel;
use crate::source::tar::{self, Links, TarSample};
use crate::source::tfrecord::{Record, Records};
use crate::source::{Format, OnCorruption, Walker, corrupt_at};
use crate::storage::{Input, Location, OpenFiles, Seekable, Source};
use crate::{Error, Interrupt, Result};

/// Enough for the pages under a default shuffle window.
const OFFSET_BYTES: u64 = 96 << 20;
const LINK_TABLES: u64 = 64;
/// Below this size, the fixed costs of a read outweigh all other work on a sample.
const SMALL_SAMPLE_BYTES: u64 = 8 << 10;
const REMOTE_SHARDS_AT_ONCE: usize = 16;

pub struct IndexedShards {
    shards: Vec<Shard>,
    /// The id of each shard's first sample, then the count of all.
    firsts: Vec<u64>,
    sample_bytes: u64,
    is_remote: bool,
    corruption: Vec<DataError>,
    likely_losses: u64,
    fingerprint: u64,
    store: Store,
    /// By the id of their first sample.
    pages: Cache<Spans>,
    files: OpenFiles,
    links: Cache<Links>,
    resident: Option<Cache<memmap2::MmapMut>>,
}

struct Shard {
    url: Arc<str>,
    location: Location,
    index: Found,
    /// Whether it has been found to match its index. The lock keeps threads from fetching a
    /// remote index twice.
    is_checked: PerProcess<Mutex<bool>>,
}

impl Shard {
    /// Fails if the shard is not the one that its index or manifest describes.
    fn check(&self, file: &dyn Seekable, is_checked: &mut bool) -> Result<()> {
        let Found { summary, is_unchecked, .. } = &self.index;
        *is_checked = *is_checked
            || !is_unchecked
            || file.stamp().size == summary.stamp.size && probe(file)? == summary.probe;
        let cause = "the shard has changed, and does not match its index or manifest; call write_index() again";
        if *is_checked { Ok(()) } else { Err(Place::at(&self.url, 0).blame(cause).into()) }
    }
}

/// Sorted ids within one shard, each with its place in the result.
type Wanted<'a> = &'a [(u64, usize)];

impl IndexedShards {
    pub(super) fn new(sources: &[Source], indexes: Vec<(Location, Found)>, store: Store) -> Self {
        let (mut shards, mut firsts, mut corruption) = (Vec::new(), vec![0], Vec::new());
        let likely_losses = likely_losses(&indexes);
        let (mut hash, mut bytes) = (Xxh3::new(), 0u64);
        for (source, (location, mut index)) in sources.iter().zip(indexes) {
            hash.update(&index.summary.identity());
            bytes = bytes.saturating_add(index.summary.stamp.size);
            firsts.push(firsts[shards.len()] + index.summary.count);
            corruption.append(&mut index.summary.corruption);
            let is_checked = PerProcess::default();
            shards.push(Shard { url: source.url.clone(), location, index, is_checked });
        }
        let sample_bytes = bytes / firsts[shards.len()].max(1);
        let is_small = bytes <= local::RESIDENT_BYTES && sample_bytes <= SMALL_SAMPLE_BYTES;
        IndexedShards {
            is_remote: shards.iter().any(|shard| shard.location.is_remote()),
            shards,
            firsts,
            sample_bytes,
            corruption,
            likely_losses,
            fingerprint: hash.digest(),
            store,
            pages: Cache::new(OFFSET_BYTES),
            files: OpenFiles::new(sources.len()),
            links: Cache::new(LINK_TABLES),
            resident: is_small.then(|| Cache::new(local::RESIDENT_BYTES)),
        }
    }

    /// Calls `visit` with the page that has each of `wanted`, and its number there.
    fn locate(
        &self,
        number: usize,
        file: &Arc<dyn Seekable>,
        wanted: Wanted,
        interrupt: &Interrupt,
        mut visit: impl FnMut(&Spans, usize),
    ) -> Result<()> {
        let (Shard { location, index, .. }, first) = (&self.shards[number], self.firsts[number]);
        for run in wanted.chunk_by(|a, b| (a.0 - first) / PAGE == (b.0 - first) / PAGE) {
            let page = (run[0].0 - first) / PAGE;
            let table = self.pages.get(first + page * PAGE, || {
                let table = self.store.page(location, file, index, page, interrupt)?;
                let table = if location.is_remote() { table } else { table.without_members() };
                let cost = table.memory();
                Ok((table, cost))
            })?;
            run.iter().for_each(|(id, _)| visit(&table, ((id - first) % PAGE) as usize));
        }
        Ok(())
    }

    /// `work` for each shard's part of `sorted`, at once where that means waiting for a server.
    fn each_shard<T: Send>(
        &self,
        mut sorted: Wanted,
        interrupt: &Interrupt,
        work: impl Fn(usize, Wanted, &Interrupt) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut shards = Vec::new();
        while let Some(&(first, _)) = sorted.first() {
            let number = self.firsts.partition_point(|&start| start <= first) - 1;
            let count = sorted.partition_point(|&(id, _)| id < self.firsts[number + 1]);
            shards.push((number, &sorted[..count]));
            sorted = &sorted[count..];
        }
        let threads = if self.is_remote { REMOTE_SHARDS_AT_ONCE } else { 1 };
        in_parallel(shards.len(), threads, interrupt, |n, interrupt| {
            work(shards[n].0, shards[n].1, interrupt)
        })
    }
}

/// Makes samples of one shard's bytes.
struct Parser<'a> {
    data: &'a IndexedShards,
    number: usize,
    file: &'a Arc<dyn Seekable>,
    names: &'a Names,
    /// A copy, since threads would fight over the shared name's reference count.
    url: Arc<str>,
}

impl<'a> Parser<'a> {
    fn new(
        data: &'a IndexedShards,
        number: usize,
        file: &'a Arc<dyn Seekable>,
        names: &'a Names,
    ) -> Self {
        Parser { data, number, file, names, url: data.shards[number].url.as_ref().into() }
    }

    /// `bytes` are all of `span`.
    #[inline]
    fn parse(&self, span: &Range<u64>, bytes: Bytes) -> Result<Fetched> {
        let url = self.url.clone();
        match self.data.shards[self.number].index.summary.format {
            Format::Tar => {
                let input = Input::from_memory(url, bytes, span.start);
                self.settle(span, self.tar([(input, span.end)]))
            }
            Format::TfRecord => {
                self.settle(span, Ok(Record::exactly(url, span.start, bytes).map(Box::new)))
            }
        }
    }

    /// Each of `parts` is a cursor, and the offset up to which it has whole members.
    fn tar(&self, parts: impl IntoIterator<Item = (Input, u64)>) -> Result<Option<Box<TarSample>>> {
        let Parser { data, number, file, .. } = *self;
        let scan = || Ok((Links::scan(Input::for_scan(file.clone())?)?, 1));
        let links = || Ok((data.links.get(number as u64, scan)?, Input::from_file(file.clone())));
        tar::read_one(parts, &self.names.keep, &links)
    }

    /// Reads header by header. That skips unwanted members, and heeds the limits.
    fn walk(&self, span: &Range<u64>) -> Result<Fetched> {
        let mut input = Input::from_file(self.file.clone());
        input.skip(span.start)?;
        match self.data.shards[self.number].index.summary.format {
            Format::Tar => self.settle(span, self.tar([(input, span.end)])),
            Format::TfRecord => {
                let record = Records::new(input, OnCorruption::Stop).next();
                self.settle(span, record.map(|record| record.map(Box::new)))
            }
        }
    }

    #[inline]
    fn settle<S: Sample + 'static>(
        &self,
        span: &Range<u64>,
        found: Result<Option<Box<S>>>,
    ) -> Result<Fetched> {
        match found {
            Ok(Some(sample)) => Ok(Ok(sample)),
            Ok(None) => {
                let cause = "a header is corrupt, or the shard no longer matches its index";
                Ok(Err(Box::new(corrupt_at(&self.url, span.start, cause))))
            }
            Err(Error::Data(error)) => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }
}

/// A cut hides how much is gone, so a corrupt shard is taken to have been as long as the others.
fn likely_losses(indexes: &[(Location, Found)]) -> u64 {
    let (valid, corrupt): (Vec<_>, Vec<_>) = indexes
        .iter()
        .map(|(_, index)| &index.summary)
        .partition(|summary| summary.corruption.is_empty());
    let usual = valid.iter().map(|summary| summary.count).sum::<u64>() / valid.len().max(1) as u64;
    corrupt
        .iter()
        .map(|summary| usual.saturating_sub(summary.count).max(summary.corruption.len() as u64))
        .sum()
}

fn sorted(ids: &[u64]) -> Vec<(u64, usize)> {
    let mut sorted: Vec<_> = ids.iter().copied().zip(0..).collect();
    sorted.sort_unstable();
    sorted
}

impl Indexed for IndexedShards {
    fn count(&self) -> u64 {
        self.firsts[self.shards.len()]
    }

    fn sample_bytes(&self) -> u64 {
        self.sample_bytes
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn version(&self, interrupt: &Interrupt) -> Result<Option<Version>> {
        let folder = self.shards.first().map(|first| self.store.index_folder(&first.location));
        super::versions::of_files(
            self.shards.len(),
            |n| self.shards[n].location.clone(),
            folder,
            interrupt,
        )
    }

    fn shard_bounds(&self) -> &[u64] {
        &self.firsts
    }

    fn corruption(&self) -> &[DataError] {
        &self.corruption
    }

    fn likely_losses(&self) -> u64 {
        self.likely_losses
    }

    fn storage(&self) -> Storage {
        match self.is_remote {
            true => Storage::Remote { reach: 1 + self.bridged_bytes() / self.sample_bytes.max(1) },
            false if self.resident.is_some() => Storage::Cached,
            false => Storage::Local { reach: 1 },
        }
    }

    fn bytes_of(&self, ids: &[u64], interrupt: &Interrupt) -> Result<u64> {
        let sums = self.each_shard(&sorted(ids), interrupt, |number, wanted, interrupt| {
            let Location::Remote(object) = &self.shards[number].location else {
                return Ok(self.sample_bytes * wanted.len() as u64);
            };
            let mut sum = 0;
            let add = |page: &Spans, n| sum += page.get(n).end - page.get(n).start;
            self.locate_remote(number, object, wanted, interrupt, add).map(|_| sum)
        })?;
        Ok(sums.into_iter().sum())
    }

    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let sorted = sorted(ids);
        let fetched =
            self.each_shard(&sorted, interrupt, |number, wanted, interrupt| {
                match &self.shards[number].location {
                    Location::Local(path) => {
                        self.fetch_local(number, path, wanted, names, interrupt)
                    }
                    Location::Remote(object) => {
                        self.fetch_remote(number, object, wanted, names, interrupt)
                    }
                }
            })?;
        let mut out: Vec<_> = ids.iter().map(|_| None).collect();
        for (&(_, slot), sample) in sorted.iter().zip(fetched.into_iter().flatten()) {
            out[slot] = Some(sample);
        }
        Ok(out.into_iter().flatten().collect())
    }
}
