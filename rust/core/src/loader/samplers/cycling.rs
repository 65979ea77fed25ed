//! Epochs of a fixed length, which carry on through one source or a mix of several.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::OnSample;
use super::stream::Stream;
use super::{
    Item, SampleRef, Sampler, Step, ensure_room_for, known_corruption, pass_rng, spare_count,
};
use crate::loader::Config;
use crate::loader::activity::Activity;
use crate::loader::progress::{Origin, Position};
use crate::sampler::{Cursor, Pass, Rounds};
use crate::source::Data;
use crate::{Error, Result};

pub struct CyclingSampler {
    config: Arc<Config>,
    start: Position,
    rounds: Rounds,
    supplies: Vec<(Cursor, Supply)>,
}

enum Supply {
    /// The count, and the pass that was last used.
    Indexed(u64, Option<(u64, Pass)>),
    Streamed(Box<Endless>),
}

impl CyclingSampler {
    pub fn new(config: Arc<Config>, origin: &Origin, activity: &Arc<Activity>) -> Self {
        let supplies = config.sources.iter().enumerate().map(|(source, data)| {
            let supply = match data {
                Data::Indexed(data) => Supply::Indexed(data.count(), None),
                Data::Streamed(_) => {
                    let stream =
                        Stream::new(config.clone(), source, origin.order, activity.clone());
                    let (pass, next, ahead, failure) = Default::default();
                    Supply::Streamed(Box::new(Endless { stream, pass, next, ahead, failure }))
                }
            };
            (origin.cursor(source), supply)
        });
        CyclingSampler {
            supplies: supplies.collect(),
            start: origin.at,
            rounds: config.rounds(origin.order),
            config,
        }
    }
}

impl Sampler for CyclingSampler {
    fn step(&mut self, at: Position, on_sample: OnSample) -> Result<Step> {
        let config = &*self.config;
        let (division, rank) = (config.division(), config.ranks.rank);
        let (first, lanes) = (division.taken(self.start, at)?, division.world_size);
        let ends_epoch = Some(at.step + 1) == division.steps_per_epoch;
        let mut step = Step { ends_epoch, known: known_corruption(config, at)?, ..Step::default() };
        let mut streams = BTreeSet::new();
        ensure_room_for(division.batch_size)?;
        for n in first..first + division.batch_size {
            let (source, index) = self.rounds.locate(&config.mixer, n);
            let (cursor, supply) = &mut self.supplies[source];
            step.refs.push(match supply {
                Supply::Streamed(endless) => {
                    streams.insert(source);
                    let own = endless.get(cursor.read + index, spare_count(config))?;
                    on_sample(&own).map(|()| own)?
                }
                Supply::Indexed(count, current) => {
                    let (number, place) = cursor.locate(*count, index * lanes + rank);
                    current.take_if(|(known, _)| *known != number);
                    let (_, pass) = current.get_or_insert_with(|| {
                        (number, config.pass(source, *count, cursor, number))
                    });
                    let id = pass.id(place % lanes, place / lanes);
                    SampleRef {
                        item: Item::Id { source, id },
                        rng: pass_rng(config, source, number).with(id),
                    }
                }
            });
        }
        step.real = step.refs.len();
        // After a resume, a stream that has given nothing yet has no spares either.
        for source in streams {
            if let (_, Supply::Streamed(endless)) = &mut self.supplies[source] {
                step.losses.append(&mut endless.stream.losses);
                step.spares.extend(endless.ahead.iter().map(|sample_ref| sample_ref.item.clone()));
            }
        }
        Ok(step)
    }
}

/// A stream's passes, end to end.
struct Endless {
    stream: Stream,
    /// The pass that is being read.
    pass: Option<u64>,
    /// The number of the sample at the front of `ahead`.
    next: u64,
    ahead: VecDeque<SampleRef>,
    /// Met while reading spares, and raised only if the samples get that far.
    failure: Option<Error>,
}

impl Endless {
    /// Sample `number`, with `spares` more read ahead.
    fn get(&mut self, number: u64, spares: usize) -> Result<SampleRef> {
        if number < self.next || number > self.next && self.failure.is_some() {
            (self.pass, self.next, self.ahead, self.failure) = Default::default();
        }
        if number > self.next {
            self.seek(number, spares)?;
        }
        if self.failure.is_none() {
            self.failure = self.read_ahead(1 + spares, None).err();
        }
        if let Some(error) = self.failure.take_if(|_| self.ahead.is_empty()) {
            return Err(error);
        }
        self.next += 1;
        Ok(self.ahead.pop_front().expect("it was read"))
    }

    /// Reads past samples, and past their corruption, which was reported when they were first met.
    fn seek(&mut self, number: u64, spares: usize) -> Result<()> {
        while self.next < number {
            self.read_ahead(1, Some(number))?;
            if self.next < number {
                self.ahead.pop_front();
                self.next += 1;
            }
        }
        self.failure = self.read_ahead(spares, None).err();
        self.stream.losses.clear();
        Ok(())
    }

    /// On the way to `goal`, whole passes of a known length are not read at all.
    fn read_ahead(&mut self, count: usize, goal: Option<u64>) -> Result<()> {
        while self.ahead.len() < count {
            if let Some(sample_ref) = self.pass.map(|_| self.stream.next()).transpose()?.flatten() {
                self.ahead.push_back(sample_ref);
                continue;
            }
            if self.pass.is_some_and(|pass| self.stream.length_of(pass) == Some(0)) {
                let first =
                    self.stream.losses.first().map(|loss| format!(": {loss}")).unwrap_or_default();
                let which = self.stream.describe_source();
                return Err(Error::invalid(format!(
                    "steps_per_epoch cannot be filled from {which}{first}"
                )));
            }
            let mut pass = self.pass.map_or(0, |pass| pass + 1);
            while let Some(goal) = goal
                && let Some(length) =
                    self.stream.length_within(pass, goal.saturating_sub(self.next))?
            {
                (pass, self.next) = (pass + 1, self.next + length);
            }
            self.stream.start(pass);
            self.pass = Some(pass);
        }
        Ok(())
    }
}
