//! The order of one pass over indexed data: blocks, lanes and windows.

use super::{Permutation, Purpose, Rng, length, share};

const BLOCK_BYTES: u64 = 1 << 20;
/// Blocks shrink rather than let a small window hold fewer than this.
const LEAST_BLOCKS_IN_WINDOW: u64 = 256;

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
        let block = BLOCK_BYTES.div_ceil(sample_bytes.max(1)).min(window / LEAST_BLOCKS_IN_WINDOW);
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
        Order { count, shuffle, blocks: permutation, short_at, windows: rng(Purpose::Window) }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The id of the `index`th sample in lane `lane` of `lanes`.
    #[inline]
    pub fn id(&self, lanes: u64, lane: u64, index: u64) -> u64 {
        let run = share(self.count, lanes, lane);
        match self.shuffle {
            Shuffle::None => run.start + index,
            Shuffle::Global => self.blocks.get(run.start + index),
            Shuffle::Windows { block, window } => {
                // Windows are equal, so that the last is not too small to mix well.
                let size = length(&run).div_ceil(length(&run).div_ceil(window));
                let start = index - index % size;
                let within = Permutation::new(
                    size.min(length(&run) - start),
                    self.windows.with(run.start + start),
                );
                let mut position = run.start + start + within.get(index % size);
                let missing = self.count.next_multiple_of(block) - self.count;
                if position >= (self.short_at + 1) * block - missing {
                    position += missing;
                }
                self.blocks.get(position / block) * block + position % block
            }
        }
    }
}
