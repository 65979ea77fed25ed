//! One rank's passes over a streamed source: split by shard, shuffled by shard and buffer.

use std::sync::Arc;

use super::{Item, Pick, pass_draws};
use crate::dataset::{Sample, SampleStream, Streamed};
use crate::error::DataError;
use crate::io::Interrupt;
use crate::loader::{OnError, Setup, Shuffling};
use crate::plan::{Permutation, Purpose, Rng};
use crate::{Error, Result};

/// Smaller than the window of indexed data, since this one is held in memory.
const BUFFER_BYTES: u64 = 256 << 20;
/// What holding a sample costs beyond its stored bytes.
const OVERHEAD_BYTES: u64 = 192;

pub struct Stream {
    setup: Arc<Setup>,
    source: usize,
    data: Arc<dyn Streamed>,
    interrupt: Interrupt,
    pass: Pass,
    /// Damage passed over since this was last emptied.
    pub losses: Vec<DataError>,
}

struct Pass {
    /// The shards still to open, last first.
    shards: Vec<usize>,
    open: Option<SampleStream>,
    /// Samples read so far, other ranks' included.
    read: u64,
    draws: Rng,
    buffer: Vec<(Box<dyn Sample>, Rng)>,
    buffered_bytes: u64,
    shuffler: Rng,
}

impl Stream {
    pub fn new(
        setup: Arc<Setup>,
        source: usize,
        data: Arc<dyn Streamed>,
        interrupt: Interrupt,
    ) -> Self {
        let pass = Pass::new(&setup, source, data.shards(), 0);
        Stream { setup, source, data, interrupt, pass, losses: Vec::new() }
    }

    pub fn start(&mut self, pass: u64) {
        self.pass = Pass::new(&self.setup, self.source, self.data.shards(), pass);
        self.losses.clear();
    }

    /// `None` at the end of the pass.
    pub fn next(&mut self) -> Result<Option<Pick>> {
        let options = &self.setup.options;
        let next = if options.shuffle == Shuffling::None {
            self.read()?
        } else {
            let capacity = options.shuffle_window.unwrap_or(BUFFER_BYTES);
            while self.pass.buffered_bytes < capacity
                && let Some((mut sample, draws)) = self.read()?
            {
                sample.compact();
                self.pass.buffered_bytes += sample.stored_bytes() + OVERHEAD_BYTES;
                self.pass.buffer.push((sample, draws));
            }
            self.pass.draw()
        };
        Ok(next.map(|(sample, draws)| Pick { item: Item::Held(sample.into()), draws }))
    }

    fn read(&mut self) -> Result<Option<(Box<dyn Sample>, Rng)>> {
        let Setup { options, ranks, outputs, .. } = &*self.setup;
        let by_sample = splits_by_sample(&self.setup, self.data.shards());
        let pass = &mut self.pass;
        loop {
            self.interrupt.check()?;
            let error = match pass.open.as_mut().and_then(Iterator::next) {
                Some(Ok(sample)) => {
                    let number = pass.read;
                    pass.read += 1;
                    if !by_sample {
                        return Ok(Some((
                            sample,
                            pass.draws.with(number * ranks.world_size + ranks.rank),
                        )));
                    } else if number % ranks.world_size == ranks.rank {
                        return Ok(Some((sample, pass.draws.with(number))));
                    }
                    continue;
                }
                Some(Err(error)) => error,
                None => {
                    pass.open = None;
                    let Some(shard) = pass.shards.pop() else { return Ok(None) };
                    match self.data.open(
                        shard,
                        &outputs.names,
                        options.on_error.on_damage(),
                        &self.interrupt,
                    ) {
                        Ok(samples) => {
                            pass.open = Some(samples);
                            continue;
                        }
                        Err(error) => error,
                    }
                }
            };
            match error {
                Error::Data(loss) if options.on_error != OnError::Raise => self.losses.push(*loss),
                Error::Data(error) => return Err(error.skippable()),
                error => return Err(error),
            }
        }
    }
}

/// With fewer shards than ranks, every rank reads them all and keeps its share of the samples.
fn splits_by_sample(setup: &Setup, shards: usize) -> bool {
    (shards as u64) < setup.ranks.world_size
}

impl Pass {
    fn new(setup: &Setup, source: usize, shards: usize, pass: u64) -> Pass {
        let Setup { options, ranks, .. } = setup;
        let rng = |purpose| Rng::new(options.seed, purpose).with(source as u64).with(pass);
        let permutation = Permutation::new(shards as u64, rng(Purpose::Shards));
        let shuffled = options.shuffle != Shuffling::None;
        let own = (0..shards as u64)
            .rev()
            .filter(|n| splits_by_sample(setup, shards) || n % ranks.world_size == ranks.rank);
        Pass {
            shards: own.map(|n| if shuffled { permutation.get(n) } else { n } as usize).collect(),
            open: None,
            read: 0,
            draws: pass_draws(setup, source, pass),
            buffer: Vec::new(),
            buffered_bytes: 0,
            shuffler: rng(Purpose::Buffer).with(ranks.rank),
        }
    }

    fn draw(&mut self) -> Option<(Box<dyn Sample>, Rng)> {
        if self.buffer.is_empty() {
            return None;
        }
        let drawn = self.buffer.swap_remove(self.shuffler.below(self.buffer.len() as u64) as usize);
        self.buffered_bytes -= drawn.0.stored_bytes() + OVERHEAD_BYTES;
        Some(drawn)
    }
}
