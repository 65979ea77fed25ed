//! The consumer's side of a loader: its loops, and how far they have come.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::engine::Engine;
use super::error_budget::ErrorBudget;
use super::heads::Heads;
use super::index_lists::IndexList;
use super::name_search::search_other_shares;
use super::planning::Planner;
use super::progress::{Position, Progress, Reached};
use super::report::{Figure, figures, read_counts};
use super::samplers::{self, Item};
use super::standby::Standby;
use super::stats::Received;
use super::steps::{Consumer, StepRange, Steps};
use super::tracker::{Tracker, Upcoming};
use super::typos::{ENOUGH_MISSES, Typo};
use super::{Batch, Config, Shuffling, report, state};
use crate::error::{Notice, require};
use crate::runtime::process::{PerProcess, lock};
use crate::sampler::Last;
use crate::{Error, Interrupt, Result};

/// So many peeks in a row are likely a training loop that calls `next(iter(loader))`.
const MAX_PEEKS: u64 = 10;

pub struct Loader {
    config: Arc<Config>,
    tracker: Tracker,
    /// The loop that last moved the tracker.
    mover: Option<LoopId>,
    peeks_in_a_row: u64,
    loops: HashMap<LoopId, Loop>,
    loops_begun: u64,
    /// What the last loop that ran to its end has left for the next.
    standby: PerProcess<Mutex<Option<Standby>>>,
    /// Those at that end, which reading ahead for the next loop must not change.
    read_counts: Option<(u64, u64)>,
    received: Received,
    notices: Vec<Notice>,
    has_warned_of_typo: bool,
    closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoopId(u64);

struct Loop {
    /// `None` once it has ended.
    engine: Option<Engine>,
    range: StepRange,
    progress: Progress,
    /// The progress after each batch that is yet to be confirmed.
    unconfirmed: VecDeque<Progress>,
    budget: ErrorBudget,
    /// As it was when the loop began.
    before: Tracker,
    /// The batches that count as received.
    received: u64,
    /// Whether the latest of them was the last of its epoch.
    ended_epoch: bool,
    /// Whether a state was loaded since it began, which its batches must not overwrite.
    is_outdated: bool,
    /// When it began, or last waited for a step.
    last_seen: Instant,
    /// How many lists of indices it has been given.
    lists_given: u64,
}

pub enum Next {
    Batch(Batch),
    /// Nothing yet: ask again, after checking for signals.
    Pending,
    End,
}

impl Loader {
    pub fn new(config: Config) -> Loader {
        Loader {
            config: Arc::new(config),
            tracker: Tracker::default(),
            mover: None,
            peeks_in_a_row: 0,
            loops: HashMap::new(),
            loops_begun: 0,
            standby: PerProcess::default(),
            read_counts: None,
            received: Received::default(),
            notices: Vec::new(),
            has_warned_of_typo: false,
            closed: false,
        }
    }

    /// The steps of one whole loop.
    pub fn steps(&self, interrupt: &Interrupt) -> Result<u64> {
        let options = &self.config.options;
        if let (Some(planner), None, Some(epochs)) =
            (Planner::of(&self.config), options.steps_per_epoch, options.epochs)
        {
            let running = self.loops.iter().max_by_key(|(id, _)| id.0);
            let first =
                running.map_or(&self.tracker, |own| &own.1.before).upcoming(options).first_epoch;
            return match planner.grouping.is_steady() {
                true => Ok(planner.length(first)?.saturating_mul(epochs)),
                false => (first..first + epochs)
                    .map(|own| interrupt.check().and_then(|()| planner.length(own)))
                    .sum(),
            };
        }
        match (self.config.epoch_steps()?, options.epochs) {
            (Some(steps), Some(epochs)) => Ok(steps.saturating_mul(epochs)),
            (_, None) => Err(Error::Mistyped("a loader with epochs=None has no length".into())),
            (None, _) => Err(Error::Mistyped(
                "streamed data has no length without steps_per_epoch=, nor has data under where="
                    .into(),
            )),
        }
    }

    pub fn set_epoch(&mut self, epoch: u64) {
        self.tracker.set_epoch(epoch, &self.config.options);
        self.mover = None;
    }

    pub fn upcoming(&self) -> Upcoming {
        self.tracker.upcoming(&self.config.options)
    }

    /// The state after the last batch received, or with `upcoming` at the start of the next loop.
    pub fn save_state(&self, upcoming: bool, interrupt: &Interrupt) -> Result<String> {
        let start = upcoming.then(|| self.tracker.start(&self.config.options));
        state::save(&self.config, start.as_ref().unwrap_or(&self.tracker.progress), interrupt)
    }

    pub fn identity(&self, interrupt: &Interrupt) -> Result<String> {
        state::identity(&self.config, interrupt)
    }

    pub fn load_state(&mut self, json: &str, interrupt: &Interrupt) -> Result<()> {
        (self.tracker, self.mover) = (state::load(&self.config, json, interrupt)?.into(), None);
        self.loops.values_mut().for_each(|running| running.is_outdated = true);
        Ok(())
    }

    /// All that a copy of this loader needs to act as it does. Unlike a state, it is not for storing.
    pub fn snapshot(&self) -> String {
        serde_json::to_string(&self.tracker).expect("it is plain data")
    }

    pub fn restore(&mut self, snapshot: &str) -> Result<()> {
        crate::options::parse(snapshot).map(|tracker| self.tracker = tracker)
    }

    /// What this rank has read first of each stream that all ranks must read alike.
    pub fn stream_heads(&self) -> Heads {
        lock(self.config.heads.get()).clone()
    }

    /// The numbers of the indexed samples that a step holds. No shard is read.
    pub fn planned_ids(&self, epoch: u64, step: u64) -> Result<Vec<u64>> {
        let mut sampler = samplers::new(&self.config, &Default::default(), &Arc::default());
        let step = sampler.step(Position { epoch, step }, &mut |_| Ok(()))?;
        let ids = step.refs.iter().filter_map(|sample_ref| match sample_ref.item {
            Item::Id { id, .. } => Some(id),
            _ => None,
        });
        Ok(ids.collect())
    }

    /// Starts the threads of a new loop.
    pub fn begin(&mut self, consumer: Consumer) -> Result<LoopId> {
        self.check_open()?;
        self.count_peek();
        let progress = self.tracker.start(&self.config.options);
        let range = self.range_from(&progress, consumer);
        let budget = ErrorBudget::after(
            progress.at.step.saturating_mul(self.config.options.batch_size as u64),
        );
        let engine = if progress.reached == Reached::LoadedAtEnd {
            self.tracker = Progress { reached: Reached::Received, ..progress.clone() }.into();
            None
        } else {
            let standby = lock(self.standby.get()).take();
            let standby = standby.filter(|standby| standby.suits(&progress.origin, range));
            let standby =
                standby.unwrap_or_else(|| Standby::new(&self.config, &progress.origin, range));
            self.read_counts = None;
            Some(Engine::start(&self.config, standby, range)?)
        };
        self.loops_begun += 1;
        let id = LoopId(self.loops_begun);
        self.loops.insert(
            id,
            Loop {
                engine,
                range,
                progress,
                unconfirmed: VecDeque::new(),
                budget,
                before: self.tracker.clone(),
                received: 0,
                ended_epoch: false,
                is_outdated: false,
                last_seen: Instant::now(),
                lists_given: 0,
            },
        );
        Ok(id)
    }

    fn range_from(&self, progress: &Progress, consumer: Consumer) -> StepRange {
        let left = |epochs: u64| epochs.saturating_sub(progress.epochs_done).max(1);
        let end = self.config.options.epochs.map(|epochs| progress.at.epoch + left(epochs));
        StepRange { start: progress.at, steps_before: 0, end, consumer }
    }

    /// Keeps the sampler of a loop that has ended.
    fn stand_by(&mut self, steps: Steps, ended: &Loop) {
        let (config, origin) = (&self.config, &ended.progress.origin);
        let is_alone = self.loops.values().all(|other| other.engine.is_none());
        *lock(self.standby.get()) = if is_alone && config.prefetches_epochs() {
            self.read_counts = Some(read_counts(config));
            let range = self.range_from(&ended.progress, ended.range.consumer);
            Standby::prefetching(config, steps, origin, range)
        } else {
            Some(Standby::paused(steps, origin))
        };
    }

    fn count_peek(&mut self) {
        let follows_peek = self.tracker.before_peek.is_some() && self.loops.is_empty();
        self.peeks_in_a_row = if follows_peek { self.peeks_in_a_row + 1 } else { 0 };
        if self.peeks_in_a_row == MAX_PEEKS && self.config.options.shuffle != Shuffling::None {
            self.notices.push(Notice::Usage(
                "next(iter(loader)) gives the same batch each time; for new batches, keep the \
                 iterator: batches = iter(loader), then next(batches)"
                    .into(),
            ));
        }
    }

    /// How many more lists of indices a loop takes now. It needs them to go on.
    pub fn lists_wanted(&self, id: LoopId) -> u64 {
        let Config { options, depth, max_extra_depth, .. } = &*self.config;
        let (Some(ahead), Some(running)) = (options.lists_ahead, self.loops.get(&id)) else {
            return 0;
        };
        let ahead = ahead.max((depth + max_extra_depth + 1) as u64);
        let due = running.range.steps_before + ahead * running.range.consumer.workers;
        running.engine.as_ref().map_or(0, |_| due.saturating_sub(running.lists_given))
    }

    /// The ids of the loop's next step. They must lie within the data.
    pub fn give(&mut self, id: LoopId, ids: Vec<u64>, ends_epoch: bool) {
        if let Some(Loop { engine: Some(engine), lists_given, .. }) = self.loops.get_mut(&id)
            && !engine.is_orphaned()
        {
            engine.give(IndexList { ids, ends_epoch });
            *lists_given += 1;
        }
    }

    /// Waits for at most [`Interrupt::PERIOD`]. An error ends the loop.
    pub fn next(&mut self, id: LoopId) -> Result<Next> {
        self.check_open()?;
        let Some(mut running) = self.loops.remove(&id) else { return Ok(Next::End) };
        let next = self.advance(id, &mut running);
        if matches!(next, Ok(Next::End)) && !running.range.consumer.confirms {
            self.reach_end(id);
        }
        if next.is_err() {
            running.engine = None;
        } else if Some(running.progress.at.epoch) == running.range.end
            && let Some(steps) = running.engine.take().and_then(Engine::finish)
        {
            self.stand_by(steps, &running);
        }
        self.loops.insert(id, running);
        next
    }

    fn advance(&mut self, id: LoopId, running: &mut Loop) -> Result<Next> {
        let Loop { engine: Some(engine), range, progress, unconfirmed, budget, last_seen, .. } =
            running
        else {
            return Ok(Next::End);
        };
        if engine.is_orphaned() {
            require(
                !self.config.options.is_listed(),
                "a loop over batch_sampler= cannot go on in a forked process; start a new loop",
            )?;
            let standby = Standby::new(&self.config, &progress.origin, *range);
            *engine = Engine::start(&self.config, standby, *range)?;
        }
        let started = Instant::now();
        let step = engine.next();
        let now = Instant::now();
        self.received.waited += now - started;
        self.received.in_loops += now - std::mem::replace(last_seen, now);
        let Some(step) = step.transpose()? else { return Ok(Next::Pending) };
        let (limit, is_uneven) =
            (self.config.options.max_errors, self.config.options.last == Last::Uneven);
        // A rank's uneven part can be a single sample, which says nothing of the data.
        let is_part = is_uneven && self.config.ranks.world_size > 1;
        let would_spin = range.end.is_none() && (is_uneven || !self.config.has_length());
        let needs_good = would_spin || limit.is_none() && !is_part;
        let charged = budget.charge(
            limit,
            needs_good,
            step.good as u64,
            step.known,
            &step.losses,
            step.ends_epoch,
        );
        self.received.skipped += step.losses.len() as u64;
        self.notices.extend(step.losses.into_iter().map(Notice::Loss));
        charged?;
        let is_whole_pass = step.ends_epoch
            && self.config.options.steps_per_epoch.is_none()
            && range.steps_before >= progress.at.step;
        self.check_names(is_whole_pass)?;
        if step.is_void && progress.at.step == 0 {
            let message = "the epoch has no batch: the data is empty, or where= or last=\"drop\" leaves none of it";
            if range.end.is_none() {
                return Err(Error::invalid(message));
            }
            if !is_part {
                self.notices.push(Notice::Usage(message.into()));
            }
        }
        progress.advance(step.ends_epoch, range.end);
        (range.start, range.steps_before) = (progress.at, range.steps_before + 1);
        if range.consumer.confirms && step.batch.is_some() {
            unconfirmed.push_back(progress.clone());
        } else if let Some(latest) = unconfirmed.back_mut() {
            latest.clone_from(progress);
        } else {
            let progress = progress.clone();
            self.receive(id, running, progress, step.batch.is_some());
        }
        let Some(batch) = step.batch else { return Ok(Next::Pending) };
        self.received.samples += batch.size as u64;
        self.received.batches += 1;
        Ok(Next::Batch(batch))
    }

    /// Warns of a name that seems mistyped, and fails once a whole pass has confirmed it.
    fn check_names(&mut self, is_whole_pass: bool) -> Result<()> {
        let Some(Typo { misses, message }) = self.config.outputs.typo() else { return Ok(()) };
        let cycles = self.config.options.steps_per_epoch.is_some();
        let has_seen_its_share = is_whole_pass || cycles && self.config.covers_a_pass(misses);
        if has_seen_its_share && search_other_shares(&self.config)? {
            return self.config.outputs.typo().map_or(Ok(()), |_| Err(Error::invalid(message)));
        }
        if (has_seen_its_share || misses >= ENOUGH_MISSES)
            && !std::mem::replace(&mut self.has_warned_of_typo, true)
        {
            self.notices.push(Notice::Usage(message));
        }
        Ok(())
    }

    /// Moves the loader on by one step of a loop.
    fn receive(&mut self, id: LoopId, running: &mut Loop, progress: Progress, has_batch: bool) {
        running.received += u64::from(has_batch);
        running.ended_epoch = progress.at.step == 0;
        if !running.is_outdated {
            let before_peek = (running.received <= 1).then(|| running.before.settled().clone());
            (self.tracker, self.mover) = (Tracker { progress, before_peek }, Some(id));
        }
    }

    /// A loop whose consumer has reached its end was no peek, however short.
    fn reach_end(&mut self, id: LoopId) {
        if self.mover.is_none_or(|mover| mover == id) {
            self.tracker.before_peek = None;
        }
    }

    /// Counts the oldest unconfirmed batch as received, or if there is none, the loop's end.
    pub fn confirm(&mut self, id: LoopId) {
        let Some(mut running) = self.loops.remove(&id) else { return };
        match running.unconfirmed.pop_front() {
            Some(progress) => self.receive(id, &mut running, progress, true),
            None => self.reach_end(id),
        }
        self.loops.insert(id, running);
    }

    /// Whether the last batch received from a loop was the last of its epoch.
    pub fn ended_epoch(&self, id: LoopId) -> bool {
        self.loops.get(&id).is_some_and(|running| running.ended_epoch)
    }

    /// Stops a loop that the consumer has left. A peek from within another loop leaves no trace.
    pub fn abandon(&mut self, id: LoopId) {
        let Some(left) = self.loops.remove(&id) else { return };
        let is_nested =
            self.loops.iter().any(|(other, running)| other.0 < id.0 && running.received > 0);
        if is_nested && self.mover == Some(id) && self.tracker.before_peek.is_some() {
            (self.tracker, self.mover) = (left.before, None);
        }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn stats(&self) -> Vec<(&'static str, Figure)> {
        figures(
            &self.config,
            self.received,
            self.read_counts.unwrap_or_else(|| read_counts(&self.config)),
        )
    }

    pub fn report(&self) -> String {
        report::report(&self.config, self.received)
    }

    pub fn describe_data(&self) -> String {
        self.config.description.clone()
    }

    pub fn slowest_stage(&self) -> &'static str {
        report::slowest_stage(&self.config, self.received).name()
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.loops.clear();
        self.standby = PerProcess::default();
        self.config.pools.iter().for_each(|pool| pool.clear());
        self.config.cache.iter().for_each(|cache| cache.clear());
        self.config.block_caches.iter().for_each(|cache| cache.clear());
    }

    fn check_open(&self) -> Result<()> {
        if self.closed { Err(Error::invalid("the loader is closed")) } else { Ok(()) }
    }
}
