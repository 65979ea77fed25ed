//! Closes or refills the places of a batch whose samples were bad.

use super::batch::{Batch, Column};
use super::decode::{fetch, fill, sample};
use super::progress::Position;
use super::samplers::{Item, SampleRef, Step};
use super::{Config, OnError};
use crate::error::DataError;
use crate::field::Shape;
use crate::image::Scratch;
use crate::sampler::{Last, Permutation, Purpose, Rng};
use crate::source::{Data, Sample};
use crate::{Interrupt, Result};

const MAX_TRIES: u64 = 200;

pub fn repair(
    config: &Config,
    at: Position,
    step: &Step,
    failures: &[(usize, DataError)],
    batch: &mut Batch,
    scratch: &mut Scratch,
    interrupt: &Interrupt,
) -> Result<()> {
    // Where the steps may differ in number, a batch with nothing good is left out.
    let all_bad = failures.len() == batch.size && config.options.last != Last::Uneven;
    let rng = Rng::new(config.options.seed, Purpose::Replacement)
        .with(at.epoch)
        .with(at.step)
        .with(config.ranks.rank);
    let mut holes = Vec::new();
    for &(place, ref error) in failures {
        let must_fill = all_bad && place == 0;
        if config.options.on_error == OnError::Skip && place < step.real && !must_fill {
            holes.push(place);
            continue;
        }
        batch.mask[place] = false;
        let mut filled = false;
        let (rng, source) = (rng.with(place as u64), step.refs[place].item.source());
        // The step cannot be left out, and all that is at hand may be of one bad shard.
        let far = (must_fill && config.has_length())
            .then(|| from_other_shards(config, source, rng.clone()));
        for sample_ref in replacements(config, step, place, rng).chain(far.into_iter().flatten()) {
            let refs = [sample_ref];
            let fetched = fetch(config, &refs)?;
            if must_fill && let Ok(sample) = sample(&refs[0], &fetched[0]) {
                adopt_layouts(config, sample, batch)?;
            }
            let sinks = &mut batch.sinks();
            filled = fill(config, &refs, &fetched, scratch, sinks, place, interrupt)?.is_empty();
            if filled {
                break;
            }
        }
        // A plain stream promises no step count, so there a batch with nothing good can go.
        if !filled && all_bad && config.has_length() {
            let cause = format!("{}; no good sample was found to replace it", error.cause);
            return Err(error.place.clone().blame(cause).into());
        } else if !filled {
            holes.push(place);
        }
    }
    batch.remove(&holes);
    Ok(())
}

/// Other samples of the same source, or for a stream those at hand, in a random order.
fn replacements<'a>(
    config: &'a Config,
    step: &'a Step,
    place: usize,
    rng: Rng,
) -> impl Iterator<Item = SampleRef> + 'a {
    let source = step.refs[place].item.source();
    let indexed = config.sources[source].indexed().map(|data| (source, data.count()));
    let count = indexed.map_or((step.refs.len() + step.spares.len()) as u64, |(_, count)| count);
    let order = Permutation::new(count, rng.clone());
    let suits = move |&(_, id): &(u64, u64)| {
        config.grouping.as_ref().is_none_or(|own| own.may_replace(id, step.refs.len()))
    };
    let tried = (0..count).map(move |attempt| (attempt, order.get(attempt))).filter(suits);
    tried.take(MAX_TRIES as usize).map(move |(attempt, id)| {
        let item = match (indexed, step.refs.get(id as usize)) {
            (Some((source, _)), _) => Item::Id { source, id },
            // It may have been decoded as it was read, with its own random numbers.
            (None, Some(other)) if config.sources[other.item.source()].indexed().is_some() => {
                return other.clone();
            }
            (None, Some(sample_ref)) => sample_ref.item.clone(),
            (None, None) => step.spares[id as usize - step.refs.len()].clone(),
        };
        SampleRef { item, rng: rng.with(attempt) }
    })
}

/// The first samples of some of a stream's shards, which are opened as they are needed.
fn from_other_shards(config: &Config, source: usize, rng: Rng) -> impl Iterator<Item = SampleRef> {
    const SHARDS: u64 = 8;
    const SAMPLES_OF_EACH: usize = 4;
    let data = match &config.sources[source] {
        Data::Streamed(data) => Some(data),
        Data::Indexed(_) => None,
    };
    let order_rng = rng.clone();
    let samples = data.into_iter().flat_map(move |data| {
        let order = Permutation::new(data.shards() as u64, order_rng.clone());
        let shards = (0..SHARDS.min(data.shards() as u64)).map(move |n| order.get(n) as usize);
        let options = config.stream_options(0.0, &Interrupt::never());
        let shards = shards.filter(|&shard| data.shard_kind(shard).can_reopen());
        let streams =
            shards.flat_map(move |shard| config.open(source, &[shard], &options)).flatten();
        streams.flat_map(|samples| samples.take(SAMPLES_OF_EACH).map_while(Result::ok))
    });
    samples.zip(MAX_TRIES..).map(move |(sample, attempt)| SampleRef {
        item: Item::Fetched { source, sample: sample.into() },
        rng: rng.with(attempt),
    })
}

/// A batch with no good sample has no inferred layouts to keep, so it takes its replacement's.
fn adopt_layouts(config: &Config, sample: &dyn Sample, batch: &mut Batch) -> Result<()> {
    for (number, shape) in config.outputs.shapes().enumerate() {
        if shape == Shape::Inferred
            && let Some(layout) = config.outputs.layout_in(number, sample)
        {
            let buffer = config.pools[number].take(layout.bytes().saturating_mul(batch.size))?;
            batch.columns[number] = Column::Array { layout, buffer };
        }
    }
    Ok(())
}
