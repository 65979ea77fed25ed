//! Passes one after another without end, for epochs of a fixed length.
//!
//! The lanes of each pass are interleaved into one endless line, and rank r of w takes every wth
//! sample from the rth on. So the ranks stay in step however the count divides.

use serde::{Deserialize, Serialize};

use super::{Cut, Slicing};

/// How far a source had come when the present ranks took over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// For indexed data: the pass, and the stops within it.
    pub pass: u64,
    pub cuts: Vec<Cut>,
    /// For streamed data: the samples that each rank had taken.
    pub read: u64,
    /// The samples that the pass lacks, since it began in a release that did not read them.
    #[serde(default)]
    pub absent: u64,
    /// In place of `cuts`, for a pass that has a plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stops: Vec<Stop>,
}

/// The ranks stopped after so many steps of their plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub slicing: Slicing,
    pub steps: u64,
}

impl Cursor {
    /// What the cuts leave of `count` samples; `None` if they are no cuts of so many.
    pub fn remaining(&self, count: u64) -> Option<u64> {
        let left = |left: u64, cut: &Cut| {
            left.checked_sub(cut.taken).filter(|_| (1..1 << 32).contains(&cut.lanes))
        };
        self.cuts.iter().try_fold(count.checked_sub(self.absent)?, left)
    }

    /// The pass, and the place in it, that lie `ahead` samples on in passes of `count`.
    pub fn locate(&self, count: u64, ahead: u64) -> (u64, u64) {
        match ahead.checked_sub(self.remaining(count).unwrap_or(0)) {
            None => (self.pass, ahead),
            Some(beyond) => (self.pass + 1 + beyond / count, beyond % count),
        }
    }

    /// The stops within `pass`.
    pub fn cuts_of(&self, pass: u64) -> Vec<Cut> {
        if pass == self.pass { self.cuts.clone() } else { Vec::new() }
    }

    pub fn absent_from(&self, pass: u64) -> u64 {
        if pass == self.pass { self.absent } else { 0 }
    }

    /// The cursor after `lanes` ranks have stopped, `taken` samples into `pass`.
    pub fn cut(&self, pass: u64, lanes: u64, taken: u64) -> Cursor {
        let mut cuts = self.cuts_of(pass);
        cuts.extend((taken > 0).then_some(Cut { lanes, taken }));
        Cursor { pass, cuts, absent: self.absent_from(pass), ..Cursor::default() }
    }
}
