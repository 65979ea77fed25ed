//! The decode stage: the values of some samples, each into its slot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::output::Argument;
use super::samplers::{Item, SampleRef};
use super::sink::Sink;
use super::{Config, read};
use crate::error::DataError;
use crate::field;
use crate::image::Scratch;
use crate::source::{Data, Fetched, Lost, Sample};
use crate::{Error, Interrupt, Result};

/// Decodes `refs` into the places from `first` on. Gives the places that failed, in order.
pub fn fill(
    config: &Config,
    refs: &[SampleRef],
    fetched: &[Option<Fetched>],
    scratch: &mut Scratch,
    sinks: &mut [Sink],
    first: usize,
    interrupt: &Interrupt,
) -> Result<Vec<(usize, DataError)>> {
    let (started, mut failures) = (Instant::now(), Vec::new());
    for (at, (own, fetched)) in (first..).zip(refs.iter().zip(fetched)) {
        let decoded = match (own.large(), sample(own, fetched)) {
            (Some(large), _) => large.copy_to(config, scratch, sinks, at),
            (_, Ok(sample)) => config.decode_sample(sample, &own.rng, scratch, sinks, at),
            (_, Err(error)) => Err(error.into()),
        };
        match decoded {
            Err(Error::Data(error)) => failures.push((at, *error)),
            done => done?,
        }
    }
    count_work(config, scratch, started.elapsed());
    // All of a task's calls of one function are made together, since getting the GIL can be slow.
    for (number, bound, apply) in config.outputs.applied() {
        let has_failed = |at: &usize| failures.binary_search_by_key(at, |(at, _)| *at).is_ok();
        let good = (first..).zip(refs.iter().zip(fetched)).filter(|(at, _)| !has_failed(at));
        let good =
            good.filter_map(|(at, (own, fetched))| Some((at, own, sample(own, fetched).ok()?)));
        let (good, started): (Vec<_>, _) = (good.collect(), Instant::now());
        let arguments = good.iter().map(|&(at, own, sample)| Argument {
            value: sinks[number].items[at].take().unwrap_or(field::Item::Default),
            key: sample.key(),
            seed: bound.apply_seed(&own.rng),
        });
        for ((at, _, sample), result) in good.iter().zip(apply(arguments.collect(), interrupt)?) {
            match result {
                Ok(item) => sinks[number].items[*at] = Some(item),
                Err(cause) => {
                    let cause = format!("apply= of {:?}: {cause}", bound.output.name);
                    failures.push((*at, sample.place().blame(cause)));
                }
            }
        }
        failures.sort_by_key(|(at, _)| *at);
        config.work.python.add(started.elapsed());
    }
    Ok(failures)
}

/// The short way for rows of single numbers. With `false`, `refs` must be fetched and decoded.
pub fn copy_numbers(config: &Config, refs: &[SampleRef], sinks: &mut [Sink]) -> Result<bool> {
    let [Data::Indexed(data)] = &config.sources[..] else { return Ok(false) };
    if config.cache.is_some() || config.options.exports || config.stored_blocks(0).is_none() {
        return Ok(false);
    }
    config.outputs.copy_numbers(sinks, |columns| {
        let ids =
            refs.iter().map(|own| if let Item::Id { id, .. } = own.item { Some(id) } else { None });
        let Some(ids) = ids.collect::<Option<Vec<_>>>() else { return Ok(false) };
        let started = Instant::now();
        let copied = data.copy_numbers(&ids, &config.outputs.names, columns, &Interrupt::never());
        config.work.read.add(started.elapsed());
        copied
    })
}

/// Moves a thread's counters to the loader's statistics.
pub fn count_work(Config { work, .. }: &Config, scratch: &mut Scratch, elapsed: Duration) {
    let counters = std::mem::take(&mut scratch.counters);
    work.own_jpegs.fetch_add(counters.own_jpegs, Relaxed);
    work.turbo_jpegs.fetch_add(counters.turbo_jpegs, Relaxed);
    work.unoptimized_jpegs.fetch_add(counters.unoptimized_jpegs, Relaxed);
    work.lenient_images.fetch_add(counters.lenient_images, Relaxed);
    work.decode.add(elapsed.saturating_sub(counters.resize + counters.augment + counters.python));
    work.augment.add(counters.augment);
    work.python.add(counters.python);
    work.resize.add(counters.resize);
}

/// For each of `refs`, its sample if the read stage has not fetched that.
pub fn fetch(config: &Config, refs: &[SampleRef]) -> Result<Vec<Option<Fetched>>> {
    let (started, mut all): (_, Vec<_>) = (Instant::now(), refs.iter().map(|_| None).collect());
    for (source, (places, ids)) in ids_by_source(refs) {
        // Only replacements and bad samples are fetched from afar here, until the retries run out.
        let fetched = read::fetch(config, source, &ids, &Interrupt::never())?;
        for (at, fetched) in places.into_iter().zip(fetched) {
            all[at] = Some(fetched);
        }
    }
    config.work.read.add(started.elapsed());
    Ok(all)
}

/// The places and ids of the refs that are yet to be fetched.
fn ids_by_source(refs: &[SampleRef]) -> BTreeMap<usize, (Vec<usize>, Vec<u64>)> {
    let (mut all, mut at) = (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), 0);
    for run in refs.chunk_by(|a, b| a.item.source() == b.item.source()) {
        let own = (at..).zip(run).filter_map(|(at, sample_ref)| match sample_ref.item {
            Item::Id { id, .. } => Some((at, id)),
            Item::Fetched { .. } => None,
        });
        all.entry(run[0].item.source()).or_default().extend(own);
        at += run.len();
    }
    all.retain(|_, (_, ids)| !ids.is_empty());
    all
}

pub fn sample<'a>(
    sample_ref: &'a SampleRef,
    fetched: &'a Option<Fetched>,
) -> Result<&'a dyn Sample, DataError> {
    match (&sample_ref.item, fetched) {
        (Item::Fetched { sample, .. }, _) => Ok(&**sample),
        (_, Some(Ok(sample))) => Ok(&**sample),
        (_, Some(Err(error))) => Err((**error).clone()),
        (_, None) => unreachable!("every id is fetched"),
    }
}

/// Each of `refs` with its failure, if it has one among the `failures`.
pub fn for_writer(
    refs: &[SampleRef],
    fetched: Vec<Option<Fetched>>,
    failures: Vec<(usize, DataError)>,
) -> Vec<(Arc<dyn Sample>, Option<DataError>)> {
    let mut failures = failures.into_iter().peekable();
    let all = refs.iter().zip(fetched).enumerate().map(|(at, (own, fetched))| {
        let sample = match (&own.item, fetched) {
            (Item::Fetched { sample, .. }, _) => sample.clone(),
            (_, fetched) => fetched
                .expect("every id is fetched")
                .map_or_else(|loss| Arc::new(Lost(*loss)) as _, Arc::from),
        };
        (sample, failures.next_if(|(place, _)| *place == at).map(|(_, failure)| failure))
    });
    all.collect()
}
