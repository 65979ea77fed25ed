//! Where a loader's next loop starts: after a whole loop, a `break`, a peek or a loaded state.

use serde::{Deserialize, Serialize};

use super::LoaderOptions;
use super::progress::{Progress, Reached};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tracker {
    /// What a saved state holds.
    pub progress: Progress,
    /// The progress before the latest loop, while that has given at most one batch and may be a peek.
    pub before_peek: Option<Progress>,
}

/// The start of the next loop.
pub struct Upcoming {
    /// The epoch at which the loop began, or would have without a loaded state.
    pub first_epoch: u64,
    pub epoch: u64,
    pub step: u64,
    pub is_loaded: bool,
}

impl From<Progress> for Tracker {
    fn from(progress: Progress) -> Tracker {
        Tracker { progress, before_peek: None }
    }
}

impl Tracker {
    /// The progress as if there had been no peek.
    pub fn settled(&self) -> &Progress {
        self.before_peek.as_ref().unwrap_or(&self.progress)
    }

    /// The progress with which the next loop starts. A loop that was left has used up its epoch.
    pub fn start(&self, options: &LoaderOptions) -> Progress {
        let progress = self.settled();
        match progress.reached {
            Reached::Received => progress.at_epoch(
                progress.at.epoch + u64::from(progress.at.step > 0),
                options.steps_per_epoch.is_some(),
            ),
            _ => progress.clone(),
        }
    }

    pub fn upcoming(&self, options: &LoaderOptions) -> Upcoming {
        let start = self.start(options);
        let epochs_done = match start.reached {
            Reached::LoadedAtEnd => options.epochs.unwrap_or(0),
            _ => start.epochs_done,
        };
        Upcoming {
            first_epoch: start.at.epoch - epochs_done,
            epoch: start.at.epoch,
            step: start.at.step,
            is_loaded: start.is_loaded(),
        }
    }

    /// A loaded state holds if it lies within, or at the end of, the loop that starts at `epoch`.
    pub fn set_epoch(&mut self, epoch: u64, options: &LoaderOptions) {
        let progress = self.settled();
        let Progress { at, epochs_done, .. } = *progress;
        let is_within = epoch == at.epoch || epoch + epochs_done == at.epoch;
        let is_at_end = (at.step, epochs_done) == (0, 0)
            && options.epochs.is_some_and(|epochs| epoch + epochs == at.epoch);
        *self = Tracker::from(match progress.is_loaded() {
            true if is_within => Progress { reached: Reached::Loaded, ..progress.clone() },
            true if is_at_end => Progress { reached: Reached::LoadedAtEnd, ..progress.clone() },
            _ => progress.at_epoch(epoch, options.steps_per_epoch.is_some()),
        });
    }
}
