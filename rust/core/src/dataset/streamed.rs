//! Tar and TFRecord shards read from front to back.

use xxhash_rust::xxh3::Xxh3;

use super::{Names, Sample, SampleStream, Streamed};
use crate::Result;
use crate::io::{Interrupt, IoMode, Source};
use crate::reader::tar::TarSamples;
use crate::reader::tfrecord::Records;
use crate::reader::{self, Format, OnDamage, Opened, Walker};

pub struct StreamedShards(pub Vec<Source>);

impl Streamed for StreamedShards {
    fn shards(&self) -> usize {
        self.0.len()
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Xxh3::new();
        for source in &self.0 {
            let size =
                source.path().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
            hash.update(&size.to_le_bytes());
        }
        hash.digest()
    }

    fn open(
        &self,
        shard: usize,
        names: &Names,
        on_damage: OnDamage,
        interrupt: &Interrupt,
    ) -> Result<SampleStream> {
        // Never mapped: a file that is cut short must give an error, not a signal.
        let input = self.0[shard].open(IoMode::Read, interrupt)?;
        let Opened { input, format, .. } = reader::open(input, None, on_damage)?;
        Ok(match format {
            Format::Tar => {
                stream(TarSamples::new(input, names.keep.clone(), on_damage), |sample| sample)
            }
            Format::TfRecord => stream(Records::new(input, on_damage), |record| Box::new(record)),
        })
    }
}

fn stream<W: Walker>(mut walker: W, boxed: fn(W::Item) -> Box<dyn Sample>) -> SampleStream {
    Box::new(std::iter::from_fn(move || walker.next().map(|item| item.map(boxed)).transpose()))
}
