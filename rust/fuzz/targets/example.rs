//! Our Example and SequenceExample parser against `prost`.
//!
//! We accept more: a field of the wrong wire type is unknown, as protobuf has it, and what a later
//! field replaces is never parsed. So refusals are compared on cuts of what `prost` writes.

#![no_main]

use prost::Message;
use shardline_core::format::example::{self, ExampleError, Kind};

/// An Example is one of these without feature lists. Maps are spelled out as their entries, since
/// our names need not be UTF-8.
#[derive(Clone, PartialEq, Message)]
struct SequenceExample {
    #[prost(message, optional, tag = "1")]
    context: Option<Features>,
    #[prost(message, optional, tag = "2")]
    lists: Option<FeatureLists>,
}

#[derive(Clone, PartialEq, Message)]
struct Features {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<FeatureEntry>,
}

#[derive(Clone, PartialEq, Message)]
struct FeatureEntry {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, required, tag = "2")]
    value: Feature,
}

#[derive(Clone, PartialEq, Message)]
struct FeatureLists {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<FeatureListEntry>,
}

#[derive(Clone, PartialEq, Message)]
struct FeatureListEntry {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, required, tag = "2")]
    value: FeatureList,
}

#[derive(Clone, PartialEq, Message)]
struct FeatureList {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Feature>,
}

#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(oneof = "List", tags = "1, 2, 3")]
    list: Option<List>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum List {
    #[prost(message, tag = "1")]
    Bytes(BytesList),
    #[prost(message, tag = "2")]
    Float(FloatList),
    #[prost(message, tag = "3")]
    Int(Int64List),
}

#[derive(Clone, PartialEq, Message)]
struct BytesList {
    #[prost(bytes = "vec", repeated, tag = "1")]
    values: Vec<Vec<u8>>,
}

/// As bits, so that NaN equals itself.
#[derive(Clone, PartialEq, Message)]
struct FloatList {
    #[prost(fixed32, repeated, tag = "1")]
    values: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
struct Int64List {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

type Entries = (Vec<FeatureEntry>, Vec<FeatureListEntry>);

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let parsed = ours(data);
    let Ok(theirs) = SequenceExample::decode(data) else { return };
    let written = theirs.encode_to_vec();
    if parsed != Err(ExampleError::Parts) {
        assert_eq!(parsed, Ok(entries(theirs)));
    }
    let cut = &written[..written.len() * data.last().map_or(0, |&n| usize::from(n)) / 256];
    assert_eq!(ours(cut).ok(), SequenceExample::decode(cut).ok().map(entries), "truncated");
}

fn entries(SequenceExample { context, lists }: SequenceExample) -> Entries {
    (context.unwrap_or_default().entries, lists.unwrap_or_default().entries)
}

fn ours(record: &[u8]) -> Result<Entries, ExampleError> {
    let (mut features, mut lists) = (Vec::new(), Vec::new());
    example::features(record, |name, message| {
        let value = values(example::Feature::parse(message)?)?;
        features.push(FeatureEntry { name: name.into(), value });
        Ok(())
    })?;
    example::feature_lists(record, |name, message| {
        let steps = example::steps(message)?.into_iter().map(values).collect::<Result<_, _>>()?;
        lists.push(FeatureListEntry { name: name.into(), value: FeatureList { steps } });
        Ok(())
    })?;
    Ok((features, lists))
}

fn values(feature: example::Feature) -> Result<Feature, ExampleError> {
    let (mut bytes, mut floats, mut ints) = (Vec::new(), Vec::new(), Vec::new());
    let mut packed = Vec::new();
    let is_packed = feature.append_packed(&mut packed);
    let walked = feature
        .bytes(|value| bytes.push(value.to_vec()))
        .and_then(|()| feature.floats(|value| floats.push(value.to_bits())))
        .and_then(|()| feature.ints(|value| ints.push(value)));
    assert!(walked.is_ok() || !is_packed, "the short way took a corrupt list");
    walked?;
    if is_packed {
        let floats = floats.iter().flat_map(|float| float.to_le_bytes());
        let ints = ints.iter().flat_map(|int| int.to_le_bytes());
        assert_eq!(packed, floats.chain(ints).collect::<Vec<_>>(), "by the short way");
    }
    let all = bytes.len() + floats.len() + ints.len();
    let (own, list) = match feature.kind {
        Kind::Unset => (0, None),
        Kind::Bytes => (bytes.len(), Some(List::Bytes(BytesList { values: bytes }))),
        Kind::Float => (floats.len(), Some(List::Float(FloatList { values: floats }))),
        Kind::Int => (ints.len(), Some(List::Int(Int64List { values: ints }))),
    };
    assert_eq!(own, all, "values of another kind than {:?}", feature.kind);
    Ok(Feature { list })
}
