//! The heap with the names of a group's members, in files of the oldest layout.

use std::ops::Range;

use shardline_core::Result;

use super::superblock::{self, little_endian};

/// Whether `bytes` begin with a heap whose list of free blocks is a circle, which libhdf5 would
/// follow until memory runs out. `read` counts from the superblock.
pub fn is_endless(bytes: &[u8], read: impl Fn(Range<u64>) -> Result<Vec<u8>>) -> Result<bool> {
    const END_OF_LIST: u64 = 1;
    let Some(header) = bytes.strip_prefix(b"HEAP\0").and_then(|rest| rest.get(3..)) else {
        return Ok(false);
    };
    let fields = superblock::widths(&read(0..superblock::BYTES)?).and_then(|(address, length)| {
        let field = |at, width| little_endian(header, at, width);
        Some((field(0, length)?, field(length, length)?, field(2 * length, address)?, length))
    });
    let Some((size, first, start, width)) = fields else { return Ok(false) };
    let heap = read(start..start.saturating_add(size))?;
    let next = |&block: &u64| little_endian(&heap, block.try_into().ok()?, width);
    let blocks = std::iter::successors(Some(first), next);
    Ok(blocks.take_while(|&block| block != END_OF_LIST).nth(heap.len() + 1).is_some())
}
