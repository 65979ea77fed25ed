//! Closes or refills the places of a batch whose samples were bad.

use super::batch::{Batch, Column};
use super::feed::{Item, Pick, Step};
use super::fill::{fetch, fill, sample};
use super::progress::Position;
use super::{OnError, Setup};
use crate::error::DataError;
use crate::field::Shape;
use crate::image::Scratch;
use crate::sampler::{Permutation, Purpose, Rng};
use crate::source::Data;
use crate::{Interrupt, Result};

const MOST_TRIES: u64 = 200;

pub fn repair(
    setup: &Setup,
    at: Position,
    step: &Step,
    failures: &[(usize, DataError)],
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    let all_bad = failures.len() == batch.size;
    let rng = Rng::new(setup.options.seed, Purpose::StandIn)
        .with(at.epoch)
        .with(at.step)
        .with(setup.ranks.rank);
    let mut holes = Vec::new();
    for &(place, ref error) in failures {
        let must_fill = all_bad && place == 0;
        if setup.options.on_error == OnError::Skip && place < step.real && !must_fill {
            holes.push(place);
            continue;
        }
        batch.mask[place] = false;
        let mut filled = false;
        let (rng, source) = (rng.with(place as u64), step.picks[place].item.source());
        // The step cannot be left out, and all that is at hand may be of one bad shard.
        let far = (must_fill && setup.has_length())
            .then(|| from_other_shards(setup, source, rng.clone()));
        for pick in stand_ins(setup, step, place, rng).chain(far.into_iter().flatten()) {
            let picks = [pick];
            if must_fill {
                adopt_layouts(setup, &picks, batch)?;
            }
            filled = fill(setup, &picks, scratch, &mut batch.sinks(), place)?.is_empty();
            if filled {
                break;
            }
        }
        // A plain stream promises no step count, so there a batch with nothing good can go.
        if !filled && all_bad && setup.has_length() {
            let cause = format!("{}; no good sample was found to stand in for it", error.cause);
            return Err(error.place.clone().blame(cause).into());
        } else if !filled {
            holes.push(place);
        }
    }
    batch.remove(&holes);
    Ok(())
}

/// Other samples of the same source, or for a stream those at hand, in a random order.
fn stand_ins<'a>(
    setup: &'a Setup,
    step: &'a Step,
    place: usize,
    rng: Rng,
) -> impl Iterator<Item = Pick> + 'a {
    let source = step.picks[place].item.source();
    let indexed = setup.sources[source].indexed().map(|data| (source, data.count()));
    let count = indexed.map_or((step.picks.len() + step.spares.len()) as u64, |(_, count)| count);
    let order = Permutation::new(count, rng.clone());
    (0..count.min(MOST_TRIES)).map(move |attempt| {
        let id = order.get(attempt);
        let item = match (indexed, step.picks.get(id as usize)) {
            (Some((source, _)), _) => Item::Id { source, id },
            (None, Some(pick)) => pick.item.clone(),
            (None, None) => step.spares[id as usize - step.picks.len()].clone(),
        };
        Pick { item, draws: rng.with(attempt) }
    })
}

/// The first samples of some of a stream's shards, which are opened as they are needed.
fn from_other_shards(setup: &Setup, source: usize, rng: Rng) -> impl Iterator<Item = Pick> {
    const SHARDS: u64 = 8;
    const SAMPLES_OF_EACH: usize = 4;
    let data = match &setup.sources[source] {
        Data::Streamed(data) => Some(data),
        Data::Indexed(_) => None,
    };
    let order_rng = rng.clone();
    let samples = data.into_iter().flat_map(move |data| {
        let order = Permutation::new(data.shards() as u64, order_rng.clone());
        let shards = (0..SHARDS.min(data.shards() as u64)).map(move |n| order.get(n) as usize);
        let options = setup.stream_options(0.0, &Interrupt::never());
        let shards = shards.filter(|&shard| data.can_reopen(shard));
        let streams = shards.flat_map(move |shard| data.open(&[shard], &options)).flatten();
        streams.flat_map(|samples| samples.take(SAMPLES_OF_EACH).map_while(Result::ok))
    });
    samples.zip(MOST_TRIES..).map(move |(sample, attempt)| Pick {
        item: Item::Fetched { source, sample: sample.into() },
        draws: rng.with(attempt),
    })
}

/// A batch with no good sample has no inferred layouts to keep, so it takes its stand-in's.
fn adopt_layouts(setup: &Setup, picks: &[Pick; 1], batch: &mut Batch) -> Result<()> {
    for (number, field) in setup.outputs.fields().enumerate() {
        if field.shape() == Shape::Inferred
            && let Ok(sample) = sample(&picks[0], &fetch(setup, picks)?[0])
            && let Some(layout) = setup.outputs.layout_in(number, sample)
        {
            let buffer = setup.pools[number].take(layout.bytes().saturating_mul(batch.size))?;
            batch.columns[number] = Column::Array { layout, buffer };
        }
    }
    Ok(())
}
