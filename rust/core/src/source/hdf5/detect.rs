//! The signatures of an HDF5 file: its superblock, and a table before it.

use super::pages::Pages;
use super::store::Store;
use crate::format::hdf5::{dmrpp, superblock};
use crate::reader::has_shard_header;
use crate::storage::Source;
use crate::{Interrupt, Result};

/// Whether `source` is an HDF5 file that can be read in place, or its table.
pub fn is_hdf5(source: &Source, interrupt: &Interrupt) -> Result<bool> {
    let Some(pages) = Store::in_place(source, interrupt)?.map(Pages::new) else { return Ok(false) };
    // A tar's first member lies where a superblock can.
    Ok(!has_shard_header(&pages.head)
        && (dmrpp::is_dmrpp(&pages.head) || find_superblock(&pages, interrupt)?.is_some()))
}

/// Its offset, and the length that it gives the rest.
pub fn find_superblock(pages: &Pages, interrupt: &Interrupt) -> Result<Option<(u64, u64)>> {
    for at in superblock::places(pages.store.stamp.size) {
        let bytes = pages.read_at_once(at..at + superblock::BYTES, interrupt)?;
        if let Some(length) = superblock::length(&bytes) {
            return Ok(Some((at, length)));
        }
    }
    Ok(None)
}

/// Where a table begins in the user block, which may hold something else before it.
pub fn find_table(head: &[u8]) -> Option<u64> {
    let places = superblock::places(head.len() as u64);
    let mut places = places.take_while(|&at| superblock::length(&head[at as usize..]).is_none());
    places.find(|&at| dmrpp::is_dmrpp(&head[at as usize..]))
}
