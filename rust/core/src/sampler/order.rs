//! The order of one pass over indexed data: blocks, lanes and windows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::{Permutation, Purpose, Rng, length, share};

const BLOCK_BYTES: u64 = 1 << 20;
/// Blocks shrink rather than let a small window hold fewer than this.
const MIN_BLOCKS_IN_WINDOW: u64 = 256;
/// With fewer blocks, a rank would get nearly the same samples in every pass.
const MIN_BLOCKS_FOR_LANES: usize = 4;
const MIN_CHAINS_IN_TURN: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    None,
    /// Sizes are in samples.
    Windows {
        block: u64,
        window: u64,
    },
    Global,
}

impl Shuffle {
    /// Shuffles within about `window_bytes` of `count` samples of `sample_bytes` each.
    pub fn within(window_bytes: u64, count: u64, sample_bytes: u64) -> Shuffle {
        let window = (window_bytes / sample_bytes.max(1)).max(1);
        if count <= window {
            return Shuffle::Global;
        }
        let block = BLOCK_BYTES.div_ceil(sample_bytes.max(1)).min(window / MIN_BLOCKS_IN_WINDOW);
        Shuffle::Windows { block: block.max(1), window }
    }
}

/// Lays the blocks out in random order, cuts that line into one lane for each rank, and shuffles
/// each lane window by window.
#[derive(Clone, Debug)]
pub struct Order {
    count: u64,
    shuffle: Shuffle,
    blocks: Permutation,
    /// Where the last block, which may be short, landed.
    short_at: u64,
    /// For blocks of uneven length, in their order: where each begins in the line, and its first id.
    line: Option<Arc<[(u64, u64)]>>,
    windows: Rng,
}

impl Order {
    /// `key` tells apart the passes, and the sources of a mix.
    pub fn new(count: u64, shuffle: Shuffle, seed: u64, key: [u64; 2]) -> Order {
        let rng = |purpose| Rng::new(seed, purpose).with(key[0]).with(key[1]);
        let blocks = match shuffle {
            Shuffle::Windows { block, .. } => count.div_ceil(block),
            _ => count,
        };
        let permutation = Permutation::new(blocks, rng(Purpose::Blocks));
        let short_at = blocks.checked_sub(1).map_or(0, |last| permutation.find(last));
        Order {
            count,
            shuffle,
            blocks: permutation,
            short_at,
            line: None,
            windows: rng(Purpose::Window),
        }
    }

    /// For the blocks between `bounds`, of which a window has about `in_window`. Unlike `new`, it
    /// takes time for each block.
    pub fn of_blocks(bounds: &[u64], in_window: u64, seed: u64, key: [u64; 2]) -> Order {
        let (blocks, count) = (bounds.len() as u64 - 1, bounds[bounds.len() - 1]);
        if blocks <= in_window.max(1) {
            return Order::new(count, Shuffle::Global, seed, key);
        }
        let shuffle = Shuffle::Windows { block: 1, window: count / blocks * in_window.max(1) };
        let order = Order::new(blocks, shuffle, seed, key);
        let line = (0..blocks).map(|n| order.blocks.get(n) as usize).scan(0, |end, block| {
            let start = std::mem::replace(end, *end + bounds[block + 1] - bounds[block]);
            Some((start, bounds[block]))
        });
        Order { count, line: Some(line.collect()), ..order }
    }

    /// Like `of_blocks`, where `chains` has the first id of each run of blocks that is cheapest to
    /// read in order. A window's worth of chains are open at once, and give their blocks in turn.
    pub fn of_chains(
        bounds: &[u64],
        chains: &[u64],
        in_window: u64,
        seed: u64,
        key: [u64; 2],
    ) -> Order {
        let (blocks, count, in_window) =
            (bounds.len() - 1, bounds[bounds.len() - 1], in_window.max(1));
        if blocks < MIN_BLOCKS_FOR_LANES && blocks as u64 <= in_window {
            return Order::new(count, Shuffle::Global, seed, key);
        }
        // Few long chains would put the same blocks together in every pass.
        let longest = (blocks as u64 / in_window / MIN_CHAINS_IN_TURN).max(1) as usize;
        let (mut runs, mut starts) = (Vec::<Range<usize>>::new(), chains.iter().peekable());
        for (block, first) in bounds[..blocks].iter().enumerate() {
            match (starts.next_if_eq(&first), runs.last_mut()) {
                (None, Some(run)) if run.len() < longest => run.end += 1,
                _ => runs.push(block..block + 1),
            }
        }
        let window = (u128::from(count) * u128::from(in_window) / blocks as u128).min(count.into());
        let order = Order::new(
            runs.len() as u64,
            Shuffle::Windows { block: 1, window: window as u64 },
            seed,
            key,
        );
        let mut waiting =
            (0..runs.len() as u64).map(|n| runs[order.blocks.get(n) as usize].clone());
        let mut open: VecDeque<_> = waiting.by_ref().take(in_window as usize).collect();
        let (mut line, mut end) = (Vec::with_capacity(blocks), 0);
        while let Some(Range { start: block, end: last }) = open.pop_front() {
            line.push((end, bounds[block]));
            end += bounds[block + 1] - bounds[block];
            open.extend(
                Some(block + 1..last).filter(|rest| !rest.is_empty()).or_else(|| waiting.next()),
            );
        }
        Order { count, line: Some(line.into()), ..order }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Turns indices within lane `lane` of `lanes` into the ids of those samples.
    pub fn to_ids(&self, lanes: u64, lane: u64, values: &mut [u64]) {
        let run = share(self.count, lanes, lane);
        let Shuffle::Windows { block, window } = self.shuffle else {
            values.iter_mut().for_each(|index| *index += run.start);
            if self.shuffle == Shuffle::Global {
                self.blocks.get_all(values);
            }
            return;
        };
        let mut rest = &mut *values;
        while let Some(&first) = rest.first() {
            // Windows are equal, so that the last is not too small to mix well.
            let size = length(&run).div_ceil(length(&run).div_ceil(window));
            let start = first - first % size;
            let within = start..length(&run).min(start + size);
            let count = rest.iter().take_while(|index| within.contains(index)).count();
            let own = rest.split_off_mut(..count.max(1)).expect("they were counted");
            own.iter_mut().for_each(|index| *index -= start);
            Permutation::new(length(&within), self.windows.with(run.start + start)).get_all(own);
            own.iter_mut().for_each(|position| *position += run.start + start);
        }
        let missing = self.count.next_multiple_of(block) - self.count;
        for position in values {
            *position = match &self.line {
                Some(line) => {
                    let (start, id) = line[line.partition_point(|(at, _)| at <= position) - 1];
                    id + *position - start
                }
                None => {
                    let is_after_short = *position >= (self.short_at + 1) * block - missing;
                    let position = *position + u64::from(is_after_short) * missing;
                    self.blocks.get(position / block) * block + position % block
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_give_every_sample_once_and_their_blocks_in_order() {
        for seed in 0..200 {
            let mut rng = Rng::new(seed, Purpose::Sample);
            let mut bounds = vec![0];
            (0..rng.below(90)).for_each(|n| bounds.push(bounds[n as usize] + 1 + rng.below(9)));
            let chains: Vec<_> = bounds[..bounds.len() - 1].iter().copied().step_by(3).collect();
            let (in_window, lanes) = (rng.below(7), 1 + rng.below(4));
            let order = Order::of_chains(&bounds, &chains, in_window, seed, [0, 0]);
            let lane = |lane| {
                let mut own = Vec::from_iter(0..length(&share(order.count, lanes, lane)));
                order.to_ids(lanes, lane, &mut own);
                own
            };
            let mut ids: Vec<_> = (0..lanes).flat_map(lane).collect();
            ids.sort_unstable();
            assert!(ids.into_iter().eq(0..bounds[bounds.len() - 1]), "seed {seed}");
            if bounds.len() as u64 > 12 * in_window.max(1) {
                let place =
                    |first| order.line.as_ref().unwrap().iter().position(|own| own.1 == first);
                let mut runs = bounds[..bounds.len() - 1].chunks(3);
                assert!(runs.all(|run| run.iter().map(|&first| place(first)).is_sorted()));
            }
        }
    }
}
