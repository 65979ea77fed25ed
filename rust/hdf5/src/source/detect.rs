//! The signatures of an HDF5 file: its superblock, and a table before it.

use super::pages::Pages;
use super::store::Store;
use crate::format::{dmrpp, superblock};
use shardline_core::export::transform::format_in;
use shardline_core::source::has_shard_header;
use shardline_core::storage::Source;
use shardline_core::{Interrupt, Result};

const SUFFIXES: [&str; 10] =
    ["h5", "h5ad", "hdf", "hdf5", "he5", "nc", "nc4", "nxs", "mat", "dmrpp"];

/// Whether `source` is an HDF5 file that can be read in place, or its table. Looking into a URL
/// costs a request, so that takes an HDF5 name, or a wish for arrays and a name that is no shard's.
pub fn is_hdf5(source: &Source, wants_arrays: bool, interrupt: &Interrupt) -> Result<bool> {
    if let Some(location) = source.location().filter(|location| location.is_remote()) {
        let name = location.name().to_string_lossy().to_lowercase();
        let has_suffix =
            name.rsplit_once('.').is_some_and(|(_, suffix)| SUFFIXES.contains(&suffix));
        if !(has_suffix || wants_arrays && format_in(&name).is_none()) {
            return Ok(false);
        }
    }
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
    let end = superblock::find(head).unwrap_or(head.len() as u64);
    superblock::places(end).find(|&at| dmrpp::is_dmrpp(&head[at as usize..]))
}
