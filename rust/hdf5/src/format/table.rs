//! What a file holds, and where. It comes from DMR++, or as JSON from the code that asks h5py.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A table lists each group before its members, and begins with the root.
#[derive(Serialize, Deserialize)]
pub struct Node {
    pub path: String,
    pub kind: Kind,
    pub attributes: Vec<Attribute>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Group {},
    /// A named datatype.
    Type {},
    /// With `file`, it leads out of this one.
    Link {
        target: String,
        file: Option<String>,
        /// A second name of the object at `target`.
        is_hard: bool,
    },
    Dataset(Box<Variable>),
}

#[derive(Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    /// DAP4's name for the type of `values`.
    pub kind: String,
    pub values: Vec<String>,
    /// What DAP4 cannot say of it. Only the Python side reads this.
    pub hint: Option<String>,
}

/// What follows a fixed-length string within its element. Serde's names for these are DMR++'s.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Padding {
    #[default]
    NullPad,
    /// A zero, then anything.
    NullTerm,
    SpacePad,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Variable {
    /// As NumPy describes it: a string such as "<f4", or an object.
    pub dtype: serde_json::Value,
    pub element_bytes: u64,
    /// `None` for a null dataspace.
    pub shape: Option<Vec<u64>>,
    /// `None` unless it is chunked.
    pub chunk_shape: Option<Vec<u64>>,
    /// In the order in which they were applied.
    pub filters: Vec<String>,
    /// Early DMR++ lists the checksum last, wherever it was.
    #[serde(skip)]
    pub may_check_first: bool,
    /// The bytes of an element that was never written, in base64, if they are known.
    pub fill: Option<String>,
    pub padding: Padding,
    /// Why only libhdf5 can read it. It reads on from "it has".
    pub obstacle: Option<String>,
    /// All of a compact dataset, in base64.
    #[serde(skip_serializing)]
    pub inline: Option<String>,
    /// A contiguous dataset has one, with no position.
    #[serde(skip_serializing)]
    pub chunks: Vec<Chunk>,
}

#[derive(Deserialize)]
pub struct Chunk {
    pub offset: u64,
    pub bytes: u64,
    /// A bit for each filter that was left out.
    pub mask: u32,
    /// Of its first element.
    pub position: Vec<u64>,
    /// Another file, as the table names it.
    #[serde(skip)]
    pub href: Option<Arc<str>>,
}

impl Variable {
    /// Such as "<f4", which for an enumeration is that of its numbers.
    pub fn descr(&self) -> Option<&str> {
        self.dtype.as_str().or(self.dtype["base"].as_str())
    }

    pub fn is_big_endian(&self) -> bool {
        self.descr().is_some_and(|descr| descr.starts_with('>'))
    }
}

impl Padding {
    /// Makes zeros of the padding of each string of `size` bytes, as libhdf5 does for NumPy.
    pub fn clear(self, strings: &mut [u8], size: usize) {
        for string in strings.chunks_exact_mut(size).take_while(|_| self != Padding::NullPad) {
            let end = match self {
                Padding::SpacePad => string.iter().rposition(|&c| c != b' ').map_or(0, |at| at + 1),
                _ => memchr::memchr(0, string).unwrap_or(size),
            };
            string[end..].fill(0);
        }
    }
}
