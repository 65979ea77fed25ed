//! Strips a scan of its stuffed zeros and restart markers, so that reading bits needs no checks.

use crate::{Result, Unsupported, require};

/// More than the longest block, so that one check of the bounds serves a whole block.
pub const PADDING: usize = 264;
/// That check begins after the word that a cursor has loaded ahead.
const ZEROS: usize = 8 + PADDING;

#[derive(Default)]
pub struct Unstuffed {
    /// Followed by [`ZEROS`] zeros.
    pub bytes: Vec<u8>,
    /// Where each restart interval begins, then where the last ends.
    pub bounds: Vec<usize>,
}

impl Unstuffed {
    /// The scan must end in the end-of-image marker, so a cut shows whatever the region.
    pub fn fill(&mut self, scan: &[u8]) -> Result<()> {
        self.bytes.clear();
        self.bytes.reserve(scan.len() + ZEROS);
        self.bounds.clear();
        self.bounds.push(0);
        let mut copied = 0;
        for at in memchr::memchr_iter(0xff, scan) {
            let marker = *scan.get(at + 1).ok_or(Unsupported)?;
            require(marker != 0xff)?;
            self.bytes.extend_from_slice(&scan[copied..at + usize::from(marker == 0)]);
            copied = at + 2;
            if marker == 0 {
                continue;
            }
            self.bounds.push(self.bytes.len());
            if marker == 0xd9 {
                self.bytes.extend([0; ZEROS]);
                return Ok(());
            }
            require(usize::from(marker) == 0xd0 + (self.bounds.len() - 2) % 8)?;
        }
        Err(Unsupported)
    }
}
