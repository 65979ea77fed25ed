//! Byte ranges of one file, through few reads or requests.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{DataError, Place};
use crate::runtime::memory::Zeros;
use crate::source::not_skippable;
use crate::storage::Seekable;
use crate::storage::ranges::cover;
use crate::storage::remote::RemoteFile;
use crate::{Error, Result};

/// More is fetched through several requests at once, since stores limit each one's speed.
const REQUEST_BYTES: u64 = 4 << 20;
/// Of a local file, more is read only when it is needed, so that it is still in the CPU's cache.
const LOCAL_AHEAD_BYTES: u64 = 256 << 10;
const MIN_GAP_BYTES: u64 = 1 << 10;

/// Its own errors are never [`Error::Data`], so that no outage passes for corruption.
#[derive(Clone, Default)]
pub struct Reader {
    /// Data in memory has none.
    file: Option<Arc<dyn Seekable>>,
    /// What has been read ahead, each with its offset. They are in order, and do not overlap.
    pieces: Vec<(u64, Bytes)>,
}

fn end_of((offset, bytes): &(u64, Bytes)) -> u64 {
    offset + bytes.len() as u64
}

impl Reader {
    pub fn new(file: Arc<dyn Seekable>) -> Reader {
        Reader { file: Some(file), pieces: Vec::new() }
    }

    pub fn file(&self) -> &dyn Seekable {
        self.file.as_deref().expect("only files are read")
    }

    fn remote(&self) -> Option<&RemoteFile> {
        (self.file() as &dyn std::any::Any).downcast_ref()
    }

    pub fn is_remote(&self) -> bool {
        self.remote().is_some()
    }

    pub fn size(&self) -> u64 {
        self.file().stamp().size
    }

    pub fn corrupt(&self, offset: u64, cause: impl std::fmt::Display) -> DataError {
        Place::at(self.file().url(), offset).blame(cause)
    }

    /// Reads these at once, where that gains anything. It adds at most a twentieth to join them.
    pub fn read_ahead(&mut self, ranges: Vec<Range<u64>>) -> Result<()> {
        let wanted: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let gap = MIN_GAP_BYTES.max(wanted / 20 / ranges.len().max(1) as u64);
        let is_small = |range: &Range<u64>| range.end - range.start <= LOCAL_AHEAD_BYTES;
        let is_remote = self.is_remote();
        let ranges = ranges.into_iter().filter(|range| is_remote || is_small(range));
        self.fetch(cover(ranges.collect(), |end| end + gap))
    }

    /// The bytes of `range`, which lies in the file. If it must read, it may go on up to `ahead`.
    pub fn get(&mut self, range: Range<u64>, ahead: u64) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        } else if !self.is_remote() && self.within_one(&range).is_none() {
            // What crosses the end is read again, so only small ranges gain.
            let is_small = range.end - range.start <= LOCAL_AHEAD_BYTES / 32;
            let end = if is_small { ahead.min(range.start + LOCAL_AHEAD_BYTES) } else { 0 }
                .max(range.end);
            let bytes = self.read(std::slice::from_ref(&(range.start..end)))?.remove(0);
            self.pieces.retain(|piece| piece.0 >= end);
            self.pieces.insert(0, (range.start, bytes));
        } else if !self.missing(range.clone()).is_empty() {
            self.fetch(std::iter::once(range.start..range.end.max(ahead)))?;
        }
        Ok(self.within_one(&range).unwrap_or_else(|| {
            let parts = self.pieces.iter().map(|(offset, bytes)| {
                let place = |at: u64| (at.saturating_sub(*offset) as usize).min(bytes.len());
                &bytes[place(range.start)..place(range.end)]
            });
            parts.collect::<Vec<_>>().concat().into()
        }))
    }

    pub fn read_into(&mut self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        match self.is_remote() || self.within_one(&range).is_some() {
            true => self.get(range, 0).map(|bytes| buffer.copy_from_slice(&bytes)),
            false => self.file().read_at(buffer, offset).map_err(not_skippable),
        }
    }

    /// Frees what lies within `range`.
    pub fn release(&mut self, range: Range<u64>) {
        self.pieces.retain(|piece| piece.0 < range.start || end_of(piece) > range.end);
    }

    fn within_one(&self, range: &Range<u64>) -> Option<Bytes> {
        let (offset, bytes) = self.pieces[self.first_after(range.start)..].first()?;
        let start = range.start.checked_sub(*offset)? as usize;
        let end = (range.end - offset) as usize;
        (end <= bytes.len()).then(|| bytes.slice(start..end))
    }

    fn first_after(&self, offset: u64) -> usize {
        self.pieces.partition_point(|piece| end_of(piece) <= offset)
    }

    fn missing(&self, Range { mut start, end }: Range<u64>) -> Vec<Range<u64>> {
        let mut missing = Vec::new();
        for piece in self.pieces[self.first_after(start)..].iter().take_while(|piece| piece.0 < end)
        {
            missing.push(start..piece.0);
            start = end_of(piece);
        }
        missing.push(start..end);
        missing.retain(|range| !range.is_empty());
        missing
    }

    fn fetch(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<()> {
        let missing = ranges.into_iter().flat_map(|range| self.missing(range));
        let requests = missing.flat_map(|Range { start, end }| {
            let each = (end - start).div_ceil((end - start).div_ceil(REQUEST_BYTES));
            (start..end).step_by(each as usize).map(move |at| at..end.min(at + each))
        });
        let requests: Vec<_> = requests.collect();
        let bytes = self.read(&requests)?;
        self.pieces.extend(requests.iter().map(|range| range.start).zip(bytes));
        self.pieces.sort_by_key(|piece| piece.0);
        Ok(())
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let each = ranges.iter().map(std::slice::from_ref);
        let read_here = |range: &Range<u64>| {
            let length = (range.end - range.start) as usize;
            let mut memory = Zeros::new(length)?;
            self.file().read_at(&mut memory.bytes_mut()[..length], range.start)?;
            Ok(memory.into_bytes(length))
        };
        let read: Result<_, Error> = match self.remote() {
            Some(remote) => remote.read_groups(each.map(Vec::from).collect()),
            None => ranges.iter().map(read_here).collect(),
        };
        read.map_err(not_skippable)
    }
}
