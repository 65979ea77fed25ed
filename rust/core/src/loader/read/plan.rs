//! How a loader's `read_ahead` bytes are spent.

use super::queue::Merging;
use crate::loader::{Config, Shuffling};
use crate::source::Storage;

/// The most that local data gets by default. Remote data gets it beyond a window, since requests are dear.
const LEAD_BYTES: u64 = 128 << 20;
/// About a tenth of a second of decoding. More only costs page faults.
const LOCAL_BYTES_FOR_EACH_THREAD: u64 = 16 << 20;
/// What keeping track of a sample or a step costs.
pub const OVERHEAD_BYTES: u64 = 512;
/// Reads at once, until more prove faster.
const FIRST_READS: usize = 64;
const RUN_BYTES: u64 = 8 << 20;
/// The first batch needs a run for nearly every sample, so these are shorter.
const SHUFFLED_RUN_BYTES: u64 = 2 << 20;

pub struct ReadPlan {
    /// For each source that can gain from being read ahead.
    pub merging: Vec<Option<Merging>>,
    /// Neighbours in storage are fetched together if they are due within so many bytes.
    pub window: u64,
    /// What may be held beyond that.
    pub lead: u64,
    pub first_concurrency: usize,
    /// What may be on its way at once. A block takes three times its size while it is decoded.
    pub max_in_flight: u64,
}

impl ReadPlan {
    /// Each of `workers` takes its share.
    pub fn new(config: &Config, workers: u64) -> ReadPlan {
        let options = &config.options;
        let is_shuffled = options.shuffle != Shuffling::None;
        let run_bytes = if is_shuffled { SHUFFLED_RUN_BYTES } else { RUN_BYTES };
        let (mut merging, mut all_bytes, mut max_cost) = (Vec::new(), 0u64, 0);
        for (source, data) in config.sources.iter().enumerate() {
            let (Storage::Local { reach } | Storage::Remote { reach }) = config.storage[source]
            else {
                merging.push(None);
                continue;
            };
            let (bytes, count) =
                (config.sample_bytes[source], data.indexed().map_or(0, |data| data.count()));
            let cost = bytes + OVERHEAD_BYTES;
            all_bytes = all_bytes.saturating_add(cost.saturating_mul(count));
            max_cost = max_cost.max(cost);
            let is_remote = matches!(config.storage[source], Storage::Remote { .. });
            let blocks = config.stored_blocks(source).filter(|_| is_remote).cloned();
            // Of a neighbouring block, only some samples might be due.
            let most = if blocks.is_some() && is_shuffled { 0 } else { run_bytes / bytes.max(1) };
            merging.push(Some(Merging { cost, reach, most, blocks }));
        }
        let window = match options.shuffle {
            Shuffling::Window => config.window_bytes(),
            _ => LEAD_BYTES,
        };
        let window = window.min(all_bytes / config.ranks.world_size);
        let default = match config.has_remote_source() {
            true => LEAD_BYTES + window,
            false => LEAD_BYTES.min(LOCAL_BYTES_FOR_EACH_THREAD * config.threads as u64),
        };
        // With less than the window, blocks would be fetched again and again.
        let needs_window = merging.iter().flatten().any(|own| own.blocks.is_some());
        let beside = if needs_window && is_shuffled { window } else { 0 };
        let share = if beside > 0 { 2 } else { 1 }; // The rest is for decoding them.
        let budget =
            options.read_ahead.map_or(default, |bytes| bytes.min(1 << 60) / share + beside);
        let has_window = beside > 0 || options.read_ahead.is_none() && config.has_remote_source();
        let window =
            if has_window { window } else { window.min(budget - LEAD_BYTES.min(budget / 2)) };
        // Small data that is cycled through would otherwise be queued thousands of times over.
        let few_batches = max_cost.saturating_mul(8 * options.batch_size as u64);
        let lead = ((budget - window) / workers).min((all_bytes / workers).max(few_batches));
        let first_concurrency = FIRST_READS / (workers as usize).min(4);
        let max_in_flight =
            if beside > 0 { (window / 8 / workers).max(lead / 2) } else { u64::MAX };
        ReadPlan { merging, window: window / workers, lead, first_concurrency, max_in_flight }
    }
}
