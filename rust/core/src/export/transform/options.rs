//! What a transform can be told.

use crate::Result;
use crate::error::require;
use crate::export::writer::WriterOptions;
use crate::loader::MaxErrors;
use crate::source::{Format, OnCorruption};
use crate::wording::{MAX_BYTES, MAX_SAMPLES, SHARDS};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformOptions {
    pub(super) seed: u64,
    pub(super) shuffle: bool,
    pub(super) shards: Option<u64>,
    pub(super) format: Option<Format>,
    pub(super) quality: u32,
    pub(super) optimize_jpeg: bool,
    pub(super) on_error: OnCorruption,
    pub(super) regroup: bool,
    pub(super) threads: Option<usize>,
    pub(super) progress: bool,
    pub(super) max_errors: Option<MaxErrors>,
    /// The only stored fields to copy, and those not to.
    pub(super) keep: Option<Vec<String>>,
    pub(super) drop: Vec<String>,
    /// Tells these fields, conditions and functions from others.
    pub(super) fields_hash: String,
    /// Whether finished shards are kept.
    pub(super) keeps_finished: bool,
    /// For a data set: whether its samples can change only with the sources that are named.
    pub(super) knows_files: bool,
    /// The number of the first source, for a part of a larger job.
    pub(super) first_number: u64,
    /// For such a part, the `next` of its shard's origin.
    pub(super) next_shard: Option<u64>,
    /// Whether other parts may write what this one does not.
    pub(super) is_part: bool,
    pub(super) writing: WriterOptions,
}

impl TransformOptions {
    pub(super) fn check(&self) -> Result<()> {
        require((1..=100).contains(&self.quality), "quality must be from 1 to 100")?;
        require(self.shards != Some(0), "shards must be at least 1")?;
        require(
            self.shards.is_none() || !self.writing.rolls(),
            &format!(
                "{SHARDS} decides the size of a shard, so it does not go with {MAX_SAMPLES} or {MAX_BYTES}"
            ),
        )
    }

    pub(super) fn raises(&self) -> bool {
        self.on_error == OnCorruption::Stop
    }

    /// A hash of all that decides what a sample becomes, and with `is_planned` which shard it goes to.
    pub(super) fn recipe(&self, is_planned: bool) -> u64 {
        let TransformOptions { seed, format, quality, regroup, fields_hash, .. } = self;
        let format = format.map_or("", |format| format.name());
        let optimized = if self.optimize_jpeg { " optimized" } else { "" };
        let mut recipe = format!("{seed} {format} {quality} {regroup} {fields_hash}{optimized}");
        if self.keep.is_some() || !self.drop.is_empty() {
            recipe += &serde_json::json!([self.keep, self.drop]).to_string();
        }
        if is_planned {
            let WriterOptions { max_samples, max_bytes, .. } = self.writing;
            recipe +=
                &serde_json::json!([self.shuffle, self.shards, max_samples, max_bytes]).to_string();
        }
        xxhash_rust::xxh3::xxh3_64(recipe.as_bytes())
    }
}
