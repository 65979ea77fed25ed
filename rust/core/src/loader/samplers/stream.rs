//! One rank's passes over a streamed source: split by shard, shuffled by shard and buffer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::interleave::Interleaved;
use super::shard_counts::ShardCounts;
use super::shard_readers::Opener;
use super::{SampleRef, pass_rng, shard_readers};
use crate::error::DataError;
use crate::loader::activity::Activity;
use crate::loader::heads::HEAD_SAMPLES;
use crate::loader::{Config, OnError, Shuffling};
use crate::runtime::process::lock;
use crate::sampler::{Last, OrderVersion, Permutation, Purpose, Rng};
use crate::source::{Sample, Streamed};
use crate::{Error, Interrupt, Result};

/// Smaller than the window of indexed data, since this one is held in memory.
const BUFFER_BYTES: u64 = 256 << 20;
/// What holding a sample costs beyond its stored bytes.
const OVERHEAD_BYTES: u64 = 192;

type Drawn = (Box<dyn Sample>, Rng);

pub struct Stream {
    config: Arc<Config>,
    source: usize,
    data: Arc<dyn Streamed>,
    activity: Arc<Activity>,
    interrupt: Interrupt,
    order: OrderVersion,
    counts: ShardCounts,
    reading: Reading,
    buffer: Vec<Drawn>,
    buffered_bytes: u64,
    shuffler: Rng,
    passes_started: u64,
    /// Corruption skipped since this was last emptied.
    pub losses: Vec<DataError>,
}

/// The way through one lane of one pass.
#[derive(Default)]
struct Reading {
    pass: u64,
    /// How many lanes after the rank's own this is.
    shift: u64,
    /// It is opened when its first sample is wanted.
    samples: Option<Interleaved>,
    /// Other lanes' samples count too.
    read: u64,
    has_given: bool,
}

impl Stream {
    /// For a source that has given nothing.
    pub fn describe_source(&self) -> String {
        let which = match self.config.sources.len() {
            1 => "data".to_owned(),
            _ => format!("source {} of the Mix, which is data", self.source),
        };
        let filter = if self.data.is_filtered() { " that pass where=" } else { "" };
        format!("{which} with no samples{filter}")
    }

    pub fn new(
        config: Arc<Config>,
        source: usize,
        order: OrderVersion,
        activity: Arc<Activity>,
    ) -> Self {
        let (data, interrupt) = (config.stream(source).clone(), activity.interrupt());
        let counts = ShardCounts::new(config.clone(), source, interrupt.clone());
        let shuffler = Rng::new(0, Purpose::Buffer);
        let (reading, buffer, losses) = Default::default();
        Stream {
            config,
            source,
            data,
            activity,
            interrupt,
            order,
            counts,
            reading,
            buffer,
            buffered_bytes: 0,
            shuffler,
            passes_started: 0,
            losses,
        }
    }

    pub fn start(&mut self, pass: u64) {
        self.reading = Reading { pass, ..Reading::default() };
        self.passes_started += 1;
        (self.buffer, self.buffered_bytes) = Default::default();
        self.shuffler = self.rng(Purpose::Buffer, pass).with(self.config.ranks.rank);
    }

    /// `None` at the end of the pass.
    pub fn next(&mut self) -> Result<Option<SampleRef>> {
        let options = &self.config.options;
        let next = match options.shuffle {
            Shuffling::None => self.read()?,
            _ => {
                let window = options.shuffle_window.unwrap_or(BUFFER_BYTES);
                self.draw(self.order.buffer_bytes(window, self.config.shares[self.source]))?
            }
        };
        Ok(next
            .map(|(sample, rng)| SampleRef::fetched(&self.config, self.source, sample.into(), rng)))
    }

    /// The samples that `pass` gives, if its shards have been read before.
    pub fn length_of(&self, pass: u64) -> Option<u64> {
        let lanes = self.config.ranks.world_size;
        for shift in 0..lanes {
            let shards = self.lane(pass, shift);
            let mut length: u64 =
                shards.iter().map(|&shard| self.counts.get(shard)).sum::<Option<_>>()?;
            if self.splits_by_sample() {
                length = length.saturating_sub(self.lane_number(shift)).div_ceil(lanes);
            }
            if length > 0 {
                return Some(length);
            }
        }
        Some(0)
    }

    /// The length of `pass`, if it is from 1 to `most`. Counting its shards reads them, so that is done
    /// only where it will probably spare reading the pass.
    pub fn length_within(&mut self, pass: u64, most: u64) -> Result<Option<u64>> {
        if most > 0 && self.length_of(pass).is_none() {
            let shards = self.lane(pass, 0);
            self.counts.load(&shards)?;
            let lanes = if self.splits_by_sample() { self.config.ranks.world_size } else { 1 };
            if self.counts.estimate(&shards).is_some_and(|total| total / lanes <= most) {
                self.counts.count(&shards)?;
            }
        }
        Ok(self.length_of(pass).filter(|length| (1..=most).contains(length)))
    }

    fn draw(&mut self, capacity: u64) -> Result<Option<Drawn>> {
        while self.buffered_bytes < capacity
            && let Some((sample, rng)) = self.read()?
        {
            self.buffered_bytes += sample.stored_bytes() + OVERHEAD_BYTES;
            self.buffer.push((sample, rng));
        }
        self.config.work.shuffle_bytes[self.source].fetch_max(self.buffered_bytes, Relaxed);
        if self.buffer.is_empty() {
            return Ok(None);
        }
        let drawn = self.buffer.swap_remove(self.shuffler.below(self.buffer.len() as u64) as usize);
        self.buffered_bytes -= drawn.0.stored_bytes() + OVERHEAD_BYTES;
        Ok(Some(drawn))
    }

    fn read(&mut self) -> Result<Option<Drawn>> {
        let lanes = self.config.ranks.world_size;
        loop {
            self.interrupt.check()?;
            let Reading { pass, shift, has_given, .. } = self.reading;
            match self.read_any() {
                Ok(Some(sample)) => {
                    let (number, lane) = (self.reading.read - 1, self.lane_number(shift));
                    if number < HEAD_SAMPLES && self.passes_started == 1 && self.splits_by_sample()
                    {
                        let Config { heads, outputs, .. } = &*self.config;
                        lock(heads.get()).record(self.source, (pass, number), &*sample, outputs);
                    }
                    let number =
                        if self.splits_by_sample() { number } else { number * lanes + lane };
                    if number % lanes == lane {
                        self.reading.has_given = true;
                        return Ok(Some((
                            sample,
                            pass_rng(&self.config, self.source, pass).with(number),
                        )));
                    }
                }
                // A rank must not stall the others, so one whose lane is empty repeats the next.
                Ok(None)
                    if !has_given
                        && shift + 1 < lanes
                        && self.config.options.last != Last::Uneven =>
                {
                    self.reading = Reading { pass, shift: shift + 1, ..Reading::default() }
                }
                Ok(None) => {
                    let length =
                        self.reading.read / if self.splits_by_sample() { lanes } else { 1 };
                    self.config.pass_lengths[self.source].store(length, Relaxed);
                    return Ok(None);
                }
                Err(Error::Data(error)) if self.config.options.on_error == OnError::Raise => {
                    return Err(error.skippable());
                }
                Err(Error::Data(loss)) => self.losses.push(*loss),
                Err(error) => return Err(error),
            }
        }
    }

    /// The next sample in the lane's shards.
    fn read_any(&mut self) -> Result<Option<Box<dyn Sample>>> {
        let Reading { pass, shift, .. } = self.reading;
        let samples = match &mut self.reading.samples {
            Some(samples) => samples,
            None => {
                let samples = self.open(self.lane(pass, shift));
                self.reading.samples.insert(samples)
            }
        };
        let sample = samples.next(&mut self.counts)?;
        self.reading.read += u64::from(sample.is_some());
        Ok(sample)
    }

    fn open(&self, shards: Vec<usize>) -> Interleaved {
        let (config, share) = (&self.config, self.config.shares[self.source]);
        let is_shuffled = config.options.shuffle != Shuffling::None;
        let width = if is_shuffled { self.order.open_shards(share) } else { 1 };
        let readers = (self.data.readers(config.threads) as f64 * share) as usize;
        let mut options = config.stream_options(share, &self.interrupt);
        let at_once = readers.max(width).min(shards.len()).max(1);
        options.threads = ((config.threads as f64 * share) as usize / at_once).max(1);
        let (config, source, activity) = (config.clone(), self.source, self.activity.clone());
        let opener = Opener { config, source, activity, options, compacts: is_shuffled };
        let streams = shard_readers::open(opener, &shards, readers.max(width));
        Interleaved::new(shards, streams, width)
    }

    /// With fewer shards than ranks, every rank reads them all and keeps its share of the samples.
    fn splits_by_sample(&self) -> bool {
        (self.data.shards() as u64) < self.config.ranks.world_size
    }

    fn lane_number(&self, shift: u64) -> u64 {
        (self.config.ranks.rank + shift) % self.config.ranks.world_size
    }

    /// The shards of one lane of one pass, in order.
    fn lane(&self, pass: u64, shift: u64) -> Vec<usize> {
        let count = self.data.shards() as u64;
        let order = Permutation::new(count, self.rng(Purpose::Shards, pass));
        let shuffled = self.config.options.shuffle != Shuffling::None;
        let is_own = |n: &u64| {
            self.splits_by_sample() || n % self.config.ranks.world_size == self.lane_number(shift)
        };
        let shards =
            (0..count).filter(is_own).map(|n| if shuffled { order.get(n) } else { n } as usize);
        shards.collect()
    }

    fn rng(&self, purpose: Purpose, pass: u64) -> Rng {
        Rng::new(self.config.options.seed, purpose).with(self.source as u64).with(pass)
    }
}
