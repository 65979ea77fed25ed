//! Looks all over the data for names that this rank's samples lack, since other ranks' may have them.

use super::Config;
use crate::runtime::scheduler::in_parallel;
use crate::source::{Data, Indexed, Streamed};
use crate::{Interrupt, Result};

/// Of each source, at most so many samples are looked at beyond a rank's own.
const MAX_SAMPLES: usize = 4096;
const MAX_SHARDS: usize = 256;
const SHARDS_AT_ONCE: usize = 16;

/// Gives `false` if a source is an iterable, of which this rank can see no more.
pub fn search_other_shares(config: &Config) -> Result<bool> {
    if config.ranks.world_size == 1 {
        return Ok(true);
    }
    let can_search = config.sources.iter().all(|data| match data {
        Data::Indexed(_) => true,
        Data::Streamed(data) => (0..data.shards()).all(|shard| data.shard_kind(shard).can_reopen()),
    });
    if can_search {
        config.sources.iter().try_for_each(|data| match data {
            Data::Indexed(data) => search_indexed(config, &**data),
            Data::Streamed(data) => search_streamed(config, &**data),
        })?;
    }
    Ok(can_search)
}

fn search_indexed(config: &Config, data: &dyn Indexed) -> Result<()> {
    let (outputs, stride) = (&config.outputs, data.count().div_ceil(MAX_SAMPLES as u64).max(1));
    let ids = Vec::from_iter((0..data.count()).step_by(stride as usize));
    for ids in ids.chunks(64).take_while(|_| outputs.typo().is_some()) {
        let samples = data.fetch(ids, &outputs.names, &Interrupt::never())?;
        samples.iter().flatten().for_each(|sample| outputs.note_names(&**sample));
    }
    Ok(())
}

/// A stream can only be read from the start of a shard. A bad shard is left to the rank that has it.
fn search_streamed(config: &Config, data: &dyn Streamed) -> Result<()> {
    let stride = data.shards().div_ceil(MAX_SHARDS).max(1);
    let shards = Vec::from_iter((0..data.shards()).step_by(stride));
    let search = |n: usize, interrupt: &Interrupt| {
        if config.outputs.typo().is_some() {
            let options = config.stream_options(1.0 / SHARDS_AT_ONCE as f64, interrupt);
            let samples = data.open(&shards[n..=n], &options).flatten().flatten();
            let first = samples.take(MAX_SAMPLES / shards.len()).flatten();
            first.for_each(|sample| config.outputs.note_names(&*sample));
        }
        Ok(())
    };
    in_parallel(shards.len(), SHARDS_AT_ONCE, &Interrupt::never(), search).map(drop)
}
