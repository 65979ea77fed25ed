//! Tar and TFRecord shards read from front to back.

use xxhash_rust::xxh3::Xxh3;

use super::{Names, Sample, SampleStream, ShardStreams, Streamed};
use crate::Result;
use crate::io::{Interrupt, IoMode, Lineup, Location, Source, look_up};
use crate::reader::tar::TarSamples;
use crate::reader::tfrecord::Records;
use crate::reader::{self, Format, OnDamage, Opened, Walker};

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
            let size = match &source.location {
                Location::File(path) => path.metadata().ok().map(|file| file.len()),
                Location::Remote(object) if self.knows_sizes => object.known_size(),
                _ => None,
            };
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
            let Opened { input, format, .. } = reader::open(input?, None, on_damage)?;
            Ok(match format {
                Format::Tar => {
                    stream(TarSamples::new(input, keep.clone(), on_damage), |sample| sample)
                }
                Format::TfRecord => {
                    stream(Records::new(input, on_damage), |record| Box::new(record))
                }
            })
        }))
    }
}

fn stream<W: Walker>(mut walker: W, boxed: fn(W::Item) -> Box<dyn Sample>) -> SampleStream {
    Box::new(std::iter::from_fn(move || walker.next().map(|item| item.map(boxed)).transpose()))
}
