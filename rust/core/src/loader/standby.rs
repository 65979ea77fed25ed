//! A loader between two loops: its streams stay open, and the next epoch's first batch is read.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use super::Config;
use super::activity::Activity;
use super::progress::Origin;
use super::read::ReadStage;
use super::steps::{StepRange, Steps};
use crate::Result;
use crate::runtime::pool::Pool;

/// A program that is done with a loader drops it sooner, and so pays for no further reads.
const DELAY: Duration = Duration::from_millis(250);

pub struct Standby {
    pub activity: Arc<Activity>,
    origin: Origin,
    kind: Kind,
}

enum Kind {
    Paused(Steps),
    Prefetching(StepRange, Prefetcher),
}

struct Prefetcher {
    /// Dropping it ends the delay.
    delay: Option<Sender<()>>,
    stage: Receiver<Result<ReadStage>>,
    _thread: Pool<'static>,
    /// `None` once the stage has been handed over.
    activity: Option<Arc<Activity>>,
}

impl Standby {
    /// For a loop that follows no other.
    pub fn new(config: &Arc<Config>, origin: &Origin, range: StepRange) -> Standby {
        Standby::paused(Steps::new(config, origin, range, Arc::default()), origin)
    }

    pub fn paused(steps: Steps, origin: &Origin) -> Standby {
        Standby {
            activity: steps.activity.clone(),
            origin: origin.clone(),
            kind: Kind::Paused(steps),
        }
    }

    /// Reads the start of `range`, but decodes nothing. `None` if no thread can be started.
    pub fn prefetching(
        config: &Arc<Config>,
        steps: Steps,
        origin: &Origin,
        range: StepRange,
    ) -> Option<Standby> {
        let (config, activity) = (config.clone(), steps.activity.clone());
        let ((delay, delayed), thread) = (channel(), Pool::new("shardline-next", 1));
        activity.set_stopped(false);
        let stage = thread.queue.call(move |_, _| {
            let mut stage = ReadStage::new(&config, steps.with_range(range));
            if delayed.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                stage.steps.activity.watch_files();
                stage.start_reading(&mut |_| Ok(()));
            }
            Ok(stage)
        });
        let prefetcher = Prefetcher {
            delay: Some(delay),
            stage: stage.ok()?,
            _thread: thread,
            activity: Some(activity.clone()),
        };
        Some(Standby {
            activity,
            origin: origin.clone(),
            kind: Kind::Prefetching(range, prefetcher),
        })
    }

    pub fn suits(&self, origin: &Origin, range: StepRange) -> bool {
        self.origin == *origin && !matches!(self.kind, Kind::Prefetching(own, _) if own != range)
    }

    /// It may wait for storage. What was read of a file that has changed since, or with an error
    /// that may have passed, is read again.
    pub fn resume(self, config: &Arc<Config>, range: StepRange) -> ReadStage {
        let steps = match self.kind {
            Kind::Paused(steps) => steps.with_range(range),
            Kind::Prefetching(_, prefetcher) => {
                let stage = prefetcher.finish();
                let is_current = matches!(self.activity.have_files_changed(), Ok(false));
                match stage.filter(|stage| is_current && !stage.has_failed()) {
                    Some(stage) => return stage,
                    None => Steps::new(config, &self.origin, range, self.activity),
                }
            }
        };
        ReadStage::new(config, steps)
    }
}

impl Prefetcher {
    fn finish(mut self) -> Option<ReadStage> {
        (self.activity, self.delay) = (None, None);
        self.stage.recv().ok()?.ok()
    }
}

impl Drop for Prefetcher {
    fn drop(&mut self) {
        self.activity.iter().for_each(|activity| activity.set_stopped(true));
    }
}
