//! How far a loader has come.

use serde::{Deserialize, Serialize};

use crate::sampler::{Cursor, Last, OrderVersion, Steps};
use crate::{Error, Result};

/// Bounds every count in a state, so that no arithmetic on them overflows.
pub const MAX_COUNT: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub epoch: u64,
    pub step: u64,
}

impl Position {
    pub fn next(self, ends_epoch: bool) -> Position {
        match ends_epoch {
            true => Position { epoch: self.epoch + 1, step: 0 },
            false => Position { step: self.step + 1, ..self },
        }
    }
}

/// Where the present world size and batch size took over from others, if they did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub at: Position,
    /// One for each source, or none.
    pub cursors: Vec<Cursor>,
    pub order: OrderVersion,
}

impl Origin {
    pub fn cursor(&self, source: usize) -> Cursor {
        self.cursors.get(source).cloned().unwrap_or_default()
    }

    /// For epochs that are one pass each: the cursor in `at`'s epoch, and the steps since.
    pub fn within_epoch(&self, at: Position) -> (Cursor, u64) {
        if at.epoch == self.at.epoch {
            (Cursor { pass: at.epoch, ..self.cursor(0) }, at.step - self.at.step)
        } else {
            (Cursor { pass: at.epoch, ..Cursor::default() }, at.step)
        }
    }
}

/// How a loader came to its position, which decides where its next loop starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reached {
    /// It is new, or its epoch was set.
    #[default]
    Chosen,
    /// By the batches of a loop.
    Received,
    /// By a saved state, whose loop the next one finishes.
    Loaded,
    /// By a state that was saved at the end of the very loop that is asked for.
    LoadedAtEnd,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The step after the last that was received. It never lies before the origin.
    pub at: Position,
    pub origin: Origin,
    /// The epochs that the present loop has finished.
    pub epochs_done: u64,
    pub reached: Reached,
}

impl Progress {
    /// The start of a new loop at `epoch`.
    pub fn at_epoch(&self, epoch: u64, cycles: bool) -> Progress {
        // With a fixed length, steps before the origin had another size and cannot be replayed.
        let at = if cycles && epoch == self.origin.at.epoch {
            self.origin.at
        } else {
            Position { epoch, step: 0 }
        };
        let origin = if at < self.origin.at {
            Origin { order: self.origin.order, ..Origin::default() }
        } else {
            self.origin.clone()
        };
        Progress { at, origin, epochs_done: 0, reached: Reached::Chosen }
    }

    /// Moves past one step, in a loop that ends before epoch `end`.
    pub fn advance(&mut self, ends_epoch: bool, end: Option<u64>) {
        self.at = self.at.next(ends_epoch);
        self.epochs_done =
            if Some(self.at.epoch) == end { 0 } else { self.epochs_done + u64::from(ends_epoch) };
        self.reached = Reached::Received;
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.reached, Reached::Loaded | Reached::LoadedAtEnd)
    }
}

/// How the samples were divided into steps.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Division {
    pub world_size: u64,
    pub batch_size: u64,
    pub last: Last,
    pub steps_per_epoch: Option<u64>,
}

impl Division {
    /// The steps of a pass that has `samples` left.
    pub fn steps(&self, samples: u64) -> Result<Steps> {
        Steps::new(samples, self.world_size, self.batch_size, self.last)
    }

    /// With a fixed epoch length: the samples that each rank takes from `origin` up to `at`.
    pub fn taken(&self, origin: Position, at: Position) -> Result<u64> {
        let steps = |at: Position| {
            u128::from(at.epoch) * u128::from(self.steps_per_epoch.unwrap_or(0))
                + u128::from(at.step)
        };
        let taken = steps(at)
            .checked_sub(steps(origin))
            .and_then(|steps| steps.checked_mul(self.batch_size.into()));
        let fits = |taken: &u128| taken.saturating_mul(self.world_size.into()) < MAX_COUNT.into();
        taken
            .filter(fits)
            .map(|taken| taken as u64)
            .ok_or_else(|| Error::invalid("the epoch is out of range"))
    }
}
