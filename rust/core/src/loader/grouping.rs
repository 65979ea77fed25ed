//! Which samples share a batch under buckets, a budget or weights.

use std::collections::HashMap;

use bytes::Bytes;
use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3;

use super::{LoaderOptions, Shuffling};
use crate::error::require;
use crate::image::Size;
use crate::sampler::{Plan, Purpose, Ratios, Rng, Slicing};
use crate::source::{Data, Storage};
use crate::{Error, Result};

const MAX_BUCKETS: usize = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    Plain,
    /// From the narrowest to the widest.
    Buckets(Vec<Size>),
    /// The padded total.
    Budget(f64),
}

pub struct Grouping {
    pub(super) rule: Rule,
    pub(super) ratios: Ratios,
    /// For each source that is indexed, the bytes of what [`super::measure_all`] gave.
    measures: Vec<Bytes>,
    pub(super) weights: Option<Vec<f64>>,
    pub(super) hash: u64,
}

/// The latest plan with what it was made for, and the steps of whole passes.
#[derive(Default)]
pub(super) struct Plans {
    pub latest: Option<(crate::sampler::Cursor, Slicing, std::sync::Arc<Plan>)>,
    pub lengths: HashMap<u64, u64>,
}

/// The caller's memory is used in place, since it has four bytes for each of many samples.
fn floats(bytes: &[u8]) -> &[f32] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

impl Grouping {
    pub fn new(rule: Rule, measures: Vec<Bytes>, weights: Option<Vec<f64>>) -> Result<Grouping> {
        let (mut ratios, mut hash) = (vec![1.0], Xxh3::new());
        match &rule {
            Rule::Plain => {}
            Rule::Buckets(sizes) => {
                require((1..=MAX_BUCKETS).contains(&sizes.len()), "there may be 1 to 256 buckets")?;
                ratios = sizes.iter().map(|own| own.width as f32 / own.height as f32).collect();
                hash.update(bytemuck::cast_slice(&ratios));
            }
            Rule::Budget(total) => {
                let mut all = measures.iter().flat_map(|own| floats(own)).enumerate();
                if let Some((id, length)) = all.find(|own| *own.1 > *total as f32) {
                    return Err(Error::invalid(format!(
                        "sample {id} has the length {length}, which alone is above the Budget's \
                         total of {total}; raise that, or leave it out with select()"
                    )));
                }
                hash.update(&total.to_le_bytes());
            }
        }
        if let Some(weights) = &weights {
            let sum: f64 = weights.iter().sum();
            let is_valid = sum.is_normal() && weights.iter().all(|&own| own >= 0.0);
            require(is_valid, "weights must be finite and at least 0, and not all 0")?;
            hash.update(bytemuck::cast_slice(weights));
        }
        measures.iter().for_each(|own| hash.update(own));
        Ok(Grouping { rule, ratios: Ratios(ratios), measures, weights, hash: hash.digest() })
    }

    pub(super) fn check(&self, sources: &[(Data, f64)], options: &LoaderOptions) -> Result<()> {
        let count =
            if let [(Data::Indexed(data), _)] = sources { Some(data.count()) } else { None };
        require(
            !options.is_listed(),
            "batch_sampler= decides the batches, so it does not go with Buckets, batch_by= or weights=",
        )?;
        require(
            count.is_some() || self.weights.is_none() && matches!(self.rule, Rule::Buckets(_)),
            "batch_by= and weights= need indexed data: uncompressed files that can seek, URLs with \
             index files, no where= and no Mix",
        )?;
        require(count < Some(1 << 32), "Buckets, batch_by= and weights= take up to 2**32 samples")?;
        match self.weights.as_ref().map(Vec::len).zip(count) {
            Some((given, count)) if given as u64 != count => Err(Error::invalid(format!(
                "there are {given} weights for {count} samples; give one for each sample"
            ))),
            _ => Ok(()),
        }
    }

    /// NaN for a sample that could not be measured.
    pub(super) fn measure(&self, source: usize, id: u64) -> f32 {
        self.measures
            .get(source)
            .and_then(|own| floats(own).get(id as usize))
            .copied()
            .unwrap_or(1.0)
    }

    /// A bad sample borrows another's, so that bad ones are spread over the batches.
    fn length(&self, id: u32) -> f32 {
        const TRIES: usize = 64;
        let (all, mut rng) = (floats(&self.measures[0]), Rng::new(id.into(), Purpose::Plan));
        let others = std::iter::repeat_with(|| all[rng.below(all.len() as u64) as usize]);
        let mut tried = std::iter::once(all[id as usize]).chain(others.take(TRIES));
        tried.find(|own| !own.is_nan()).unwrap_or(0.0).abs()
    }

    pub(super) fn size(&self, bucket: usize) -> Option<Size> {
        if let Rule::Buckets(sizes) = &self.rule { Some(sizes[bucket]) } else { None }
    }

    /// Whether every pass has the same number of steps.
    pub(super) fn is_steady(&self) -> bool {
        match self.rule {
            Rule::Plain => true,
            Rule::Buckets(_) => self.weights.is_none(),
            Rule::Budget(_) => false,
        }
    }

    pub(super) fn plan(&self, line: Vec<u32>, slicing: Slicing, rng: Option<Rng>) -> Result<Plan> {
        let measure = |id: u32| self.measure(0, id.into());
        match self.rule {
            Rule::Budget(total) => Plan::of_budget(line, total, |id| self.length(id), slicing, rng),
            _ => Plan::of_buckets(line, &self.ratios, measure, slicing, rng),
        }
    }

    /// Whether a sample can take a place in a batch of `count`.
    pub(super) fn may_replace(&self, id: u64, count: usize) -> bool {
        let fits = |total| f64::from(self.measure(0, id)) * count as f64 <= total;
        self.weights.as_ref().is_none_or(|all| all[id as usize] > 0.0)
            && !matches!(self.rule, Rule::Budget(total) if !fits(total))
    }

    /// What it costs in requests, where those are dear.
    pub(super) fn cost(&self, data: &Data, options: &LoaderOptions, window: u64) -> Option<String> {
        let data = data.indexed().filter(|own| matches!(own.storage(), Storage::Remote { .. }))?;
        if self.weights.is_some() {
            return Some(
                "weights= draws from all the data, so each sample is a request of its own: \
                 cache_dir= makes those local, and a Mix of parts keeps reads large."
                    .into(),
            );
        }
        let Rule::Budget(total) = self.rule else { return None };
        let lengths = (0..data.count() as u32).map(|id| self.length(id));
        let pool = Plan::pool(total, lengths, options.batch_size as u64) as u64;
        let bytes = pool.min(data.count()).saturating_mul(data.sample_bytes());
        let window = if options.shuffle == Shuffling::Window { window } else { 128 << 20 };
        (bytes > window / 2).then(|| {
            format!(
                "batch_by= sorts about {} MB at a time, which makes requests smaller unless \
                 shuffle=True has a shuffle_window of twice that.",
                bytes / 1_000_000
            )
        })
    }
}
