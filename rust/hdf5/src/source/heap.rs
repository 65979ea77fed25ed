//! Values of variable length. A dataset holds only where each lies in the file's global heap.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use shardline_core::error::{DataError, Place};
use shardline_core::{Interrupt, Result, limits};

use super::Array;

/// A length, the address of a collection, and a number in that.
pub const REFERENCE_BYTES: usize = 16;
const HEADER_BYTES: usize = 16;
const MIN_COLLECTION_BYTES: u64 = 4096;
/// Collections that are this close are read together, up to so many bytes.
const MAX_GAP: u64 = 64 << 10;
const MAX_READ_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub struct Reference {
    /// In elements.
    pub length: u64,
    address: u64,
    index: u32,
}

pub fn references(bytes: &[u8]) -> Vec<Reference> {
    let each = bytes.as_chunks::<REFERENCE_BYTES>().0.iter().map(|own| Reference {
        length: number(&own[..4]),
        address: number(&own[4..12]),
        index: number(&own[12..]) as u32,
    });
    each.collect()
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, &digit| sum << 8 | u64::from(digit))
}

/// The bytes of each, whose elements have this `size`.
pub fn read(
    array: &Array,
    references: &[Reference],
    size: u64,
    interrupt: &Interrupt,
) -> Result<Vec<Result<Bytes, DataError>>> {
    let (store, end) = (array.store(), array.store().stamp.size);
    let start_of = |own: &Reference| own.address.saturating_add(array.base).min(end);
    let mut spans = Vec::from_iter(references.iter().filter(|own| own.length > 0).map(|own| {
        let likely = (own.length * size).min(MAX_READ_BYTES) + MIN_COLLECTION_BYTES;
        start_of(own)..end.min(start_of(own) + likely)
    }));
    spans.sort_unstable_by_key(|span| (span.start, u64::MAX - span.end));
    spans.dedup_by_key(|span| span.start);
    let (mut collections, mut rest) = (HashMap::new(), &spans[..]);
    while let Some(first) = rest.first() {
        let is_near = |pair: &&[Range<u64>]| {
            pair[1].start <= pair[0].end + MAX_GAP && pair[1].end - first.start <= MAX_READ_BYTES
        };
        let near =
            rest.split_off(..=rest.windows(2).take_while(is_near).count()).expect("it has those");
        let last = near.iter().map(|span| span.end).max().unwrap_or_default();
        let bytes = Bytes::from(store.read(first.start..last, interrupt)?);
        for &Range { start, .. } in near {
            let mut own = bytes.slice((start - first.start) as usize..);
            let length = collection_bytes(&own).filter(|&length| length <= end - start);
            let length = length.filter(|&length| limits::RECORD_BYTES.check(length).is_ok());
            if let Some(length) = length.filter(|&length| length > own.len() as u64) {
                own = store.read(start..start + length, interrupt)?.into();
            }
            collections.insert(start, length.map(|length| objects(own.slice(..length as usize))));
        }
    }
    let each = references.iter().map(|own| {
        let found = || collections.get(&start_of(own))?.as_ref()?.get(&own.index);
        match own.length * size {
            0 => Ok(Bytes::new()),
            bytes => {
                found().filter(|found| found.len() as u64 == bytes).cloned().ok_or_else(|| {
                    let cause =
                        format!("{} points to a value that is not there, or corrupt", array.name);
                    Place::at(&store.url, start_of(own)).blame(cause)
                })
            }
        }
    });
    Ok(each.collect())
}

fn collection_bytes(head: &[u8]) -> Option<u64> {
    Some(number(head.strip_prefix(b"GCOL\x01")?.get(3..11)?))
}

/// By their numbers, as far as they are whole.
fn objects(collection: Bytes) -> HashMap<u32, Bytes> {
    let (mut all, mut at) = (HashMap::new(), HEADER_BYTES);
    while let Some(header) = collection.get(at..at + HEADER_BYTES) {
        let (index, length, start) =
            (number(&header[..2]), number(&header[8..]), at + HEADER_BYTES);
        // Number 0 is the free space.
        if index == 0 || length > (collection.len() - start) as u64 {
            break;
        }
        all.insert(index as u32, collection.slice(start..start + length as usize));
        at = start + (length as usize).next_multiple_of(8);
    }
    all
}
