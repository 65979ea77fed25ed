//! Which data a loader's options allow, and how it will be read.

use super::{LoaderOptions, Ranks, Shuffling};
use crate::runtime::process::descriptor_limit;
use crate::sampler::Last;
use crate::source::{Data, ShardKind};
use crate::{Error, Result};

/// For Python, logs and the framework.
const SPARE_DESCRIPTORS: u64 = 32;

pub fn describe_data(sources: &[(Data, f64)], is_filtered: bool) -> String {
    let reasons = sources.iter().filter_map(|(data, _)| match data {
        _ if is_filtered => Some("where= leaves its length unknown"),
        Data::Streamed(data) => Some(data.reason()),
        Data::Indexed(_) => None,
    });
    let (streamed, all) = (reasons.clone().count(), sources.len());
    match reasons.clone().next() {
        None => {
            let counts = sources.iter().filter_map(|(data, _)| Some(data.indexed()?.count()));
            format!("The data is indexed, and has {} samples.", counts.sum::<u64>())
        }
        Some(reason) if all == 1 => format!("The data is streamed, because {reason}."),
        Some(reason) => {
            format!("{streamed} of {all} sources are streamed, the first because {reason}.")
        }
    }
}

/// A stream cannot be closed and opened again, so each of a mix holds a descriptor throughout.
pub fn check_descriptors(sources: &[Data], weights: &[f64]) -> Result<()> {
    let holds_one = |(data, weight): &(&Data, &f64)| match data {
        Data::Streamed(data) if **weight > 0.0 && data.shards() > 0 => {
            matches!(data.shard_kind(0), ShardKind::File | ShardKind::Command)
        }
        _ => false,
    };
    let (streams, limit) =
        (sources.iter().zip(weights).filter(holds_one).count() as u64, descriptor_limit());
    if streams <= limit.saturating_sub(SPARE_DESCRIPTORS).max(limit / 2) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the Mix has {streams} streams, which must all stay open, but this process may open only \
         {limit} files; raise `ulimit -n`, or use uncompressed shards, which are indexed"
    )))
}

pub fn check_source(
    data: &Data,
    weight: f64,
    sources: usize,
    options: &LoaderOptions,
    ranks: Ranks,
) -> Result<()> {
    let cycles = options.steps_per_epoch.is_some();
    let problem = match data {
        Data::Streamed(_) if options.is_listed() => {
            "batch_sampler= needs indexed data: uncompressed files that can seek, URLs with index \
             files, and no where="
        }
        _ if sources > 1 && !cycles => "a Mix has no end of its own; pass steps_per_epoch=",
        Data::Streamed(_) if options.shuffle == Shuffling::Global => {
            "shuffle=\"global\" needs indexed data: uncompressed files that can seek, URLs with \
             index files, and no where="
        }
        Data::Streamed(_) if ranks.world_size > 1 && !cycles && options.last != Last::Uneven => {
            "ranks cannot know how much streamed or filtered data each has; pass steps_per_epoch=, \
             or for evaluation last=\"uneven\""
        }
        Data::Indexed(data) if cycles && data.count() == 0 && weight > 0.0 => {
            match data.corruption().first() {
                Some(corruption) => return Err(corruption.clone().into()),
                None => "steps_per_epoch cannot be filled from data with no samples",
            }
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem))
}
