//! Fetches remote samples long before their steps, under a budget of bytes.

mod agenda;

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::feed::{Item, Step};
use super::progress::Position;
use super::steps::Steps;
use super::{Setup, Shuffling};
use crate::error::guard;
use crate::runtime::process::{cannot_spawn, lock};
use crate::source::Sample;
use crate::{Error, Interrupt, Result};
use agenda::{Agenda, Merging, Run};

/// They mostly wait, each for one run.
const THREADS: u64 = 64;
/// What may be held beyond a window, and the window where the order has none.
const LEAD_BYTES: u64 = 128 << 20;
/// What keeping track of a sample or a step costs.
const OVERHEAD_BYTES: u64 = 512;
const RUN_BYTES: u64 = 8 << 20;
/// The first batch needs a run for nearly every sample, so these are shorter.
const SHUFFLED_RUN_BYTES: u64 = 2 << 20;

pub struct ReadAhead {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// Steps that have been announced, each with the place of its first remote sample.
    upcoming: VecDeque<(u64, Result<(Position, Step)>)>,
    announced: u64,
}

struct Shared {
    setup: Arc<Setup>,
    /// For each source that is remote.
    merging: Vec<Option<Merging>>,
    window: u64,
    lead: u64,
    state: Mutex<State>,
    has_work: Condvar,
    has_arrived: Condvar,
    is_stopping: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    agenda: Agenda,
    /// All samples before this place have been announced.
    known: u64,
    /// Those before this place are being waited for.
    needed: u64,
    /// Until then, nothing competes with the first step.
    has_delivered: bool,
    /// Whether a run was turned away since the last step left.
    is_full: bool,
    /// The cost of what has arrived or is on its way.
    held: u64,
    /// By place, with their costs. A bad sample is left for a worker to fetch and report.
    arrived: HashMap<u64, (Option<Arc<dyn Sample>>, u64)>,
    failure: Option<Error>,
}

impl ReadAhead {
    /// `None` if no indexed source is remote. Each of `workers` takes its share of the memory.
    pub fn start(setup: &Arc<Setup>, workers: u64) -> Result<Option<ReadAhead>> {
        let is_shuffled = setup.options.shuffle != Shuffling::None;
        let run_bytes = if is_shuffled { SHUFFLED_RUN_BYTES } else { RUN_BYTES };
        let (mut merging, mut all_bytes, mut most_cost) = (Vec::new(), 0u64, 0);
        for (data, &bytes) in setup.sources.iter().zip(&setup.sample_bytes) {
            merging.push(data.indexed().and_then(|data| {
                let (reach, cost) = (data.remote_reach()?, bytes + OVERHEAD_BYTES);
                all_bytes = all_bytes.saturating_add(cost.saturating_mul(data.count()));
                most_cost = most_cost.max(cost);
                Some(Merging { cost, reach, most: run_bytes / bytes.max(1) })
            }));
        }
        if merging.iter().all(Option::is_none) {
            return Ok(None);
        }
        let window = match setup.options.shuffle {
            Shuffling::Window => setup.window_bytes(),
            _ => LEAD_BYTES,
        };
        let window = window.min(all_bytes / setup.ranks.world_size) / workers;
        // Small data that is cycled through would otherwise be announced thousands of times over.
        let few_batches = most_cost.saturating_mul(8 * setup.options.batch_size as u64);
        let lead = (LEAD_BYTES / workers).min((all_bytes / workers).max(few_batches));
        let shared = Arc::new(Shared {
            setup: setup.clone(),
            merging,
            window,
            lead,
            state: Mutex::default(),
            has_work: Condvar::new(),
            has_arrived: Condvar::new(),
            is_stopping: Arc::default(),
        });
        let mut ahead =
            ReadAhead { shared, threads: Vec::new(), upcoming: VecDeque::new(), announced: 0 };
        for _ in 0..(THREADS / workers).max(THREADS / 4) {
            let (shared, thread) = (ahead.shared.clone(), std::thread::Builder::new());
            let thread = thread.name("shardline-fetch".into()).spawn(move || shared.work());
            ahead.threads.push(thread.map_err(|error| cannot_spawn(&error))?);
        }
        Ok(Some(ahead))
    }

    /// The next of `steps`, once its remote samples are here.
    pub fn next(&mut self, steps: &mut Steps) -> Option<Result<(Position, Step)>> {
        let here = self.upcoming.front().map_or(self.announced, |(place, _)| *place);
        let horizon = here + 2 * self.shared.window + self.shared.lead;
        while self.announced <= horizon
            && let Some(step) = steps.next()
        {
            self.announce(step);
        }
        let (place, step) = self.upcoming.pop_front()?;
        let mut state = lock(&self.shared.state);
        state.known = if self.announced > horizon { self.announced } else { u64::MAX };
        state.needed = self.upcoming.front().map_or(self.announced, |(place, _)| *place);
        drop(state);
        self.shared.has_work.notify_one();
        let interrupt = steps.feeder.interrupt();
        Some(step.and_then(|(at, mut step)| {
            self.collect(place, &mut step, &interrupt).map(|()| (at, step))
        }))
    }

    fn announce(&mut self, step: Result<(Position, Step)>) {
        let (start, mut state) = (self.announced, lock(&self.shared.state));
        for pick in step.iter().flat_map(|(_, step)| &step.picks) {
            if let Item::Id { source, id } = pick.item
                && self.shared.merging[source].is_some()
            {
                state.agenda.add(self.announced, source, id);
            }
            self.announced += self.shared.cost(&pick.item);
        }
        self.announced += OVERHEAD_BYTES;
        self.upcoming.push_back((start, step));
    }

    fn collect(&self, mut place: u64, step: &mut Step, interrupt: &Interrupt) -> Result<()> {
        let (shared, mut state) = (&self.shared, lock(&self.shared.state));
        for pick in &mut step.picks {
            let own = place;
            place += shared.cost(&pick.item);
            let Item::Id { source, .. } = pick.item else { continue };
            while shared.merging[source].is_some() {
                if let Some((sample, cost)) = state.arrived.remove(&own) {
                    state.held -= cost;
                    if let Some(sample) = sample {
                        pick.item = Item::Fetched { source, sample };
                    }
                    break;
                }
                interrupt.check().and(state.failure.take().map_or(Ok(()), Err))?;
                let waited = shared.has_arrived.wait_timeout(state, Interrupt::PERIOD);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
        (state.has_delivered, state.is_full) = (true, false);
        drop(state);
        shared.has_work.notify_one();
        Ok(())
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        let state = lock(&self.shared.state);
        self.shared.is_stopping.store(true, Relaxed);
        drop(state);
        self.shared.has_work.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn cost(&self, item: &Item) -> u64 {
        match item {
            Item::Id { source, .. } => {
                self.merging[*source].map_or(OVERHEAD_BYTES / 8, |own| own.cost)
            }
            // A streamed sample in a mix is held from the moment that it is announced.
            Item::Fetched { sample, .. } => 4 * sample.stored_bytes(),
        }
    }

    fn is_due(&self, state: &State) -> bool {
        // What is due soon is always fetched, and that alone can fill up to a window. Otherwise less
        // is enough, since samples are dropped while the rest of their window is still to come.
        let may_start = |place: u64| {
            let has_room = state.held < self.window / 4 * 3 + self.lead;
            let is_soon = place < state.needed + self.lead / 4;
            let is_open =
                state.has_delivered && !state.is_full && place + self.window < state.known;
            place < state.needed || is_open && (is_soon || has_room)
        };
        state.failure.is_none() && state.agenda.next_place().is_some_and(may_start)
    }

    fn work(&self) {
        let interrupt = Interrupt::from_flag(self.is_stopping.clone());
        let merging = |source: usize| self.merging[source].expect("it is remote");
        loop {
            let is_idle =
                |state: &mut State| !self.is_stopping.load(Relaxed) && !self.is_due(state);
            let waited = self.has_work.wait_while(lock(&self.state), is_idle);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            let run =
                interrupt.check().ok().and_then(|()| state.agenda.take_run(self.window, merging));
            let Some(mut run) = run else { return };
            let mut expected = merging(run.source).cost * run.samples.len() as u64;
            state.held += expected;
            if self.is_due(&state) {
                self.has_work.notify_one();
            }
            drop(state);
            let fetched = guard(|| self.fetch(&mut run, &mut expected, &interrupt));
            let mut state = lock(&self.state);
            state.held -= expected;
            match fetched {
                Ok(samples) => {
                    for (place, sample) in samples {
                        let cost = sample.as_ref().map_or(0, |sample| sample.stored_bytes())
                            + OVERHEAD_BYTES;
                        state.held += cost;
                        state.arrived.insert(place, (sample, cost));
                    }
                }
                Err(error) => _ = state.failure.get_or_insert(error),
            }
            if state.failure.is_some() || run.samples.iter().any(|&(_, place)| place < state.needed)
            {
                self.has_arrived.notify_one();
            }
        }
    }

    /// `charged` is what the run counts for in the budget. It was a guess from the mean size, so a
    /// run that turns out not to fit gives back all that is not needed yet.
    fn fetch(
        &self,
        run: &mut Run,
        charged: &mut u64,
        interrupt: &Interrupt,
    ) -> Result<Vec<Placed>> {
        let data = self.setup.sources[run.source].indexed().expect("it is indexed");
        let cost =
            data.bytes_of(&run.ids(), interrupt)? + OVERHEAD_BYTES * run.samples.len() as u64;
        let mut state = lock(&self.state);
        let others = state.held - *charged;
        *charged = cost;
        if others + cost > self.window + self.lead {
            let needed = state.needed;
            for (id, place) in run.samples.extract_if(.., |&mut (_, place)| place >= needed) {
                state.agenda.add(place, run.source, id);
            }
            (*charged, state.is_full) = (0, true);
        }
        state.held = others + *charged;
        drop(state);
        let repeats = || run.samples.chunk_by(|a, b| a.0 == b.0);
        let fetched = data.fetch(&run.ids(), &self.setup.outputs.names, interrupt)?;
        let placed = repeats().zip(fetched).flat_map(|(same, sample)| {
            let sample: Option<Arc<dyn Sample>> = sample.ok().map(Arc::from);
            same.iter().map(move |&(_, place)| (place, sample.clone()))
        });
        Ok(placed.collect())
    }
}

type Placed = (u64, Option<Arc<dyn Sample>>);
