//! Tells without parsing HDF5 whether a table that has no checksum is out of date.
//!
//! A file's metadata holds the address of each dataset's first chunk, and lies between the chunks.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::pages::Pages;
use crate::format::table::{Kind, Node};
use shardline_core::{Interrupt, Result};

/// Of a remote file, only what has come already is searched.
const MAX_LOCAL_BYTES: u64 = 16 << 20;
/// What a read costs besides its bytes.
const READ_BYTES: u64 = 4 << 10;

/// Whether the file names those addresses, or `None` if that would take too long to tell.
pub fn names_its_chunks(
    nodes: &[Node],
    data: Range<u64>,
    pages: &Pages,
    interrupt: &Interrupt,
) -> Result<Option<bool>> {
    let (mut missing, mut taken) = (FxHashSet::<[u8; 4]>::default(), Vec::new());
    for node in nodes {
        let Kind::Dataset(variable) = &node.kind else { continue };
        let own = variable.chunks.iter().filter(|c| c.href.is_none() && data.contains(&c.offset));
        // Addresses take four bytes or eight, and begin with the lowest.
        let first = own.clone().map(|chunk| chunk.offset).min();
        missing.extend(first.map(|at| ((at - data.start) as u32).to_le_bytes()));
        taken.extend(own.map(|chunk| (chunk.offset, chunk.offset.saturating_add(chunk.bytes))));
    }
    taken.sort_unstable();
    let reach = pages.free_reach();
    let (mut at, mut left) = (data.start, MAX_LOCAL_BYTES);
    for (start, end) in taken.into_iter().chain([(data.end, data.end)]) {
        if at < start && !missing.is_empty() {
            let stop = start.min(reach).min(at + left);
            for word in pages.read_at_once(at..stop.max(at), interrupt)?.windows(4) {
                missing.remove(word);
            }
            if stop < start && !missing.is_empty() {
                return Ok(None);
            }
            left = left.saturating_sub(start - at + READ_BYTES);
        }
        at = at.max(end);
    }
    Ok(Some(missing.is_empty()))
}
