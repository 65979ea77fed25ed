//! The threads that fetch queued samples, under a budget of bytes. They mostly wait.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::concurrency::Concurrency;
use super::plan::{OVERHEAD_BYTES, ReadPlan};
use super::queue::{ReadQueue, Run};
use crate::error::guard;
use crate::loader::{Config, Shuffling};
use crate::runtime::buffer_pool::BufferPool;
use crate::runtime::memory::Trimmer;
use crate::runtime::pool::{Pool, Queue};
use crate::runtime::process::{lock, max_reads};
use crate::source::{Lost, Sample};
use crate::{Error, Interrupt, Result};

/// The least freed memory that is worth giving back.
const MIN_RELEASE_BYTES: u64 = 16 << 20;

/// `None` for a bad sample, which is left for a worker to fetch again and report.
pub type Arrival = Option<Arc<dyn Sample>>;

pub struct Readers {
    shared: Arc<Shared>,
    _threads: Pool<'static>,
}

struct Shared {
    config: Arc<Config>,
    plan: Arc<ReadPlan>,
    state: Mutex<State>,
    has_arrived: Condvar,
    tasks: Arc<Queue<'static>>,
    /// For samples that are copied out of their blocks.
    copies: BufferPool,
    trimmer: Trimmer,
}

struct State {
    queue: ReadQueue,
    /// All samples before this place have been queued.
    known: u64,
    /// Those before this place are fetched whatever the budget.
    needed: u64,
    /// The place that is being waited for.
    awaited: Option<u64>,
    /// Until then, nothing competes with the first step.
    has_delivered: bool,
    /// Whether a run was turned away since `needed` last moved.
    is_full: bool,
    /// The cost of what has arrived or is on its way.
    held: u64,
    /// About the part of that which is on its way.
    in_flight: u64,
    /// By place, with their costs.
    arrived: HashMap<u64, (Arrival, u64)>,
    /// The earliest, with its place. What comes before it is still fetched.
    failure: Option<(u64, Error)>,
    concurrency: Concurrency,
    /// How many tasks are fetching.
    busy: usize,
    /// Whether one more is about to begin.
    is_starting: bool,
}

impl State {
    fn is_before_failure(&self, place: u64) -> bool {
        self.failure.as_ref().is_none_or(|(at, _)| place < *at)
    }
}

impl Readers {
    pub fn new(config: &Arc<Config>, plan: &Arc<ReadPlan>) -> Readers {
        let state = State {
            queue: ReadQueue::default(),
            known: 0,
            needed: 0,
            awaited: None,
            has_delivered: false,
            is_full: false,
            held: 0,
            in_flight: 0,
            arrived: HashMap::new(),
            failure: None,
            concurrency: Concurrency::new(plan.first_concurrency, max_reads()),
            busy: 0,
            is_starting: false,
        };
        let threads = Pool::new("shardline-fetch", max_reads());
        let (config, plan, tasks) = (config.clone(), plan.clone(), threads.queue.clone());
        let copies = BufferPool::keeping((plan.window / 16) as usize);
        let (state, has_arrived) = (Mutex::new(state), Condvar::new());
        Readers {
            shared: Arc::new(Shared {
                config,
                plan,
                state,
                has_arrived,
                tasks,
                copies,
                trimmer: Trimmer::default(),
            }),
            _threads: threads,
        }
    }

    /// Each is a place, a source and an id.
    pub fn add(&self, samples: impl Iterator<Item = (u64, usize, u64)>) {
        let mut state = lock(&self.shared.state);
        samples.for_each(|(place, source, id)| state.queue.add(place, source, id));
    }

    /// Starts on the samples before `needed`.
    pub fn request(&self, needed: u64, known: u64) {
        let mut state = lock(&self.shared.state);
        (state.needed, state.known, state.is_full) = (needed, known, false);
        self.shared.wake(&mut state);
    }

    pub fn extend(&self, needed: u64) {
        let known = lock(&self.shared.state).known;
        self.request(needed, known);
    }

    /// Waits for the sample at `place`, which has been requested.
    pub fn take(&self, place: u64, interrupt: &Interrupt) -> Result<Arrival> {
        let mut state = lock(&self.shared.state);
        loop {
            if let Some((sample, cost)) = state.arrived.remove(&place) {
                (state.held, state.awaited) = (state.held - cost, None);
                return Ok(sample);
            }
            interrupt.check()?;
            if let Some((_, error)) = state.failure.take_if(|(at, _)| *at <= place) {
                return Err(error);
            }
            state.awaited = Some(place);
            let waited = self.shared.has_arrived.wait_timeout(state, Interrupt::PERIOD);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub fn end_step(&self) {
        let mut state = lock(&self.shared.state);
        (state.has_delivered, state.is_full) = (true, false);
        self.shared.wake(&mut state);
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.shared.state).failure.is_some()
    }
}

impl Shared {
    fn is_due(&self, state: &State) -> bool {
        let ReadPlan { window, lead, .. } = *self.plan;
        // What is due soon is always fetched, and that alone can fill up to a window. Otherwise less
        // is enough, since samples are dropped while the rest of their window is still to come.
        let may_start = |place: u64| {
            let has_room = state.held < window / 4 * 3 + lead;
            let is_soon = place < state.needed + lead / 4;
            let is_open = state.has_delivered && !state.is_full && place + window < state.known;
            place < state.needed || is_open && (is_soon || has_room)
        };
        state.busy < state.concurrency.limit()
            && state.in_flight <= self.plan.max_in_flight
            && state
                .queue
                .next_place()
                .is_some_and(|place| state.is_before_failure(place) && may_start(place))
    }

    /// Starts one more task if a run is due. That one starts the next.
    fn wake(self: &Arc<Self>, state: &mut State) {
        if state.is_starting || !self.is_due(state) {
            return;
        }
        state.is_starting = true;
        let shared = self.clone();
        if let Err(error) = self.tasks.submit([move |_: &mut (), own: &_| shared.work(own)])
            && state.busy == 0
        {
            state.failure = Some((0, error))
        }
    }

    /// Fetches runs for as long as any is due.
    fn work(self: &Arc<Self>, interrupt: &Interrupt) {
        let merging = |source: usize| self.plan.merging[source].clone().expect("it was queued");
        let mut state = lock(&self.state);
        state.is_starting = false;
        while interrupt.check().is_ok()
            && self.is_due(&state)
            && let Some(mut run) = state.queue.take_run(self.plan.window, merging)
        {
            let mut charged = merging(run.source).cost * run.samples.len() as u64;
            (state.held, state.busy) = (state.held + charged, state.busy + 1);
            let expected = charged;
            state.in_flight += expected;
            self.wake(&mut state);
            drop(state);
            let started = Instant::now();
            let fetched = guard(|| self.fetch(&mut run, &mut charged, interrupt));
            state = lock(&self.state);
            let is_binding = state.awaited.is_some() && state.busy >= state.concurrency.limit();
            (state.held, state.busy) = (state.held - charged, state.busy - 1);
            state.in_flight -= expected;
            let held = state.held;
            match fetched {
                Ok(samples) => samples.into_iter().for_each(|(place, sample)| {
                    let bytes = sample.as_ref().map_or(0, |sample| sample.stored_bytes());
                    state.held += bytes + OVERHEAD_BYTES;
                    state.arrived.insert(place, (sample, bytes + OVERHEAD_BYTES));
                }),
                Err(error) => {
                    let first = run.samples.iter().map(|&(_, place)| place).min().unwrap_or(0);
                    if state.is_before_failure(first) {
                        state.failure = Some((first, error));
                    }
                }
            }
            let bytes = state.held - held;
            state.concurrency.record(started, Instant::now(), bytes, is_binding);
            self.config.work.read_ahead_bytes.fetch_max(state.held, Relaxed);
            if state.failure.is_some()
                || state.awaited.is_some_and(|place| state.arrived.contains_key(&place))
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
    ) -> Result<Vec<(u64, Arrival)>> {
        let data = self.config.sources[run.source].indexed().expect("it is indexed");
        let uncached = match &self.config.cache {
            Some(cache) => cache.look_up(run.source, &run.ids()).1,
            None => run.ids(),
        };
        let cost = data.bytes_of(&uncached, interrupt)? + OVERHEAD_BYTES * run.samples.len() as u64;
        let mut state = lock(&self.state);
        let others = state.held - *charged;
        *charged = cost;
        // Part of a block costs as much to fetch as all of it.
        let is_whole = self.plan.merging[run.source].iter().any(|own| own.blocks.is_some())
            && run.samples.iter().any(|&(_, place)| place < state.needed);
        if others + cost > self.plan.window + self.plan.lead && !is_whole {
            let (needed, count) = (state.needed, run.samples.len() as u64);
            for (id, place) in run.samples.extract_if(.., |&mut (_, place)| place >= needed) {
                state.queue.add(place, run.source, id);
            }
            (*charged, state.is_full) = (cost / count * run.samples.len() as u64, true);
        }
        state.held = others + *charged;
        drop(state);
        if run.samples.is_empty() {
            return Ok(Vec::new());
        }
        let fetched = super::fetch(&self.config, run.source, &run.ids(), interrupt)?;
        let repeats = run.samples.chunk_by(|a, b| a.0 == b.0);
        // A sample that waits must not keep its whole block alive.
        let is_whole_block = self.config.stored_blocks(run.source).is_some();
        let compacts = is_whole_block && self.config.options.shuffle != Shuffling::None;
        let placed = repeats.zip(fetched).flat_map(|(same, mut sample)| {
            let copy = |bytes: &[u8]| self.copies.copy(bytes);
            sample.iter_mut().filter(|_| compacts).for_each(|sample| sample.compact(&copy));
            let sample: Arrival = match sample {
                // Fetching it again would cost its whole block.
                Err(loss) if is_whole_block => Some(Arc::new(Lost(*loss))),
                sample => sample.ok().map(Arc::from),
            };
            same.iter().map(move |&(_, place)| (place, sample.clone()))
        });
        let placed = placed.collect();
        if compacts {
            self.trimmer.trim((self.plan.window / 8).max(MIN_RELEASE_BYTES));
        }
        Ok(placed)
    }
}
