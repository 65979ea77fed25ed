//! Our index file, as docs/formats.md lays it out. Whatever fails a check reads as `None`.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{PAGE, ShardIndex, Spans, Summary};
use crate::error::{DataError, Place};
use crate::format::write::put_varint;
use crate::source::Format;
use crate::storage::Stamp;

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"SLINDEX\0");
const VERSION: u64 = 1;
const HEADER_WORDS: usize = 10;
const HEADER: u64 = 8 * HEADER_WORDS as u64;

#[derive(Serialize, Deserialize)]
struct Corruption {
    offset: Option<u64>,
    key: Option<Vec<u8>>,
    cause: String,
}

pub fn encode(ShardIndex { summary, spans, head }: &ShardIndex) -> Vec<u8> {
    let Summary { format, stamp, count, probe, corruption } = summary;
    let corruption = corruption.iter().cloned().map(|DataError { place, cause, .. }| Corruption {
        offset: place.offset,
        key: place.key,
        cause,
    });
    let corruption = serde_json::to_vec(&corruption.collect::<Vec<_>>()).expect("it is plain data");
    let pages = count.div_ceil(PAGE);
    let mut directory = vec![HEADER + 8 * (pages + 1)];
    let mut body = Vec::new();
    for page in 0..pages {
        let (start, mut end) = (body.len(), 0);
        let samples = (page * PAGE) as usize..(page * PAGE + PAGE).min(*count) as usize;
        for span in samples.clone().map(|n| spans.get(n)) {
            put_varint(&mut body, span.start - end);
            put_varint(&mut body, span.end - span.start);
            end = span.end;
        }
        for (number, members) in (0..).zip(samples.map(|n| spans.members(n))) {
            if !members.is_empty() {
                put_varint(&mut body, number);
                put_varint(&mut body, members.len() as u64);
                body.extend_from_slice(members);
            }
        }
        body.extend(page_hash(summary, page, &body[start..]).to_le_bytes());
        directory.push(directory[0] + body.len() as u64);
    }
    let mut header = vec![
        MAGIC,
        VERSION,
        *format as u64,
        stamp.size,
        stamp.modified,
        *count,
        *probe,
        *head,
        corruption.len() as u64,
    ];
    header.push(xxh3_64_with_seed(&corruption, xxh3_64(bytemuck::cast_slice(&header))));
    [bytemuck::cast_slice(&header), bytemuck::cast_slice(&directory), &body[..], &corruption]
        .concat()
}

pub struct IndexFile<R>(pub R);

impl<R: Read + Seek> IndexFile<R> {
    /// The summary, with its corruption placed in `url`, and the hash of the head.
    pub fn summary(&mut self, url: &Arc<str>) -> Option<(Summary, u64)> {
        let header: [u64; HEADER_WORDS] = bytemuck::pod_read_unaligned(&self.read(0, HEADER)?);
        let [MAGIC, VERSION, format, size, modified, count, probe, head, corruption_bytes, hash] =
            header
        else {
            return None;
        };
        let length = self.0.seek(SeekFrom::End(0)).ok()?;
        let corruption = self.read(length.checked_sub(corruption_bytes)?, corruption_bytes)?;
        let seed = xxh3_64(bytemuck::cast_slice(&header[..HEADER_WORDS - 1]));
        if xxh3_64_with_seed(&corruption, seed) != hash || count > length {
            return None;
        }
        let corruption = serde_json::from_slice::<Vec<Corruption>>(&corruption).ok()?.into_iter();
        let corruption = corruption.map(|Corruption { offset, key, cause }| {
            Place { url: Some(url.clone()), offset, key }.blame(cause)
        });
        let format =
            [Format::Tar, Format::TfRecord].into_iter().find(|&known| known as u64 == format)?;
        Some((
            Summary {
                format,
                stamp: Stamp { size, modified },
                count,
                probe,
                corruption: corruption.collect(),
            },
            head,
        ))
    }

    /// Adds a page's spans to `spans`. It must be a page of the very shard that `summary` is of.
    pub fn page(&mut self, summary: &Summary, page: u64, spans: &mut Spans) -> Option<()> {
        let [start, end]: [u64; 2] =
            bytemuck::pod_read_unaligned(&self.read(HEADER + 8 * page, 16)?);
        let bytes = self.read(start, end.checked_sub(start)?)?;
        let (mut rest, &hash) = bytes.split_last_chunk()?;
        if page_hash(summary, page, rest) != u64::from_le_bytes(hash) {
            return None;
        }
        let (first, mut end) = (spans.count(), 0u64);
        for _ in 0..summary.count.checked_sub(page * PAGE)?.min(PAGE) {
            let start =
                end.checked_add(take_varint(&mut rest)?).filter(|&start| start >= spans.end())?;
            end = start
                .checked_add(take_varint(&mut rest)?)
                .filter(|&end| end <= summary.stamp.size)?;
            spans.push(start..end);
        }
        let mut unlisted = first..spans.count();
        while !rest.is_empty() {
            let sample = first
                .checked_add(take_varint(&mut rest)?.try_into().ok()?)
                .filter(|sample| unlisted.contains(sample))?;
            let length = take_varint(&mut rest)?.try_into().ok()?;
            spans.set_members(sample, rest.split_off(..length)?);
            unlisted.start = sample + 1;
        }
        Some(())
    }

    pub fn whole(&mut self, url: &Arc<str>) -> Option<ShardIndex> {
        let ((summary, head), mut spans) = (self.summary(url)?, Spans::default());
        (0..summary.count.div_ceil(PAGE))
            .try_for_each(|page| self.page(&summary, page, &mut spans))?;
        Some(ShardIndex { summary, spans, head })
    }

    fn read(&mut self, offset: u64, length: u64) -> Option<Vec<u8>> {
        self.0.seek(SeekFrom::Start(offset)).ok()?;
        let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
        (&mut self.0).take(length).read_to_end(&mut bytes).ok()?;
        (bytes.len() as u64 == length).then_some(bytes)
    }
}

fn page_hash(summary: &Summary, page: u64, bytes: &[u8]) -> u64 {
    xxh3_64_with_seed(bytes, xxh3_64_with_seed(&summary.identity(), page))
}

pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    crate::format::example::varint(bytes).ok()
}
