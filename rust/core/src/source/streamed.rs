//! Tar and TFRecord shards read from front to back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use super::index::Store;
use super::{
    Indexed, IndexedRange, IndexedShards, Sample, SampleStream, ShardKind, ShardStreams,
    StreamOptions, Streamed, content_hash, hash_words, index,
};
use crate::source::tar::{Keep, TarSamples};
use crate::source::tfrecord::Records;
use crate::source::{self, Format, OnCorruption, Shard, Walker};
use crate::storage::{Input, IoMode, ShardQueue, Source, SourceKind, look_up, paths};
use crate::{Interrupt, Result};

pub struct StreamedShards {
    sources: Vec<Source>,
    /// Those of the remote ones at the start, unless there were too many to look up.
    remote_sizes: Vec<Option<u64>>,
    reason: String,
    /// Once one shard has had none, looking for the others' would only cost requests.
    lacks_indexes: AtomicBool,
}

impl StreamedShards {
    pub fn new(sources: Vec<Source>, reason: String, interrupt: &Interrupt) -> Result<Self> {
        let knows_sizes = look_up(sources.iter(), interrupt)?;
        let remote_size = |source: &Source| match &source.kind {
            SourceKind::Remote(object) => {
                Some(object.known_size().filter(|_| knows_sizes).unwrap_or(0))
            }
            _ => None,
        };
        Ok(StreamedShards {
            remote_sizes: sources.iter().map(remote_size).collect(),
            sources,
            reason,
            lacks_indexes: false.into(),
        })
    }

    /// Zero where it is not known.
    fn sizes(&self) -> Vec<u64> {
        let size = |(source, remote): (&Source, &Option<u64>)| remote.or_else(|| source.size());
        self.sources.iter().zip(&self.remote_sizes).map(|one| size(one).unwrap_or(0)).collect()
    }
}

impl Streamed for StreamedShards {
    fn shards(&self) -> usize {
        self.sources.len()
    }

    fn fingerprint(&self) -> u64 {
        hash_words(&self.sizes())
    }

    fn content_hash(&self, max_probes: usize, interrupt: &Interrupt) -> Result<u64> {
        let name = |shard: usize| self.sources[shard].lasting_name();
        let probe = |shard: usize, interrupt: &Interrupt| {
            let source = &self.sources[shard];
            let file = source
                .location()
                .map(|location| location.open(&source.url, interrupt))
                .transpose()?;
            match file.flatten() {
                Some(file) => index::probe(&*file),
                None => Ok(xxh3_64(&paths::file_name(&name(shard)))),
            }
        };
        // A command may name its shard by a number alone.
        let order = |shard: usize| match &self.sources[shard].kind {
            SourceKind::Command(command) => (name(shard), &command[..]),
            _ => (name(shard), ""),
        };
        // Probes of some shards would prove little. Local shards follow the same rule, so that a
        // state loads on a copy in either place.
        let max_probes = if self.shards() > max_probes { 0 } else { max_probes };
        content_hash::of_files(&self.sizes(), max_probes, order, probe, interrupt)
    }

    fn reason(&self) -> &str {
        &self.reason
    }

    fn shard_kind(&self, shard: usize) -> ShardKind {
        match self.sources[shard].kind {
            SourceKind::File(_) => ShardKind::File,
            SourceKind::Remote(_) => ShardKind::Url,
            SourceKind::Command(_) => ShardKind::Command,
            _ => ShardKind::Object,
        }
    }

    fn shard_version(&self, shard: usize, interrupt: &Interrupt) -> Option<u64> {
        let source = &self.sources[shard];
        super::versions::of_file(&source.location()?, &source.url, interrupt)
    }

    fn by_position(&self, shard: usize, interrupt: &Interrupt) -> Option<IndexedRange> {
        let (source, store) = (&self.sources[shard], Store::new(None));
        let location = source.location().filter(|_| !self.lacks_indexes.load(Relaxed))?;
        // Any failure comes again when the shard is streamed.
        let Ok(found) = store.find(&location, &source.url, false, interrupt).ok()? else {
            self.lacks_indexes.store(true, Relaxed);
            return None;
        };
        let data = IndexedShards::new(std::slice::from_ref(source), vec![(location, found)], store);
        let count =
            Some(data.count()).filter(|&count| count > 0 && data.corruption().is_empty())?;
        Some((Arc::new(data), 0..count))
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let sources = shards.iter().map(|&shard| self.sources[shard].clone()).collect();
        let (keep, on_corruption) = (options.names.keep.clone(), options.on_corruption);
        // Never mapped: a file that is truncated must give an error, not a signal.
        let inputs = ShardQueue::new(sources, IoMode::Read, options.interrupt.clone());
        Box::new(inputs.with_share(options.share).map(move |input| {
            let opened = source::open_shard(input?, None, on_corruption)?;
            Ok(AnyWalker::new(opened, keep.clone(), on_corruption).into_stream())
        }))
    }
}

/// The samples of a shard of either format.
pub enum AnyWalker {
    Tar(Box<TarSamples>),
    Records(Box<Records>),
}

impl AnyWalker {
    pub fn new(
        Shard { input, format, .. }: Shard,
        keep: Keep,
        on_corruption: OnCorruption,
    ) -> AnyWalker {
        match format {
            Format::Tar => AnyWalker::Tar(Box::new(TarSamples::new(input, keep, on_corruption))),
            Format::TfRecord => {
                let records = Records::new(input, on_corruption).with_end_check(index::check_end);
                AnyWalker::Records(Box::new(records))
            }
        }
    }

    pub fn into_stream(mut self) -> SampleStream {
        Box::new(std::iter::from_fn(move || self.next().transpose()))
    }
}

impl Walker for AnyWalker {
    type Item = Box<dyn Sample>;

    fn next(&mut self) -> Result<Option<Box<dyn Sample>>> {
        Ok(match self {
            AnyWalker::Tar(samples) => samples.next()?.map(|sample| sample as _),
            AnyWalker::Records(records) => records.next()?.map(|record| Box::new(record) as _),
        })
    }

    fn input(&self) -> &Input {
        match self {
            AnyWalker::Tar(samples) => samples.input(),
            AnyWalker::Records(records) => records.input(),
        }
    }
}
