//! What is left of a pass after it was stopped, perhaps several times, and split among other ranks.

use serde::{Deserialize, Serialize};

use super::{Order, length, share};

/// A stop: `lanes` ranks had together taken `taken` samples from the fronts of their lanes, as
/// evenly as can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub lanes: u64,
    pub taken: u64,
}

/// After each cut the lanes' remainders are joined end to end and split anew, which keeps
/// neighbours in a window together.
#[derive(Clone, Debug)]
pub struct Pass {
    order: Order,
    cuts: Vec<Cut>,
    lanes: u64,
    remaining: u64,
    /// For each absent sample, how many that are present lie before it.
    gaps: Vec<u64>,
}

impl Pass {
    /// The cuts must not take more than there is.
    pub fn new(order: Order, cuts: Vec<Cut>, lanes: u64) -> Pass {
        let remaining = order.count() - cuts.iter().map(|cut| cut.taken).sum::<u64>();
        Pass { order, cuts, lanes, remaining, gaps: Vec::new() }
    }

    /// For an order over the samples that are not among `absent`, which is sorted.
    pub fn without(self, absent: &[u64]) -> Pass {
        Pass { gaps: absent.iter().zip(0..).map(|(id, before)| id - before).collect(), ..self }
    }

    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// The id of the `index`th sample of `lane`.
    pub fn id(&self, lane: u64, index: u64) -> u64 {
        let (lanes, lane, mut place) = self.before_cuts(lane, index);
        self.order.to_ids(lanes, lane, std::slice::from_mut(&mut place));
        self.past_gaps(place)
    }

    /// `id` for each of `indices`, several times as fast.
    pub fn ids(&self, lane: u64, indices: std::ops::Range<u64>) -> Vec<u64> {
        let places = Vec::from_iter(indices.map(|index| self.before_cuts(lane, index)));
        let mut ids = Vec::with_capacity(places.len());
        for same in places.chunk_by(|a, b| a.1 == b.1) {
            let ((lanes, lane, _), start) = (same[0], ids.len());
            ids.extend(same.iter().map(|&(.., index)| index));
            self.order.to_ids(lanes, lane, &mut ids[start..]);
        }
        ids.into_iter().map(|place| self.past_gaps(place)).collect()
    }

    fn past_gaps(&self, place: u64) -> u64 {
        place + self.gaps.partition_point(|&gap| gap <= place) as u64
    }

    /// The number of lanes, the lane and the index that the sample had when the pass began.
    #[inline]
    fn before_cuts(&self, mut lane: u64, mut index: u64) -> (u64, u64, u64) {
        let (mut count, mut lanes) = (self.remaining, self.lanes);
        for cut in self.cuts.iter().rev() {
            let position = share(count, lanes, lane).start + index;
            (count, lanes) = (count + cut.taken, cut.lanes);
            let left_before =
                |lane| share(count, lanes, lane).start - share(cut.taken, lanes, lane).start;
            let mut candidates = 0..lanes;
            while length(&candidates) > 1 {
                let middle = candidates.start.midpoint(candidates.end);
                if left_before(middle) <= position {
                    candidates.start = middle;
                } else {
                    candidates.end = middle;
                }
            }
            lane = candidates.start;
            index = length(&share(cut.taken, lanes, lane)) + position - left_before(lane);
        }
        (lanes, lane, index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampler::{Purpose, Rng, Shuffle};

    #[test]
    fn every_sample_comes_once_across_any_cuts() {
        for seed in 0..2000 {
            let mut rng = Rng::new(seed, Purpose::Sample);
            let count = rng.below(200);
            let windows = Shuffle::Windows { block: 1 + rng.below(9), window: 1 + rng.below(60) };
            let shuffle = [Shuffle::None, Shuffle::Global, windows, windows][rng.below(4) as usize];
            let order = Order::new(count, shuffle, seed, [0, 0]);
            let (mut seen, mut cuts) = (Vec::new(), Vec::new());
            for stops_left in (0..1 + rng.below(4)).rev() {
                let lanes = 1 + rng.below(9);
                let pass = Pass::new(order.clone(), cuts.clone(), lanes);
                let taken = if stops_left == 0 {
                    pass.remaining()
                } else {
                    rng.below(pass.remaining() + 1)
                };
                seen.extend((0..taken).map(|n| pass.id(n % lanes, n / lanes)));
                let own = 0..length(&share(pass.remaining(), lanes, 0));
                assert!(pass.ids(0, own.clone()).into_iter().eq(own.map(|n| pass.id(0, n))));
                cuts.push(Cut { lanes, taken });
            }
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..count), "seed {seed}");
        }
    }
}
