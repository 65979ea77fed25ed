//! Which samples to fetch next, and with which neighbours.
//!
//! Every queued sample has a place: the bytes that come before it in the loop. The sample with
//! the lowest place is fetched next, with those of its neighbours in storage that are due within a
//! window of it. So a shuffled block is fetched once, in one piece, however it was shuffled, and
//! all that is held lies within a window of what is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How one source's samples may be put together.
#[derive(Clone)]
pub struct Merging {
    /// What a sample is expected to take in memory.
    pub cost: u64,
    /// The greatest difference between ids that are neighbours.
    pub reach: u64,
    /// The greatest difference between ids in a run.
    pub most: u64,
    /// The bounds of blocks that are fetched whole anyway, so that neither limit holds within one.
    pub blocks: Option<Arc<[u64]>>,
}

pub struct Run {
    pub source: usize,
    /// Ids in order, each with a place. An id has several if it is due several times.
    pub samples: Vec<(u64, u64)>,
}

impl Run {
    /// Each once.
    pub fn ids(&self) -> Vec<u64> {
        self.samples.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0).collect()
    }
}

#[derive(Default)]
pub struct ReadQueue {
    by_place: BTreeMap<u64, (usize, u64)>,
    by_id: BTreeSet<(usize, u64, u64)>,
}

impl ReadQueue {
    pub fn add(&mut self, place: u64, source: usize, id: u64) {
        self.by_place.insert(place, (source, id));
        self.by_id.insert((source, id, place));
    }

    pub fn next_place(&self) -> Option<u64> {
        self.by_place.keys().next().copied()
    }

    pub fn take_run(&mut self, window: u64, merging: impl Fn(usize) -> Merging) -> Option<Run> {
        let (&place, &(source, id)) = self.by_place.first_key_value()?;
        let Merging { reach, most, blocks, .. } = merging(source);
        let block =
            |id| blocks.as_ref().map_or(id, |all| all.partition_point(|&at| at <= id) as u64);
        let (mut samples, mut ends) = (Vec::new(), (id, id));
        let mut extend = |candidates: &mut dyn Iterator<Item = &(usize, u64, u64)>| {
            for &(_, id, other) in candidates {
                let (low, high) = (ends.0.min(id), ends.1.max(id));
                let is_far = high - low > most || (ends.0 - low).max(high - ends.1) > reach;
                if is_far && block(id) != block(id.clamp(ends.0, ends.1)) {
                    break;
                }
                if other - place <= window {
                    samples.push((id, other));
                    ends = (low, high);
                }
            }
        };
        extend(&mut self.by_id.range((source, id, 0)..(source + 1, 0, 0)));
        extend(&mut self.by_id.range((source, 0, 0)..(source, id, 0)).rev());
        samples.sort_unstable();
        // The next pass fetches the block again anyway.
        if blocks.is_some() {
            samples.dedup_by_key(|&mut (id, _)| id);
        }
        for &(id, place) in &samples {
            self.by_place.remove(&place);
            self.by_id.remove(&(source, id, place));
        }
        Some(Run { source, samples })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(order: &[u64], window: u64, reach: u64, most: u64) -> Vec<Vec<u64>> {
        let mut queue = ReadQueue::default();
        order.iter().zip(0..).for_each(|(&id, place)| queue.add(place, 0, id));
        let runs = std::iter::from_fn(|| {
            queue.take_run(window, |_| Merging { cost: 1, reach, most, blocks: None })
        });
        runs.map(|run| run.samples.iter().map(|&(id, _)| id).collect()).collect()
    }

    #[test]
    fn shuffled_blocks_come_whole_in_the_order_of_need() {
        assert_eq!(runs(&[11, 1, 12, 0, 10, 2], 9, 1, 9), [[10, 11, 12], [0, 1, 2]]);
    }

    #[test]
    fn a_run_ends_at_the_window_the_cap_or_a_gap() {
        assert_eq!(runs(&[0, 1, 2, 3], 1, 1, 9), [[0, 1], [2, 3]]);
        assert_eq!(runs(&[0, 1, 2, 3], 9, 1, 1), [[0, 1], [2, 3]]);
        assert_eq!(runs(&[0, 2, 5, 7], 9, 2, 9), [[0, 2], [5, 7]]);
        assert_eq!(runs(&[4, 4, 7, 4, 7], 1, 1, 9), [vec![4, 4], vec![7], vec![4], vec![7]]);
    }
}
