//! Fetches picks and decodes them into sinks: the work that threads share.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::cache::Kept;
use super::feed::{Item, Pick};
use super::outputs::Sink;
use super::{Setup, Shuffling};
use crate::Interrupt;
use crate::error::DataError;
use crate::field::Pictures;
use crate::image::Scratch;
use crate::source::{Data, Fetched, Sample};
use crate::{Error, Result};

/// Decodes `picks` into the places from `first` on. Gives the places that failed, in order.
pub fn fill(
    setup: &Setup,
    picks: &[Pick],
    scratch: &mut Scratch,
    sinks: &mut [Sink],
    first: usize,
) -> Result<Vec<(usize, DataError)>> {
    let started = Instant::now();
    let fetched = fetch(setup, picks)?;
    let read = Instant::now();
    let mut failures = Vec::new();
    for (at, (pick, fetched)) in (first..).zip(picks.iter().zip(&fetched)) {
        let decode = |sample: &dyn Sample| {
            let mut decode = |pictures: &mut Pictures| {
                setup.outputs.decode(sample, &pick.draws, pictures, scratch, sinks, at)
            };
            match setup.cache.as_ref().and_then(|_| Kept::of(sample)) {
                Some(kept) => kept.with_stills(&setup.outputs, decode),
                None => decode(&mut Pictures::default()),
            }
        };
        match sample(pick, fetched).map_err(Error::from).and_then(decode) {
            Err(Error::Data(error)) => failures.push((at, *error)),
            done => done?,
        }
    }
    let tally = std::mem::take(&mut scratch.tally);
    setup.work.own_jpegs.fetch_add(tally.own_jpegs, Relaxed);
    setup.work.turbo_jpegs.fetch_add(tally.turbo_jpegs, Relaxed);
    setup.work.read.add(read - started);
    setup
        .work
        .decode
        .add(read.elapsed().saturating_sub(tally.resize + tally.augment + tally.python));
    setup.work.augment.add(tally.augment);
    setup.work.python.add(tally.python);
    setup.work.resize.add(tally.resize);
    Ok(failures)
}

/// For each pick, its sample if that had to be fetched.
pub fn fetch(setup: &Setup, picks: &[Pick]) -> Result<Vec<Option<Fetched>>> {
    let mut all: Vec<_> = picks.iter().map(|_| None).collect();
    for (source, (places, ids)) in ids_by_source(picks) {
        let Data::Indexed(data) = &setup.sources[source] else { continue };
        // Only stand-ins and bad samples are fetched from afar here, until the retries run out.
        let fetched = data.fetch(&ids, &setup.outputs.names, &Interrupt::never())?;
        for (at, fetched) in places.into_iter().zip(fetched) {
            all[at] = Some(fetched);
        }
    }
    Ok(all)
}

/// Lets storage fetch `picks` while the steps before them are decoded.
pub fn announce(setup: &Setup, picks: &[Pick], interrupt: &Interrupt) {
    /// For smaller samples the system call would cost a warm cache more than it saves a cold one.
    const LEAST_BYTES: u64 = 8 << 10;
    // The kernel reads ahead of sequential reads by itself.
    let is_shuffled = setup.options.shuffle != Shuffling::None;
    let is_large = |pick: &Pick| setup.sample_bytes[pick.item.source()] >= LEAST_BYTES;
    if !(is_shuffled && picks.iter().any(is_large)) {
        return;
    }
    for (source, (_, ids)) in ids_by_source(picks) {
        if let Data::Indexed(data) = &setup.sources[source]
            && setup.sample_bytes[source] >= LEAST_BYTES
            && data.remote_reach().is_none()
        {
            data.expect(&ids, interrupt);
        }
    }
}

/// The places and ids of the picks that are yet to be fetched.
fn ids_by_source(picks: &[Pick]) -> BTreeMap<usize, (Vec<usize>, Vec<u64>)> {
    let (mut all, mut at) = (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), 0);
    for run in picks.chunk_by(|a, b| a.item.source() == b.item.source()) {
        let own = (at..).zip(run).filter_map(|(at, pick)| match pick.item {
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
    pick: &'a Pick,
    fetched: &'a Option<Fetched>,
) -> Result<&'a dyn Sample, DataError> {
    match (&pick.item, fetched) {
        (Item::Fetched { sample, .. }, _) => Ok(&**sample),
        (_, Some(Ok(sample))) => Ok(&**sample),
        (_, Some(Err(error))) => Err((**error).clone()),
        (_, None) => unreachable!("every id is fetched"),
    }
}
