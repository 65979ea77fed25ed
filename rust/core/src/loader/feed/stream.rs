//! One rank's passes over a streamed source: split by shard, shuffled by shard and buffer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Item, Pick, pass_draws};
use crate::error::DataError;
use crate::loader::heads::HEAD_SAMPLES;
use crate::loader::{OnError, Setup, Shuffling};
use crate::runtime::process::lock;
use crate::sampler::{Permutation, Purpose, Rng};
use crate::source::{Sample, SampleStream, ShardStreams, Streamed};
use crate::{Error, Interrupt, Result};

/// Smaller than the window of indexed data, since this one is held in memory.
const BUFFER_BYTES: u64 = 256 << 20;
/// What holding a sample costs beyond its stored bytes.
const OVERHEAD_BYTES: u64 = 192;

type Drawn = (Box<dyn Sample>, Rng);

pub struct Stream {
    setup: Arc<Setup>,
    source: usize,
    data: Arc<dyn Streamed>,
    interrupt: Interrupt,
    /// The samples in each shard that has been read to its end.
    counts: Vec<Option<u64>>,
    reading: Reading,
    buffer: Vec<Drawn>,
    buffered_bytes: u64,
    shuffler: Rng,
    passes_started: u64,
    /// Damage passed over since this was last emptied.
    pub losses: Vec<DataError>,
}

/// The way through one lane of one pass.
#[derive(Default)]
struct Reading {
    pass: u64,
    /// How many lanes after the rank's own this is.
    shift: u64,
    /// The shards still to open.
    shards: VecDeque<usize>,
    /// Opens them, once the first is wanted.
    streams: Option<ShardStreams>,
    /// The open shard's number, the samples read before it, and its samples.
    open: Option<(usize, u64, SampleStream)>,
    /// Other lanes' samples count too.
    read: u64,
    has_given: bool,
}

impl Stream {
    /// For a source that has given nothing.
    pub fn describe_source(&self) -> String {
        let which = match self.setup.sources.len() {
            1 => "data".to_owned(),
            _ => format!("source {} of the Mix, which is data", self.source),
        };
        let passing = if self.data.is_filtered() { " that pass where=" } else { "" };
        format!("{which} with no samples{passing}")
    }

    pub fn new(
        setup: Arc<Setup>,
        source: usize,
        data: Arc<dyn Streamed>,
        interrupt: Interrupt,
    ) -> Self {
        let (counts, shuffler) = (vec![None; data.shards()], Rng::new(0, Purpose::Buffer));
        let (reading, buffer, losses) = Default::default();
        Stream {
            setup,
            source,
            data,
            interrupt,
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
        self.reading = self.lane(pass, 0);
        self.passes_started += 1;
        (self.buffer, self.buffered_bytes) = Default::default();
        self.shuffler = self.rng(Purpose::Buffer, pass).with(self.setup.ranks.rank);
    }

    /// `None` at the end of the pass.
    pub fn next(&mut self) -> Result<Option<Pick>> {
        let options = &self.setup.options;
        let next = match options.shuffle {
            Shuffling::None => self.read()?,
            _ => self.draw(options.shuffle_window.unwrap_or(BUFFER_BYTES))?,
        };
        Ok(next.map(|(sample, draws)| Pick { item: Item::Held(sample.into()), draws }))
    }

    /// The samples that `pass` gives, if its shards have been read before.
    pub fn length_of(&self, pass: u64) -> Option<u64> {
        let lanes = self.setup.ranks.world_size;
        for shift in 0..lanes {
            let mut length: u64 = self
                .lane(pass, shift)
                .shards
                .iter()
                .map(|&shard| self.counts[shard])
                .sum::<Option<_>>()?;
            if self.splits_by_sample() {
                length = length.saturating_sub(self.lane_number(shift)).div_ceil(lanes);
            }
            if length > 0 {
                return Some(length);
            }
        }
        Some(0)
    }

    fn draw(&mut self, capacity: u64) -> Result<Option<Drawn>> {
        while self.buffered_bytes < capacity
            && let Some((mut sample, draws)) = self.read()?
        {
            sample.compact();
            self.buffered_bytes += sample.stored_bytes() + OVERHEAD_BYTES;
            self.buffer.push((sample, draws));
        }
        if self.buffer.is_empty() {
            return Ok(None);
        }
        let drawn = self.buffer.swap_remove(self.shuffler.below(self.buffer.len() as u64) as usize);
        self.buffered_bytes -= drawn.0.stored_bytes() + OVERHEAD_BYTES;
        Ok(Some(drawn))
    }

    fn read(&mut self) -> Result<Option<Drawn>> {
        let lanes = self.setup.ranks.world_size;
        loop {
            self.interrupt.check()?;
            let Reading { pass, shift, has_given, .. } = self.reading;
            match self.read_any() {
                Ok(Some(sample)) => {
                    let (number, lane) = (self.reading.read - 1, self.lane_number(shift));
                    if number < HEAD_SAMPLES && self.passes_started == 1 && self.splits_by_sample()
                    {
                        let Setup { heads, outputs, .. } = &*self.setup;
                        lock(heads.get()).record(self.source, (pass, number), &*sample, outputs);
                    }
                    let number =
                        if self.splits_by_sample() { number } else { number * lanes + lane };
                    if number % lanes == lane {
                        self.reading.has_given = true;
                        return Ok(Some((
                            sample,
                            pass_draws(&self.setup, self.source, pass).with(number),
                        )));
                    }
                }
                // A rank must not stall the others, so one whose lane is empty repeats the next.
                Ok(None) if !has_given && shift + 1 < lanes => {
                    self.reading = self.lane(pass, shift + 1)
                }
                Ok(None) => {
                    let length =
                        self.reading.read / if self.splits_by_sample() { lanes } else { 1 };
                    self.setup.pass_lengths[self.source].store(length, Relaxed);
                    return Ok(None);
                }
                Err(Error::Data(error)) if self.setup.options.on_error == OnError::Raise => {
                    return Err(error.skippable());
                }
                Err(Error::Data(loss)) => self.losses.push(*loss),
                Err(error) => return Err(error),
            }
        }
    }

    /// The next sample in the lane's shards.
    fn read_any(&mut self) -> Result<Option<Box<dyn Sample>>> {
        let reading = &mut self.reading;
        loop {
            if let Some((shard, before, samples)) = &mut reading.open {
                if let Some(sample) = samples.next().transpose()? {
                    reading.read += 1;
                    return Ok(Some(sample));
                }
                self.counts[*shard] = Some(reading.read - *before);
                reading.open = None;
            }
            let streams = reading.streams.get_or_insert_with(|| {
                let (shards, on_damage) =
                    (reading.shards.make_contiguous(), self.setup.options.on_error.on_damage());
                self.data.open(shards, &self.setup.outputs.names, on_damage, &self.interrupt)
            });
            let Some((shard, samples)) = reading.shards.pop_front().zip(streams.next()) else {
                return Ok(None);
            };
            reading.open =
                Some((shard, reading.read, samples.inspect_err(|_| self.counts[shard] = Some(0))?));
        }
    }

    /// With fewer shards than ranks, every rank reads them all and keeps its share of the samples.
    fn splits_by_sample(&self) -> bool {
        (self.counts.len() as u64) < self.setup.ranks.world_size
    }

    fn lane_number(&self, shift: u64) -> u64 {
        (self.setup.ranks.rank + shift) % self.setup.ranks.world_size
    }

    fn lane(&self, pass: u64, shift: u64) -> Reading {
        let count = self.counts.len() as u64;
        let order = Permutation::new(count, self.rng(Purpose::Shards, pass));
        let shuffled = self.setup.options.shuffle != Shuffling::None;
        let is_own = |n: &u64| {
            self.splits_by_sample() || n % self.setup.ranks.world_size == self.lane_number(shift)
        };
        let shards =
            (0..count).filter(is_own).map(|n| if shuffled { order.get(n) } else { n } as usize);
        Reading { pass, shift, shards: shards.collect(), ..Reading::default() }
    }

    fn rng(&self, purpose: Purpose, pass: u64) -> Rng {
        Rng::new(self.setup.options.seed, purpose).with(self.source as u64).with(pass)
    }
}
