//! tf.train.Example in the protobuf wire format, and its TFRecord frame.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::put_varint;
use crate::error::Quoted;
use crate::format::tfrecord::{HEADER, masked_crc};

pub enum List<'a> {
    Unset,
    Strings(SmallVec<[Cow<'a, [u8]>; 1]>),
    Floats(Vec<f32>),
    Ints(SmallVec<[i64; 2]>),
}

pub type Feature<'a> = (Cow<'a, [u8]>, List<'a>);

impl<'a> List<'a> {
    pub fn string(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        List::Strings([bytes.into()].into())
    }

    /// The bytes of its values, with the tags of strings.
    pub fn payload(&self) -> usize {
        match self {
            List::Unset => 0,
            List::Strings(strings) => strings.iter().map(|string| nested(string.len())).sum(),
            List::Floats(floats) => 4 * floats.len(),
            List::Ints(ints) => ints.iter().map(|&int| varint_bytes(int as u64)).sum(),
        }
    }

    /// The lengths of its list message and of its Feature message.
    fn lengths(&self) -> (usize, usize) {
        match (self, self.payload()) {
            (List::Unset, _) => (0, 0),
            (List::Strings(_), payload) | (_, payload @ 0) => (payload, nested(payload)),
            (_, payload) => (nested(payload), nested(nested(payload))),
        }
    }

    /// Appends its Feature message.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (list, _) = self.lengths();
        match self {
            List::Unset => {}
            List::Strings(strings) => {
                open(out, 1, list);
                for string in strings {
                    open(out, 1, string.len());
                    out.extend_from_slice(string);
                }
            }
            List::Floats(floats) => {
                self.open_packed(out, 2, list);
                out.extend_from_slice(bytemuck::cast_slice(floats));
            }
            List::Ints(ints) => {
                self.open_packed(out, 3, list);
                ints.iter().for_each(|&int| put_varint(out, int as u64));
            }
        }
    }

    fn open_packed(&self, out: &mut Vec<u8>, number: u8, list: usize) {
        open(out, number, list);
        if list > 0 {
            open(out, 1, self.payload());
        }
    }
}

/// Appends a framed Example with the features sorted by name, or says why TensorFlow would refuse it.
pub fn sample(out: &mut Vec<u8>, features: &mut [Feature]) -> Result<(), String> {
    features.sort_by(|a, b| a.0.cmp(&b.0));
    if let Some((name, _)) = features.iter().find(|(name, _)| std::str::from_utf8(name).is_err()) {
        return Err(format!("the feature name {} is not UTF-8", Quoted(name)));
    }
    let entry = |(name, list): &Feature| nested(name.len()) + nested(list.lengths().1);
    let length = features.iter().map(|feature| nested(entry(feature))).sum();
    if nested(length) > i32::MAX as usize {
        return Err("an Example cannot hold more than 2 GiB".into());
    }
    framed(out, nested(length), |out| {
        open(out, 1, length);
        for feature @ (name, list) in features.iter() {
            open(out, 1, entry(feature));
            open(out, 1, name.len());
            out.extend_from_slice(name);
            open(out, 2, list.lengths().1);
            list.write(out);
        }
    });
    Ok(())
}

pub fn record(out: &mut Vec<u8>, data: &[u8]) {
    framed(out, data.len(), |out| out.extend_from_slice(data));
}

fn framed(out: &mut Vec<u8>, length: usize, write: impl FnOnce(&mut Vec<u8>)) {
    let (start, stated) = (out.len() + HEADER, (length as u64).to_le_bytes());
    out.reserve(length + 2 * HEADER);
    out.extend(stated.into_iter().chain(masked_crc(&stated)));
    write(out);
    assert_eq!(out.len() - start, length);
    out.extend(masked_crc(&out[start..]));
}

fn open(out: &mut Vec<u8>, number: u8, length: usize) {
    out.push(number << 3 | 2);
    put_varint(out, length as u64);
}

/// With its tag and length.
fn nested(length: usize) -> usize {
    1 + varint_bytes(length as u64) + length
}

fn varint_bytes(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}
