//! The first samples of a stream that every rank reads whole, as hashes that ranks can compare.
//!
//! Each rank keeps every nth sample of such a stream, which divides the data only if all see the
//! same samples in the same order. No fingerprint can tell that of an iterable or a pipe.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Outputs;
use crate::source::Sample;

pub const HEAD_SAMPLES: u64 = 32;

/// By source.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heads(BTreeMap<usize, Head>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    pass: u64,
    /// The hashes of each sample's value, by name. The empty name is that of the keys.
    columns: BTreeMap<String, Vec<u64>>,
}

impl Heads {
    /// Notes sample `number` of a pass. Number 0 begins anew.
    pub(super) fn record(
        &mut self,
        source: usize,
        (pass, number): (u64, u64),
        sample: &dyn Sample,
        outputs: &Outputs,
    ) {
        let head = self.0.entry(source).or_default();
        if number == 0 {
            *head = Head { pass, ..Head::default() };
        }
        // A sample without a key goes by its number, on which any two streams agree.
        let (key, is_number) = (sample.key(), |byte: &u8| byte.is_ascii_digit() || *byte == b'/');
        let is_shard_and_number =
            sample.place().url.is_none() && key.contains(&b'/') && key.iter().all(is_number);
        let has_key = key != number.to_string().as_bytes() && !is_shard_and_number;
        let key = if has_key { sample.identity() } else { 0 };
        head.columns.entry(String::new()).or_default().push(key);
        let values = outputs.values(sample).unwrap_or_default();
        for (at, name) in outputs.names.exact().into_iter().enumerate() {
            let hash = values.get(at).copied().flatten().map_or(0, |value| xxh3_64(value.bytes()));
            head.columns.entry(String::from_utf8_lossy(name).into()).or_default().push(hash);
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it is plain data")
    }

    /// Whether some stream gave other samples here than it did on another rank.
    pub fn differ_from(&self, other: &Heads) -> bool {
        let differs = |(source, own): (&usize, &Head)| {
            other.0.get(source).is_some_and(|other| own.pass == other.pass && own.differs(other))
        };
        self.0.iter().any(differs)
    }
}

impl Head {
    /// Values may be drawn at random, as augmented images are. So one column that varies and is
    /// alike on both ranks proves the same order, whatever the others hold.
    fn differs(&self, other: &Head) -> bool {
        let pairs = self.columns.iter().filter_map(|(name, own)| {
            let other = other.columns.get(name)?;
            let count = own.len().min(other.len());
            Some((&own[..count], &other[..count]))
        });
        let varies = |hashes: &[u64]| hashes.iter().any(|&hash| hash != hashes[0]);
        pairs.clone().any(|(own, other)| own != other)
            && !pairs.clone().any(|(own, other)| own == other && varies(own))
    }
}
