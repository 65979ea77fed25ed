//! Which samples make step n. Everything here is a pure function of its arguments.
//!
//! Saved states depend on these functions: a change to any result needs a new [`OrderVersion`].

mod cycle;
mod mixer;
mod order;
mod pass;
mod permutation;
mod plan;
mod rng;
mod steps;
mod version;

pub use cycle::{Cursor, Stop};
pub use mixer::{Mixer, Rounds};
pub use order::{Order, Shuffle};
pub use pass::{Cut, Pass};
pub use permutation::Permutation;
pub use plan::{Plan, Ratios, Slicing, weighted};
pub use rng::{Purpose, Rng};
pub use steps::{Last, Steps};
pub use version::OrderVersion;

/// For each of `count` samples, whether it is among `held` that `seed` picks. Users keep seeds for
/// years, so the result must not change.
pub fn held_out(count: u64, held: u64, seed: u64) -> Vec<bool> {
    let order = Permutation::new(count, Rng::new(seed, Purpose::Split));
    (0..count).map(|id| order.get(id) < held).collect()
}

/// Whether a sample is in the `share` that `seed` picks, by the hash of its key alone. Nor must this change.
pub fn is_held_out(key_hash: u64, share: f64, seed: u64) -> bool {
    Rng::new(seed, Purpose::Split).with(key_hash).unit() < share
}

/// The part of `0..count` that is lane `lane`'s, of `lanes`. The first lanes get one more.
fn share(count: u64, lanes: u64, lane: u64) -> std::ops::Range<u64> {
    let start = |lane: u64| lane * (count / lanes) + lane.min(count % lanes);
    start(lane)..start(lane + 1)
}

fn length(range: &std::ops::Range<u64>) -> u64 {
    range.end - range.start
}
