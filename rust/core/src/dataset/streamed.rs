//! Tar and TFRecord shards read from front to back.

use xxhash_rust::xxh3::Xxh3;

use super::{Names, Sample, SampleStream, ShardStreams, Streamed};
use crate::io::{Input, IoMode, Lineup, Location, Source, look_up};
use crate::reader::tar::{Keep, TarSamples};
use crate::reader::tfrecord::Records;
use crate::reader::{self, Format, OnDamage, Opened, Walker};
use crate::{Interrupt, Result};

pub struct StreamedShards {
    sources: Vec<Source>,
    /// Whether the remote ones have been looked up.
    knows_sizes: bool,
}

impl StreamedShards {
    pub fn new(sources: Vec<Source>, interrupt: &Interrupt) -> Result<Self> {
        Ok(StreamedShards { knows_sizes: look_up(sources.iter(), interrupt)?, sources })
    }
}

impl Streamed for StreamedShards {
    fn shards(&self) -> usize {
        self.sources.len()
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Xxh3::new();
        for source in &self.sources {
            let size = source
                .size()
                .filter(|_| self.knows_sizes || !matches!(source.location, Location::Remote(_)));
            hash.update(&size.unwrap_or(0).to_le_bytes());
        }
        hash.digest()
    }

    fn open(
        &self,
        shards: &[usize],
        names: &Names,
        on_damage: OnDamage,
        interrupt: &Interrupt,
    ) -> ShardStreams {
        let sources = shards.iter().map(|&shard| self.sources[shard].clone()).collect();
        let keep = names.keep.clone();
        // Never mapped: a file that is cut short must give an error, not a signal.
        Box::new(Lineup::new(sources, IoMode::Read, interrupt.clone()).map(move |input| {
            let opened = reader::open(input?, None, on_damage)?;
            Ok(AnyWalker::new(opened, keep.clone(), on_damage).into_stream())
        }))
    }
}

/// The samples of a shard of either format.
pub enum AnyWalker {
    Tar(Box<TarSamples>),
    Records(Box<Records>),
}

impl AnyWalker {
    pub fn new(Opened { input, format, .. }: Opened, keep: Keep, on_damage: OnDamage) -> AnyWalker {
        match format {
            Format::Tar => AnyWalker::Tar(Box::new(TarSamples::new(input, keep, on_damage))),
            Format::TfRecord => AnyWalker::Records(Box::new(Records::new(input, on_damage))),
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
