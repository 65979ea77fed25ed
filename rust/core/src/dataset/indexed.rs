//! Uncompressed local tar and TFRecord shards, fetched by position.
//!
//! Bytes are read, never mapped: a copy costs little beside decoding, and a file that is cut short
//! gives an error instead of a signal.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

use super::cache::Cache;
use super::index::{Found, PAGE, Spans, Store, Summary};
use super::{Fetched, Indexed, Names, Sample};
use crate::cpu::prefetch;
use crate::error::{DataError, Place};
use crate::io::{Input, LocalFile, Source};
use crate::process::spare_descriptors;
use crate::reader::tar::{self, Links};
use crate::reader::tfrecord::{Record, Records};
use crate::reader::{Format, OnDamage, Walker};
use crate::{Error, Result, limits, memory};

/// Enough for the pages under a default shuffle window.
const OFFSET_BYTES: u64 = 96 << 20;
const LINK_TABLES: u64 = 64;
/// A larger tar sample is walked member by member, so that unwanted fields are not read.
const WHOLE_SAMPLE_BYTES: u64 = 512 << 10;

/// A system call costs as much as all other work on a sample below this size...
const SMALL_SAMPLE_BYTES: u64 = 8 << 10;
/// ...so a data set of such samples is held in memory, if it is no larger than this.
const RESIDENT_BYTES: u64 = 64 << 20;

pub struct IndexedShards {
    shards: Vec<Shard>,
    /// The id of each shard's first sample, then the count of all.
    firsts: Vec<u64>,
    damage: Vec<DataError>,
    likely_losses: u64,
    fingerprint: u64,
    store: Store,
    /// By the id of their first sample.
    pages: Cache<Spans>,
    files: Cache<LocalFile>,
    links: Cache<Links>,
    resident: Option<Cache<memmap2::MmapMut>>,
}

struct Shard {
    url: Arc<str>,
    path: PathBuf,
    index: Found,
}

impl IndexedShards {
    pub(super) fn new(sources: &[Source], indexes: Vec<Found>, store: Store) -> Self {
        let (mut shards, mut firsts, mut damage) = (Vec::new(), vec![0], Vec::new());
        let likely_losses = likely_losses(&indexes);
        let (mut hash, mut bytes) = (Xxh3::new(), 0);
        for (source, mut index) in sources.iter().zip(indexes) {
            hash.update(&index.summary.identity());
            bytes += index.summary.stamp.size;
            firsts.push(firsts[shards.len()] + index.summary.count);
            damage.append(&mut index.summary.damage);
            let path = source.path().unwrap_or("".as_ref()).to_owned();
            shards.push(Shard { url: source.url.clone(), path, index });
        }
        let is_small =
            bytes <= RESIDENT_BYTES.min(SMALL_SAMPLE_BYTES.saturating_mul(firsts[shards.len()]));
        IndexedShards {
            shards,
            firsts,
            damage,
            likely_losses,
            fingerprint: hash.digest(),
            store,
            pages: Cache::new(OFFSET_BYTES),
            files: Cache::new(spare_descriptors()),
            links: Cache::new(LINK_TABLES),
            resident: is_small.then(|| Cache::new(RESIDENT_BYTES)),
        }
    }

    fn file(&self, number: usize) -> Result<Arc<LocalFile>> {
        let Shard { path, url, .. } = &self.shards[number];
        self.files.get(number as u64, || Ok((LocalFile::open(path, url)?, 1)))
    }

    /// Calls `visit` with each shard's number and its part of `ids`, sorted, each with its place.
    fn by_shard(
        &self,
        ids: &[u64],
        mut visit: impl FnMut(usize, &[(u64, usize)]) -> Result<()>,
    ) -> Result<()> {
        let mut sorted: Vec<_> = ids.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut rest = &sorted[..];
        while let Some(&(first, _)) = rest.first() {
            let shard = self.firsts.partition_point(|&start| start <= first) - 1;
            let wanted;
            (wanted, rest) =
                rest.split_at(rest.partition_point(|&(id, _)| id < self.firsts[shard + 1]));
            visit(shard, wanted)?;
        }
        Ok(())
    }

    /// The byte ranges of `wanted`, which is sorted ids within shard `number`.
    fn spans(
        &self,
        number: usize,
        file: &Arc<LocalFile>,
        wanted: &[(u64, usize)],
    ) -> Result<Vec<Range<u64>>> {
        let (shard, first) = (&self.shards[number], self.firsts[number]);
        let mut spans = Vec::with_capacity(wanted.len());
        for run in wanted.chunk_by(|a, b| (a.0 - first) / PAGE == (b.0 - first) / PAGE) {
            let page = (run[0].0 - first) / PAGE;
            let table = self.pages.get(first + page * PAGE, || {
                let table = self.store.page(&shard.path, file, &shard.index, page)?;
                let cost = table.memory();
                Ok((table, cost))
            })?;
            spans.extend(run.iter().map(|(id, _)| table.get(((id - first) % PAGE) as usize)));
        }
        Ok(spans)
    }

    /// Fetches `wanted`, which is sorted ids within shard `number`, each with its place in `out`.
    fn fetch_from(
        &self,
        number: usize,
        wanted: &[(u64, usize)],
        names: &Names,
        out: &mut [Option<Fetched>],
    ) -> Result<()> {
        let shard = &self.shards[number];
        let file = self.file(number)?;
        let Summary { format, stamp, .. } = shard.index.summary;
        let spans = self.spans(number, &file, wanted)?;
        // A sample that could exceed a limit is left to the walkers, which know them.
        let most_whole = match format {
            Format::Tar => WHOLE_SAMPLE_BYTES.min(limits::RECORD_BYTES.get()),
            Format::TfRecord => limits::RECORD_BYTES.get(),
        };
        let is_walked = |span: &Range<u64>| span.end - span.start > most_whole;
        let whole = spans.iter().filter(|span| !is_walked(span));
        let bytes = match &self.resident {
            Some(resident) => {
                let load = || {
                    let mut all = memory::huge(stamp.size as usize)?;
                    file.read_at(&mut all, 0).map(|()| (all, stamp.size))
                };
                copy_spans(&resident.get(number as u64, load)?, whole)
            }
            None => read_spans(&file, whole)?,
        };
        let mut bytes = Bytes::from(bytes);
        // Threads would fight over the shared name's reference count.
        let url: Arc<str> = shard.url.as_ref().into();
        let links = || {
            let start = || Input::from_file(file.clone());
            Ok((self.links.get(number as u64, || Ok((Links::scan(start())?, 1)))?, start()))
        };
        for (span, &(_, slot)) in spans.iter().zip(wanted) {
            let mut take = || bytes.split_to((span.end - span.start) as usize);
            let cursor = || {
                let mut input = Input::from_file(file.clone());
                input.skip(span.start).map(|_| input)
            };
            let read_tar = |input| {
                Ok(tar::read_one(input, span.end, &names.keep, &links)?
                    .map(|one| one as Box<dyn Sample>))
            };
            let sample = match (format, is_walked(span)) {
                (Format::TfRecord, false) => {
                    Ok(Record::exactly(url.clone(), span.start, take()).map(boxed))
                }
                (Format::TfRecord, true) => {
                    Records::new(cursor()?, OnDamage::Stop).next().map(|one| one.map(boxed))
                }
                (Format::Tar, false) => {
                    read_tar(Input::from_memory(url.clone(), take(), span.start))
                }
                (Format::Tar, true) => read_tar(cursor()?),
            };
            out[slot] = Some(match sample {
                Ok(Some(sample)) => Ok(sample),
                Ok(None) => Err(Box::new(Place::at(&url, span.start).blame(
                    "a header is damaged, or the shard no longer matches its index; \
                     fetch the shard again",
                ))),
                Err(Error::Data(error)) => Err(error),
                Err(error) => return Err(error),
            });
        }
        file.verify(stamp, spans[0].start)
    }
}

/// A cut hides how much is gone, so a damaged shard is taken to have been as long as the others.
fn likely_losses(indexes: &[Found]) -> u64 {
    let (sound, damaged): (Vec<_>, Vec<_>) =
        indexes.iter().map(|index| &index.summary).partition(|summary| summary.damage.is_empty());
    let usual = sound.iter().map(|summary| summary.count).sum::<u64>() / sound.len().max(1) as u64;
    damaged
        .iter()
        .map(|summary| usual.saturating_sub(summary.count).max(summary.damage.len() as u64))
        .sum()
}

fn boxed(sample: impl Sample + 'static) -> Box<dyn Sample> {
    Box::new(sample)
}

/// The bytes of `spans` end to end, with one read for each run of neighbours.
fn read_spans<'a>(
    file: &LocalFile,
    spans: impl Iterator<Item = &'a Range<u64>>,
) -> Result<Vec<u8>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for span in spans {
        match runs.last_mut() {
            Some(run) if run.end == span.start => run.end = span.end,
            _ => runs.push(span.clone()),
        }
    }
    let mut buffer = memory::zeroed(runs.iter().map(|run| (run.end - run.start) as usize).sum())?;
    let mut at = 0;
    for run in runs {
        let length = (run.end - run.start) as usize;
        file.read_at(&mut buffer[at..at + length], run.start)?;
        at += length;
    }
    Ok(buffer)
}

/// A copy costs less than threads counting references to the same bytes.
fn copy_spans<'a>(shard: &[u8], spans: impl Iterator<Item = &'a Range<u64>>) -> Vec<u8> {
    let parts: Vec<_> = spans.map(|span| &shard[span.start as usize..span.end as usize]).collect();
    let mut buffer = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for (at, part) in parts.iter().enumerate() {
        prefetch(parts.get(at + 2).copied().unwrap_or_default());
        buffer.extend_from_slice(part);
    }
    buffer
}

impl Indexed for IndexedShards {
    fn count(&self) -> u64 {
        self.firsts[self.shards.len()]
    }

    fn sample_bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.index.summary.stamp.size).sum::<u64>()
            / self.count().max(1)
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn damage(&self) -> &[DataError] {
        &self.damage
    }

    fn likely_losses(&self) -> u64 {
        self.likely_losses
    }

    fn expect(&self, ids: &[u64]) {
        // Any failure comes again when the sample is fetched.
        _ = self.by_shard(ids, |number, wanted| {
            let file = self.file(number)?;
            let spans = self.spans(number, &file, wanted)?.into_iter();
            spans
                .filter(|span| span.end - span.start <= WHOLE_SAMPLE_BYTES)
                .for_each(|span| file.expect(span));
            Ok(())
        });
    }

    fn fetch(&self, ids: &[u64], names: &Names) -> Result<Vec<Fetched>> {
        let mut out: Vec<_> = ids.iter().map(|_| None).collect();
        self.by_shard(ids, |shard, wanted| self.fetch_from(shard, wanted, names, &mut out))?;
        Ok(out.into_iter().flatten().collect())
    }
}
