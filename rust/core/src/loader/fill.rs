//! Fetches picks and decodes them into sinks: the work that threads share.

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
    for (number, data) in setup.sources.iter().enumerate() {
        let Data::Indexed(data) = data else { continue };
        let (places, ids) = ids_of(picks, number);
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
    for (number, data) in setup.sources.iter().enumerate() {
        // The kernel reads ahead of sequential reads by itself.
        if let Data::Indexed(data) = data
            && setup.options.shuffle != Shuffling::None
            && setup.sample_bytes[number] >= LEAST_BYTES
            && data.remote_reach().is_none()
        {
            data.expect(&ids_of(picks, number).1, interrupt);
        }
    }
}

/// The places and ids of the picks from indexed source `number`.
fn ids_of(picks: &[Pick], number: usize) -> (Vec<usize>, Vec<u64>) {
    let own = picks.iter().enumerate().filter_map(|(at, pick)| match pick.item {
        Item::Id { source, id } if source == number => Some((at, id)),
        _ => None,
    });
    own.unzip()
}

pub fn sample<'a>(
    pick: &'a Pick,
    fetched: &'a Option<Fetched>,
) -> Result<&'a dyn Sample, DataError> {
    match (&pick.item, fetched) {
        (Item::Held(sample) | Item::Fetched { sample, .. }, _) => Ok(&**sample),
        (_, Some(Ok(sample))) => Ok(&**sample),
        (_, Some(Err(error))) => Err((**error).clone()),
        (_, None) => unreachable!("every id is fetched"),
    }
}
