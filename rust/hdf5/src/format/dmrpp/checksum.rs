//! What ties a table of ours to its file.

use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use super::xml::{self, Element, XmlError};

/// Of a table in the user block, and of one after the file's end.
pub(super) const VERSIONS: [u32; 2] = [1, 2];

pub struct Checksum {
    pub file_bytes: u64,
    /// The part of the text that follows the root's start tag.
    pub body: Range<usize>,
    /// From the superblock on.
    pub metadata: Range<u64>,
    hash: u64,
}

impl Checksum {
    /// The checksum in the first tag of `text`, which need not be whole.
    pub fn find(text: &[u8]) -> Result<Option<Checksum>, XmlError> {
        let Some((root, start)) = xml::root(text).filter(|(root, _)| root.get("seal").is_some())
        else {
            return Ok(None);
        };
        let version: u32 = root.number("format")?;
        if !VERSIONS.contains(&version) {
            return Err((0, format!("it has format {version}; a later shardline can read it")));
        }
        match root.numbers(root.require("seal")?)?[..] {
            [file_bytes, body, from, to, hash] if from <= to && to.max(body) <= file_bytes => {
                let body = start..start.saturating_add(body as usize);
                Ok(Some(Checksum { file_bytes, body, metadata: from..to, hash }))
            }
            _ => Err(root.fault("has a bad checksum")),
        }
    }

    pub fn holds(&self, text: &[u8], metadata: &[u8]) -> bool {
        text.get(self.body.clone()).is_some_and(|body| hash(body, metadata) == self.hash)
    }

    /// The root's attributes, by the file's size. `metadata` lies at `offset` in the file.
    pub(super) fn attributes(
        body: &str,
        offset: u64,
        metadata: &[u8],
    ) -> impl Fn(u64) -> String + use<> {
        let (length, end) = (body.len(), offset + metadata.len() as u64);
        let (version, hash) = (VERSIONS[usize::from(offset == 0)], hash(body.as_bytes(), metadata));
        move |file_bytes| {
            format!(
                r#"sl:format="{version}" sl:seal="{file_bytes} {length} {offset} {end} {hash}""#
            )
        }
    }
}

/// More of the file's metadata, by its hash.
pub struct RangeHash {
    pub range: Range<u64>,
    hash: u64,
}

impl RangeHash {
    pub(super) fn parse(element: &Element) -> Result<RangeHash, XmlError> {
        let range = element.number("start")?..element.number("end")?;
        Ok(RangeHash { range, hash: element.number("hash")? })
    }

    pub fn holds(&self, bytes: &[u8]) -> bool {
        hash(b"", bytes) == self.hash
    }

    pub(super) fn element(start: u64, bytes: &[u8]) -> String {
        let (end, hash) = (start + bytes.len() as u64, hash(b"", bytes));
        format!("<sl:Metadata start=\"{start}\" end=\"{end}\" hash=\"{hash}\"/>\n")
    }
}

fn hash(body: &[u8], metadata: &[u8]) -> u64 {
    let mut hash = Xxh3::new();
    hash.update(body);
    hash.update(metadata);
    hash.digest()
}
