//! Maps a local file into memory, where that is wanted and wise.

#![allow(unsafe_code)]

use bytes::Bytes;

use super::{IoMode, LocalFile};
use crate::{Error, Result};

/// `None` means that the file should be read instead.
pub fn map(file: &LocalFile, mode: IoMode) -> Result<Option<Bytes>> {
    let wanted = mode == IoMode::Mmap || mode == IoMode::Auto && !is_on_a_network(file);
    if !wanted || file.stamp.size == 0 {
        return Ok(None);
    }
    // SAFETY: the map is read-only and its length is fixed. No program can stop another from
    // writing to or cutting the file; the readers document that their mapped views need it to stay
    // as it is, and every index into the bytes is bounds-checked whatever they hold.
    match unsafe { memmap2::Mmap::map(&file.file) } {
        Ok(map) => Ok(Some(Bytes::from_owner(map))),
        Err(_) if mode == IoMode::Auto => Ok(None),
        Err(error) => Err(Error::read(&file.url, &error)),
    }
}

/// On such a mount an outage would reach a map as SIGBUS, and page faults are slow.
#[cfg(target_os = "linux")]
fn is_on_a_network(file: &LocalFile) -> bool {
    const MAGICS: [u32; 13] = [
        0x0000_6969, // NFS
        0x6573_5546, // FUSE
        0x0000_517b, // SMB
        0xff53_4d42, // CIFS
        0xfe53_4d42, // SMB2
        0x00c3_6400, // Ceph
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0x1803_1977, // WekaFS
        0x0102_1997, // 9P
        0x5346_414f, // AFS
        0xaad7_aaea, // PanFS
    ];
    rustix::fs::fstatfs(&file.file).is_ok_and(|info| MAGICS.contains(&(info.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_on_a_network(_: &LocalFile) -> bool {
    false
}
