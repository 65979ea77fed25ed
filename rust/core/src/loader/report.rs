//! A loader's statistics, as numbers and in words: what sets the pace, and what to try.

use std::sync::atomic::Ordering::Relaxed;

use super::Config;
use super::stats::Received;
use crate::source::{Data, ShardKind};
use crate::wording::Term;

/// A consumer that waits for less of its time is not held up.
const MIN_WAIT_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Read,
    Decode,
    Resize,
    Augment,
    Python,
    Batching,
    Consumer,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Stage::Read => "read",
            Stage::Decode => "decode",
            Stage::Resize => "resize",
            Stage::Augment => "augment",
            Stage::Python => "python",
            Stage::Batching => "batching",
            Stage::Consumer => "consumer",
        }
    }

    /// `stream` is the kind of the first streamed shard, if there is one.
    fn advice(self, stream: Option<ShardKind>) -> String {
        let cache = Term("cache_dir=", "--cache-dir");
        let scaled = Term("scaled_decode=True", "--scaled-decode");
        match self {
            Stage::Read if stream == Some(ShardKind::Object) => {
                "try several functions or files, which are read at once, or write the samples to shards"
            }
            Stage::Read if stream.is_some() => {
                return format!("try uncompressed shards with index files, more and smaller shards, or {cache} \
                 for URLs");
            }
            Stage::Read => return format!("try a larger read_ahead=, a faster disk, or {cache} for URLs"),
            Stage::Decode => {
                return format!("more cores help, and for large images so do {scaled} and shards made \
                 smaller with transform");
            }
            Stage::Resize => {
                "more cores help, and so do a smaller size, uint8 output, and shards made smaller \
                 with transform"
            }
            Stage::Augment => "more cores help, and so do fewer augmentations",
            Stage::Python => {
                "apply= and map= use several cores only where they release the GIL; try a field or \
                 a NumPy call in their place"
            }
            Stage::Batching => {
                "the threads mostly wait; if samples are small, try a larger batch size"
            }
            Stage::Consumer => {
                "batches are ready when they are wanted, so a faster loader gains nothing"
            }
        }.into()
    }
}

/// Each with its seconds, summed over the threads.
fn stages(config: &Config) -> [(Stage, f64); 5] {
    let work = &config.work;
    [
        (Stage::Read, work.read.seconds()),
        (Stage::Decode, work.decode.seconds()),
        (Stage::Resize, work.resize.seconds()),
        (Stage::Augment, work.augment.seconds()),
        (Stage::Python, work.python.seconds()),
    ]
}

pub fn slowest_stage(config: &Config, received: Received) -> Stage {
    let (elapsed, waited) = (received.in_loops.as_secs_f64(), received.waited.as_secs_f64());
    slowest(&stages(config), elapsed, waited, config.threads)
}

fn slowest(stages: &[(Stage, f64)], elapsed: f64, waited: f64, threads: usize) -> Stage {
    let total: f64 = stages.iter().map(|(_, seconds)| seconds).sum();
    let busiest = stages.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    match busiest {
        _ if waited < MIN_WAIT_SHARE * elapsed => Stage::Consumer,
        Some(&(stage, _)) if total >= waited * threads as f64 / 2.0 => stage,
        // One thread that waits for a stream starves the rest on a small share of the total.
        _ if stages[0].1 >= waited / 2.0 => Stage::Read,
        _ => Stage::Batching,
    }
}

pub fn report(config: &Config, received: Received) -> String {
    let Config { description, work, pools, cache, sources, .. } = config;
    if received.batches == 0 {
        return format!("{description}\nNo batch has been taken yet.");
    }
    let (samples, elapsed) = (received.samples as f64, received.in_loops.as_secs_f64());
    let (rate, waiting) = (samples / elapsed, 100.0 * received.waited.as_secs_f64() / elapsed);
    let times = stages(config).into_iter().filter(|&(_, seconds)| seconds > 0.0);
    let times =
        times.map(|(stage, seconds)| format!("{} {:.1} us", stage.name(), 1e6 * seconds / samples));
    let memory = [
        ("batches", pools.iter().map(|pool| pool.peak_bytes()).sum()),
        ("read-ahead", work.read_ahead_bytes.load(Relaxed)),
        ("the shuffle buffer", work.shuffle_bytes.iter().map(|bytes| bytes.load(Relaxed)).sum()),
        ("the cache", cache.as_ref().map_or(0, |cache| cache.figures().0)),
    ];
    let memory = memory.into_iter().enumerate().filter(|&(n, (_, bytes))| n == 0 || bytes > 0);
    let memory = memory.map(|(_, (what, bytes))| format!("{:.1} MB in {what}", bytes as f64 / 1e6));
    let stage = slowest_stage(config, received);
    let advice = stage.advice(sources.iter().find_map(|data| match data {
        Data::Streamed(data) if data.shards() > 0 => Some(data.shard_kind(0)),
        _ => None,
    }));
    let is_worth_it =
        stage == Stage::Decode && work.unoptimized_jpegs.load(Relaxed) > received.samples / 10;
    let optimize = "\nMany JPEGs are progressive or lack restart markers: transform(optimize_jpeg=True) rewrites them without loss, so that crops of them decode faster.";
    let optimize = if is_worth_it { optimize } else { "" };
    let grouping = config.grouping.as_ref();
    let cost =
        grouping.and_then(|own| own.cost(&sources[0], &config.options, config.window_bytes()));
    let cost = cost.map_or(String::new(), |own| format!("\n{own}"));
    format!(
        "{rate:.0} samples/s with threads={}, and the loop waited for {waiting:.0}% of its time.\n\
         {description}\n\
         Time for each sample, over all threads: {}.\n\
         Memory: up to {}.\n\
         Limited by {}: {advice}.{optimize}{cost}",
        config.threads,
        Vec::from_iter(times).join(", "),
        Vec::from_iter(memory).join(", "),
        stage.name(),
    )
}

pub enum Figure {
    Count(u64),
    Seconds(f64),
}

/// The samples that `where=` has left out, and those that came from the memory cache.
pub fn read_counts(config: &Config) -> (u64, u64) {
    (config.work.filtered.load(Relaxed), config.cache.as_ref().map_or(0, |cache| cache.figures().1))
}

pub fn figures(
    config: &Config,
    received: Received,
    (filtered, cache_hits): (u64, u64),
) -> Vec<(&'static str, Figure)> {
    let Config { work, pools, threads, cache, block_caches, .. } = config;
    let cache_bytes = cache.as_ref().map_or(0, |cache| cache.figures().0);
    vec![
        ("samples", Figure::Count(received.samples)),
        ("batches", Figure::Count(received.batches)),
        ("skipped", Figure::Count(received.skipped)),
        ("filtered", Figure::Count(filtered)),
        ("cache_bytes", Figure::Count(cache_bytes)),
        ("cache_hits", Figure::Count(cache_hits)),
        (
            "chunks_decoded",
            Figure::Count(block_caches.iter().map(|cache| cache.blocks_decoded()).sum()),
        ),
        ("threads", Figure::Count(*threads as u64)),
        ("buffers_allocated", Figure::Count(pools.iter().map(|pool| pool.allocations()).sum())),
        ("jpegs_native", Figure::Count(work.own_jpegs.load(Relaxed))),
        ("jpegs_libjpeg_turbo", Figure::Count(work.turbo_jpegs.load(Relaxed))),
        ("lenient_images", Figure::Count(work.lenient_images.load(Relaxed))),
        ("read_seconds", Figure::Seconds(work.read.seconds())),
        ("decode_seconds", Figure::Seconds(work.decode.seconds())),
        ("resize_seconds", Figure::Seconds(work.resize.seconds())),
        ("augment_seconds", Figure::Seconds(work.augment.seconds())),
        ("python_seconds", Figure::Seconds(work.python.seconds())),
        ("serial_seconds", Figure::Seconds(work.serial.seconds())),
        ("wait_seconds", Figure::Seconds(received.waited.as_secs_f64())),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slowest_stage_of_eight_threads_in_ten_seconds() {
        let of = |[read, decode, resize]: [f64; 3], waited| {
            let stages = [(Stage::Read, read), (Stage::Decode, decode), (Stage::Resize, resize)];
            slowest(&stages, 10.0, waited, 8)
        };
        assert_eq!(of([1.0, 50.0, 25.0], 10.0), Stage::Decode);
        assert_eq!(of([1.0, 25.0, 50.0], 2.0), Stage::Resize);
        assert_eq!(of([60.0, 9.0, 9.0], 10.0), Stage::Read);
        assert_eq!(of([9.0, 15.0, 5.0], 10.0), Stage::Read);
        assert_eq!(of([1.0, 2.0, 1.0], 10.0), Stage::Batching);
        assert_eq!(of([1.0, 50.0, 25.0], 0.1), Stage::Consumer);
    }
}
