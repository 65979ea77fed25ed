//! What a loader can be told.

use serde::{Deserialize, Serialize};

use crate::sampler::Last;
use crate::source::OnCorruption;
use crate::wording::MAX_ERRORS;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    Raise,
    Skip,
    Replace,
}

impl OnError {
    pub fn on_corruption(self) -> OnCorruption {
        if self == OnError::Raise { OnCorruption::Stop } else { OnCorruption::Resynchronize }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shuffling {
    None,
    Window,
    Global,
}

/// How many losses one epoch may have on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a count, or a fraction from 0 to 1")]
pub enum MaxErrors {
    Count(u64),
    Fraction(f64),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoaderOptions {
    pub batch_size: usize,
    pub shuffle: Shuffling,
    /// In bytes.
    pub shuffle_window: Option<u64>,
    pub seed: u64,
    /// In one loop; `None` is endless.
    pub epochs: Option<u64>,
    pub steps_per_epoch: Option<u64>,
    pub last: Last,
    pub threads: Option<usize>,
    pub prefetch: usize,
    /// In bytes.
    pub read_ahead: Option<u64>,
    /// Whether `where=` may read streamed shards through their indexes.
    pub uses_index: bool,
    pub on_error: OnError,
    pub max_errors: Option<MaxErrors>,
    /// In bytes. Without it, nothing is kept.
    pub memory_cache_size: Option<u64>,
    /// With this, the caller lists each step's samples, at least so many steps ahead. Then `batch_size`
    /// is only a guess, and ranks do not divide the data.
    pub lists_ahead: Option<u64>,
    /// Whether a bad sample keeps its place, with undefined values, and is false in the batch's mask.
    /// It counts as a loss only if `on_error` skips.
    pub masks_failures: bool,
    /// Whether the batches go to a writer. Then they come with all their samples as stored, bad ones too,
    /// and end early if those are large. Samples may differ in shape, and their random numbers follow their keys.
    /// The writer tests any conditions itself.
    #[serde(skip)]
    pub exports: bool,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        LoaderOptions {
            batch_size: 1,
            shuffle: Shuffling::None,
            shuffle_window: None,
            seed: 0,
            epochs: Some(1),
            steps_per_epoch: None,
            last: Last::Short,
            threads: None,
            prefetch: 2,
            read_ahead: None,
            uses_index: true,
            on_error: OnError::Raise,
            max_errors: None,
            memory_cache_size: None,
            lists_ahead: None,
            masks_failures: false,
            exports: false,
        }
    }
}

impl LoaderOptions {
    pub fn is_listed(&self) -> bool {
        self.lists_ahead.is_some()
    }

    pub fn validate(&self) -> Result<()> {
        let counts = [
            ("batch_size", Some(self.batch_size as u64), 1 << 31),
            ("shuffle_window", self.shuffle_window, u64::MAX),
            ("memory_cache_size", self.memory_cache_size, u64::MAX),
            ("read_ahead", self.read_ahead, u64::MAX),
            ("epochs", self.epochs, 1 << 31),
            ("steps_per_epoch", self.steps_per_epoch, 1 << 39),
            ("threads", self.threads.map(|threads| threads as u64), 4096),
            ("prefetch", Some(self.prefetch as u64), 1 << 20),
        ];
        for (name, value, most) in counts {
            match value {
                Some(0) => return Err(Error::invalid(format!("{name} must be at least 1"))),
                Some(value) if value > most => {
                    return Err(Error::invalid(format!("{name} must be at most {most}")));
                }
                _ => {}
            }
        }
        if self.last == Last::Uneven && self.on_error == OnError::Replace {
            return Err(Error::invalid(
                "last=\"uneven\" gives every sample once, and a replacement is a repeat; use on_error=\"skip\"",
            ));
        }
        if self.last == Last::Uneven && self.steps_per_epoch.is_some() {
            return Err(Error::invalid(
                "last=\"uneven\" is for one pass over the data, which steps_per_epoch= rules out",
            ));
        }
        let own_order = [
            ("shuffle", self.shuffle != Shuffling::None),
            ("steps_per_epoch", self.steps_per_epoch.is_some()),
            ("last", self.last != Last::Short),
        ];
        if let Some((name, _)) = own_order.iter().find(|(_, is_set)| *is_set && self.is_listed()) {
            return Err(Error::invalid(format!(
                "batch_sampler= decides the batches, so it does not go with {name}="
            )));
        }
        self.max_errors.iter().try_for_each(MaxErrors::validate)
    }
}

impl MaxErrors {
    pub fn validate(&self) -> Result<()> {
        match self {
            MaxErrors::Fraction(fraction) if !(0.0..=1.0).contains(fraction) => Err(
                Error::invalid(format!("{MAX_ERRORS} must be a count, or a fraction from 0 to 1")),
            ),
            _ => Ok(()),
        }
    }
}

/// This process's place in a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranks {
    pub rank: u64,
    pub world_size: u64,
}

impl Ranks {
    pub fn validate(&self) -> Result<()> {
        if self.rank < self.world_size && self.world_size <= 1 << 31 {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "rank must be from 0 to world_size - 1, not {} of {}",
            self.rank, self.world_size
        )))
    }
}
