//! The read stage: gets the bytes of indexed samples long before their steps.
//!
//! That is done for remote samples, and for local ones while reads have to wait. From the page cache
//! it is faster for a worker to read its own, since they then stay in the CPU's cache.

mod concurrency;
mod gauge;
mod plan;
mod queue;
mod readers;

use std::collections::VecDeque;
use std::sync::Arc;

pub use gauge::WaitGauge;

use super::Config;
use super::progress::Position;
use super::samplers::OnSample;
use super::samplers::{Item, SampleRef, Step};
use super::steps::Steps;
use crate::runtime::scheduler::in_parallel;
use crate::source::{Fetched, Storage};
use crate::{Interrupt, Result};
use plan::{OVERHEAD_BYTES, ReadPlan};
use readers::Readers;

const PROBES_AT_ONCE: usize = 4;

/// Fetches samples of an indexed source on this thread.
pub fn fetch(
    config: &Config,
    source: usize,
    ids: &[u64],
    interrupt: &Interrupt,
) -> Result<Vec<Fetched>> {
    let data = config.sources[source].indexed().expect("it has ids");
    let fetch = || match &config.cache {
        Some(cache) => cache.fetch(source, &**data, ids, interrupt),
        None => data.fetch(ids, &config.outputs.names, interrupt),
    };
    match config.storage[source] {
        Storage::Local { .. } => config.gauge.time(ids.len() * config.threads, fetch),
        _ => fetch(),
    }
}

pub struct ReadStage {
    pub steps: Steps,
    config: Arc<Config>,
    plan: Arc<ReadPlan>,
    readers: Readers,
    upcoming: VecDeque<Upcoming>,
    /// The place after them. A sample's place is the bytes that come before it in the loop.
    end: u64,
}

struct Upcoming {
    start: u64,
    step: Result<(Position, Step)>,
    /// The samples that the readers fetch: the number of each in the step, and its place.
    queued: Vec<(usize, u64)>,
}

impl ReadStage {
    pub fn new(config: &Arc<Config>, steps: Steps) -> ReadStage {
        let plan = Arc::new(ReadPlan::new(config, steps.workers()));
        let (readers, upcoming) = (Readers::new(config, &plan), VecDeque::new());
        ReadStage { steps, config: config.clone(), plan, readers, upcoming, end: 0 }
    }

    /// Samples the steps that lie within the budget, and starts on the reads of the first.
    pub fn start_reading(&mut self, on_sample: OnSample) {
        let here = self.upcoming.front().map_or(self.end, |next| next.start);
        let known = loop {
            let is_ahead = self.config.has_remote_source() || self.config.gauge.is_slow();
            if !self.upcoming.is_empty() {
                match is_ahead && self.steps.is_ready() {
                    false => break u64::MAX,
                    _ if self.end > here + 2 * self.plan.window + self.plan.lead => break self.end,
                    _ => {}
                }
            }
            let Some(step) = self.steps.next(on_sample) else { break u64::MAX };
            self.enqueue(step);
        };
        let end = self.upcoming.get(1).map_or(self.end, |second| second.start);
        self.readers.request(end.min(here + self.plan.lead / 2 + 1), known);
    }

    /// The next step, once its queued samples are here.
    pub fn next(&mut self, on_sample: OnSample) -> Option<Result<(Position, Step)>> {
        self.start_reading(on_sample);
        let Upcoming { start, step, queued } = self.upcoming.pop_front()?;
        let (config, interrupt) = (&self.config, self.steps.activity.interrupt());
        let end = self.upcoming.front().map_or(self.end, |next| next.start);
        Some(step.and_then(|(at, mut step)| {
            // A batch may be larger than the budget, so it is asked for in parts.
            let mut asked_at = start;
            for (number, place) in queued {
                if place > asked_at + self.plan.lead / 4 {
                    self.readers.extend(end.min(place + self.plan.lead / 2 + 1));
                    asked_at = place;
                }
                let own = &mut step.refs[number];
                if let Some(sample) = self.readers.take(place, &interrupt)? {
                    *own = SampleRef::fetched(config, own.item.source(), sample, own.rng.clone());
                    on_sample(own)?;
                }
            }
            self.readers.end_step();
            Ok((at, step))
        }))
    }

    pub fn has_failed(&self) -> bool {
        self.readers.has_failed() || self.upcoming.iter().any(|next| next.step.is_err())
    }

    fn enqueue(&mut self, mut step: Result<(Position, Step)>) {
        let refs = step.as_mut().map(|(_, step)| &mut step.refs[..]).unwrap_or_default();
        self.probe(refs);
        let (start, is_slow, mut queued) = (self.end, self.config.gauge.is_slow(), Vec::new());
        if is_slow || self.config.has_remote_source() {
            let samples = refs.iter().enumerate().filter_map(|(number, own)| {
                let place = self.end;
                match own.item {
                    Item::Id { source, id } => {
                        let is_remote =
                            matches!(self.config.storage[source], Storage::Remote { .. });
                        let merging =
                            self.plan.merging[source].as_ref().filter(|_| is_slow || is_remote);
                        self.end += merging.map_or(OVERHEAD_BYTES / 8, |merging| merging.cost);
                        merging.map(|_| (number, place, source, id))
                    }
                    // A streamed sample in a mix is held from now on.
                    Item::Fetched { ref sample, .. } => {
                        self.end += 4 * sample.stored_bytes();
                        None
                    }
                }
            });
            self.readers.add(samples.map(|(number, place, source, id)| {
                queued.push((number, place));
                (place, source, id)
            }));
        }
        self.end += OVERHEAD_BYTES;
        self.upcoming.push_back(Upcoming { start, step, queued });
    }

    /// Fetches a loader's first local samples, so that slow storage is known before a worker waits.
    fn probe(&self, refs: &mut [SampleRef]) {
        let (config, interrupt) = (&self.config, self.steps.activity.interrupt());
        let mut local = refs.iter_mut().filter_map(|own| match own.item {
            Item::Id { source, id } if matches!(config.storage[source], Storage::Local { .. }) => {
                Some((source, id, own))
            }
            _ => None,
        });
        // One fast read settles it. Slow ones take several, which then wait together.
        let mut count = 1;
        while !config.gauge.has_answer() {
            let part: Vec<_> = local.by_ref().take(count).collect();
            let fetch = |n: usize, interrupt: &_| fetch(config, part[n].0, &[part[n].1], interrupt);
            // Any failure comes again when a worker fetches the sample.
            let fetched = in_parallel(part.len(), count, &interrupt, fetch).unwrap_or_default();
            if fetched.is_empty() {
                break;
            }
            for ((source, _, own), sample) in part.into_iter().zip(fetched.into_iter().flatten()) {
                if let Ok(sample) = sample {
                    *own = SampleRef::fetched(config, source, sample.into(), own.rng.clone());
                }
            }
            count = PROBES_AT_ONCE;
        }
    }
}
