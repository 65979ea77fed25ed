//! Groups the samples of a pass into steps: by their proportions, or within a budget.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Last, Rng, Steps, length, share};
use crate::{Error, Result};

/// A rank sorts about so many batches' samples by length. More save little padding, and are further
/// apart in storage.
const BATCHES_IN_POOL: f64 = 128.0;
const MIN_POOL: usize = 2048;

/// How a pass is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slicing {
    pub lanes: u64,
    pub batch: u64,
    pub last: Last,
}

/// The proportions of the buckets, as rising widths over heights.
#[derive(Clone, Debug)]
pub struct Ratios(pub Vec<f32>);

impl Ratios {
    /// On a logarithmic scale. The middle one for a NaN.
    pub fn nearest(&self, ratio: f32) -> usize {
        let (all, square) = (&self.0, ratio * ratio);
        let below = all.partition_point(|&own| own <= ratio).saturating_sub(1);
        match all.get(below + 1) {
            _ if ratio.is_nan() => all.len() / 2,
            Some(above) if square > all[below] * above => below + 1,
            _ => below,
        }
    }
}

#[derive(Default)]
pub struct Plan {
    lanes: usize,
    /// The ids of each bucket.
    groups: Vec<Vec<u32>>,
    /// For each step, its group, and for each of its lanes a part of that.
    group_of: Vec<u16>,
    parts: Vec<Range<u32>>,
}

impl Plan {
    /// `line` has the lanes of the pass end to end. Each bucket is split among the ranks in that
    /// order, and all buckets advance at one pace, so that a rank still reads on through its lane.
    pub fn of_buckets(
        line: Vec<u32>,
        ratios: &Ratios,
        ratio_of: impl Fn(u32) -> f32,
        Slicing { lanes, batch, last }: Slicing,
        mut rng: Option<Rng>,
    ) -> Result<Plan> {
        let buckets = Vec::from_iter(line.iter().map(|&id| ratios.nearest(ratio_of(id)) as u8));
        let mut counts = vec![0; ratios.0.len()];
        buckets.iter().for_each(|&own| counts[usize::from(own)] += 1);
        let mut groups = Vec::from_iter(counts.into_iter().map(Vec::with_capacity));
        line.into_iter().zip(buckets).for_each(|(id, own)| groups[usize::from(own)].push(id));
        join_small(&mut groups, ratios, if last == Last::Drop { lanes * batch } else { lanes });
        if batch == 1 && matches!(last, Last::Short | Last::Uneven) {
            pass_on_remainders(&mut groups, lanes as usize);
        }
        let (mut cuts, mut timed) = (Vec::new(), Vec::new());
        for (number, group) in groups.iter().enumerate() {
            let steps = |last| Steps::new(group.len() as u64, lanes, batch, last);
            let own = match last {
                Last::Uneven => steps(Last::Short).or_else(|_| steps(last))?,
                _ => steps(last)?,
            };
            timed.extend((0..own.count).map(|step| {
                let time = (step as f64 + rng.as_mut().map_or(0.5, Rng::unit)) / own.count as f64;
                let is_partial = own.range(lanes - 1, step).is_empty();
                (if is_partial { f32::MAX } else { time as f32 }, step as u32, number as u16)
            }));
            cuts.push(own);
        }
        timed.sort_unstable_by_key(|&(time, step, group)| (time.to_bits(), step, group));
        let mut plan = Plan { lanes: lanes as usize, groups, ..Plan::default() };
        for (_, step, group) in timed {
            let count = plan.groups[usize::from(group)].len() as u64;
            plan.group_of.push(group);
            plan.parts.extend((0..lanes).map(|lane| {
                let own = cuts[usize::from(group)].range(lane, step.into());
                let first = share(count, lanes, lane).start;
                (first + own.start) as u32..(first + own.end) as u32
            }));
        }
        Ok(plan)
    }

    /// Each rank sorts a pool of its lane by length and cuts that into batches. A step has the
    /// same place in every rank's pool, and so like lengths. No length may be above `total`.
    pub fn of_budget(
        mut line: Vec<u32>,
        total: f64,
        length_of: impl Fn(u32) -> f32,
        Slicing { lanes, batch, last }: Slicing,
        mut rng: Option<Rng>,
    ) -> Result<Plan> {
        let count = line.len() as u64;
        let pool = Plan::pool(total, line.iter().map(|&id| length_of(id)), batch) as u64;
        let cut = |line: &mut [u32], Range { start, end }: Range<u64>| {
            line[start as usize..end as usize].sort_by_cached_key(|&id| !length_of(id).to_bits());
            let (mut all, mut at) = (Vec::new(), start);
            while at < end {
                let fitting = (total / f64::from(length_of(line[at as usize]))).min(batch as f64);
                let next = end.min(at + (fitting as u64).max(1));
                all.push(std::mem::replace(&mut at, next) as u32..next as u32);
            }
            all
        };
        let pools = (count / lanes / pool).max(1);
        let (mut plan, mut partial) =
            (Plan { lanes: lanes as usize, ..Plan::default() }, Vec::new());
        for pool in 0..pools {
            let mut batches = Vec::from_iter((0..lanes).map(|lane| {
                let lane = share(count, lanes, lane);
                let own = share(length(&lane), pools, pool);
                cut(&mut line, lane.start + own.start..lane.start + own.end)
            }));
            let most = batches.iter().map(Vec::len).max().unwrap_or(0);
            batches.iter_mut().for_each(|own| split_until(own, most));
            let least = batches.iter().map(Vec::len).min().unwrap_or(0);
            let mut order = Vec::from_iter(0..least);
            rng.iter_mut().for_each(|rng| rng.shuffle(&mut order));
            let parts = |step| batches.iter().map(move |own: &Vec<_>| own.get(step).cloned());
            plan.parts.extend(order.into_iter().flat_map(parts).flatten());
            partial.extend((least..most).flat_map(parts).map(Option::unwrap_or_default));
        }
        if last == Last::Short && !partial.is_empty() {
            // Where most samples fill a batch, the ranks can only be evened out over all lanes.
            let mut all = cut(&mut line, 0..count);
            let wanted = all.len().next_multiple_of(plan.lanes);
            split_until(&mut all, wanted);
            if all.len() < wanted {
                return Err(Error::invalid(format!(
                    "{count} samples cannot give {lanes} ranks the same number of batches within \
                     the Budget with none empty; pass last=\"pad\" or last=\"drop\""
                )));
            }
            let mut steps = Vec::from_iter(all.chunks(plan.lanes));
            rng.iter_mut().for_each(|rng| rng.shuffle(&mut steps));
            plan.parts = steps.concat();
        } else if last != Last::Drop {
            plan.parts.extend(partial);
        }
        Ok(Plan { group_of: vec![0; plan.parts.len() / plan.lanes], groups: vec![line], ..plan })
    }

    /// The samples that a rank sorts at once under a budget.
    pub fn pool(total: f64, lengths: impl ExactSizeIterator<Item = f32>, batch: u64) -> usize {
        let count = lengths.len() as f64;
        let mean_length = lengths.map(f64::from).sum::<f64>() / count;
        ((BATCHES_IN_POOL * (total / mean_length).min(batch as f64)) as usize).max(MIN_POOL)
    }

    pub fn steps(&self) -> u64 {
        self.group_of.len() as u64
    }

    /// Without the last ones, in which it has no sample.
    pub fn steps_of(&self, lane: u64) -> u64 {
        (1..=self.steps()).rfind(|step| !self.ids(lane, step - 1).is_empty()).unwrap_or(0)
    }

    pub fn bucket(&self, step: u64) -> usize {
        self.group_of[step as usize].into()
    }

    pub fn ids(&self, lane: u64, step: u64) -> &[u32] {
        let Range { start, end } = self.parts[step as usize * self.lanes + lane as usize];
        &self.groups[self.bucket(step)][start as usize..end as usize]
    }

    /// Those of all lanes before `step`.
    pub fn taken(&self, step: u64) -> impl Iterator<Item = &u32> {
        let lanes = self.lanes as u64;
        (0..step * lanes).flat_map(move |at| self.ids(at % lanes, at / lanes))
    }
}

/// Each bucket with fewer than `least` samples joins the nearest that has any, the smallest first.
fn join_small(groups: &mut [Vec<u32>], Ratios(ratios): &Ratios, least: u64) {
    loop {
        let used = (0..groups.len()).filter(|&at| !groups[at].is_empty());
        let smallest = used.clone().min_by_key(|&at| groups[at].len());
        let Some(small) = smallest.filter(|&at| (groups[at].len() as u64) < least) else { return };
        let distance = |at: usize| ratios[at.max(small)] / ratios[at.min(small)];
        let others = used.filter(|&at| at != small);
        let Some(nearest) = others.min_by_key(|&at| distance(at).to_bits()) else { return };
        let moved = std::mem::take(&mut groups[small]);
        groups[nearest].extend(moved);
    }
}

/// A batch of one cannot be short, so what does not divide goes on to the next bucket.
fn pass_on_remainders(groups: &mut [Vec<u32>], lanes: usize) {
    let used = Vec::from_iter((0..groups.len()).filter(|&at| !groups[at].is_empty()));
    for pair in used.windows(2) {
        let kept = groups[pair[0]].len() / lanes * lanes;
        let moved = groups[pair[0]].split_off(kept);
        groups[pair[1]].extend(moved);
    }
}

/// Halves the batches with the most samples until there are `count`, or none can be halved.
fn split_until(batches: &mut Vec<Range<u32>>, count: usize) {
    while batches.len() < count
        && let Some((at, own)) = batches.iter().cloned().enumerate().max_by_key(|own| own.1.len())
        && own.len() > 1
    {
        let middle = own.start.midpoint(own.end);
        batches.splice(at..=at, [own.start..middle, middle..own.end]);
    }
}

/// As many ids as there are `weights`, in random order. Each comes as often as its weight says,
/// rounded up or down at random.
pub fn weighted(weights: &[f64], mut rng: Rng) -> Vec<u32> {
    let mut order = Vec::from_iter(0..weights.len() as u32);
    order.retain(|&id| weights[id as usize] > 0.0);
    rng.shuffle(&mut order);
    let (count, mut line) = (weights.len(), Vec::with_capacity(weights.len()));
    let (sum, mut due) = (weights.iter().sum::<f64>(), rng.unit());
    for &id in &order {
        due += weights[id as usize] / sum * count as f64;
        line.resize((due as usize).min(count), id);
    }
    // The sum may have been rounded down.
    line.resize(count, order.last().copied().unwrap_or(0));
    rng.shuffle(&mut line);
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampler::Purpose;

    #[test]
    fn every_sample_comes_once_and_no_batch_is_empty_or_too_large() {
        let ratios = Ratios(vec![0.5, 0.8, 1.0, 1.5, 3.0]);
        for seed in 0..2000 {
            let mut rng = Rng::new(seed, Purpose::Sample);
            let (lanes, batch) = (1 + rng.below(5), 1 + rng.below(6));
            let count = lanes * rng.below(30) + rng.below(lanes) * u64::from(batch > 1);
            let values = Vec::from_iter((0..count).map(|_| rng.between(0.3, 3.0) as f32));
            let (line, value) = (Vec::from_iter(0..count as u32), |id| values[id as usize]);
            let (slicing, is_budget) = (Slicing { lanes, batch, last: Last::Short }, seed % 2 == 0);
            let plan = match is_budget {
                true => Plan::of_budget(line.clone(), 6.0, value, slicing, Some(rng)),
                false => Plan::of_buckets(line.clone(), &ratios, value, slicing, Some(rng)),
            };
            let Ok(plan) = plan else {
                assert!(count < lanes, "seed {seed}");
                continue;
            };
            let mut seen = Vec::from_iter(plan.taken(plan.steps()).copied());
            seen.sort_unstable();
            assert_eq!(seen, line, "seed {seed}");
            for ids in (0..plan.steps() * lanes).map(|at| plan.ids(at % lanes, at / lanes)) {
                assert!((1..=batch as usize).contains(&ids.len()), "seed {seed}");
                assert!(!is_budget || ids.iter().all(|&id| value(id) * ids.len() as f32 <= 6.0));
            }
        }
    }
}
