//! Finds the pages of a column chunk that has no page index.
//!
//! Each header gives the place of the next, which in a remote file costs a round trip for each page.
//! So the chunk is also followed from places in its middle, at once. What is found there is a guess,
//! and counts only where the chain from the chunk's start arrives at the same offset.

use std::collections::HashMap;
use std::ops::Range;

use super::chunk::ChunkReader;
use crate::format::parquet::{Decoder, Header, PageStart};
use crate::runtime::scheduler::in_parallel;
use crate::source::table::Reader;
use crate::{Error, Interrupt, Result};

/// A longer header has statistics in it.
const HEADER_BYTES: u64 = 256;
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// Finding a stretch's first header costs about half a page, which is 2% of so many.
const PAGES_IN_STRETCH: u64 = 24;
const STRETCHES_AT_ONCE: usize = 64;
const SEARCH_BYTES: Range<u64> = 4 << 10..256 << 10;

impl ChunkReader<'_> {
    /// That of the page at `offset`. A remote file may be read on up to `ahead`.
    pub(super) fn header(
        &self,
        decoder: &Decoder,
        reader: &mut Reader,
        offset: u64,
        ahead: u64,
    ) -> Result<Header> {
        let (room, mut length) = (self.chunk.bytes.end - offset, HEADER_BYTES);
        // A local page is read from its start again, so reading on would only read it twice.
        let ahead = if reader.is_remote() { ahead } else { 0 };
        loop {
            match decoder.header(reader.get(offset..offset + room.min(length), ahead)?, room) {
                Err(_) if length < room.min(MAX_HEADER_BYTES) => length *= 32,
                header => return header.map_err(|cause| self.corrupt(reader, offset, &cause)),
            }
        }
    }

    /// Every page and then the end, each with the values before it.
    ///
    /// No CRC covers a header, and one wrong count would shift all later rows, so they must add up.
    pub(super) fn find_pages(
        &self,
        reader: &mut Reader,
        interrupt: &Interrupt,
    ) -> Result<Vec<PageStart>> {
        let (bytes, decoder) = (&self.chunk.bytes, self.decoder(reader)?);
        let mut guesses = self.guess_headers(reader, interrupt)?;
        let mut pages = vec![PageStart { offset: bytes.start, row: 0 }];
        while let PageStart { offset, row } = pages[pages.len() - 1]
            && offset < bytes.end
        {
            interrupt.check()?;
            let read = || self.header(&decoder, reader, offset, 0);
            let Header { length, values } = guesses.remove(&offset).map_or_else(read, Ok)?;
            pages.push(PageStart { offset: offset + length, row: row + values });
        }
        match pages[pages.len() - 1].row == self.chunk.values {
            true => Ok(pages),
            false => {
                Err(self.corrupt(reader, bytes.start, "the counts in the headers do not add up"))
            }
        }
    }

    /// By offset. None are needed for a local file or few pages.
    fn guess_headers(
        &self,
        reader: &Reader,
        interrupt: &Interrupt,
    ) -> Result<HashMap<u64, Header>> {
        let Range { start, end } = self.chunk.bytes;
        let pages = self.chunk.likely_pages().min((end - start) / SEARCH_BYTES.start);
        let count = pages.div_ceil(PAGES_IN_STRETCH);
        if count < 2 || !reader.is_remote() {
            return Ok(HashMap::new());
        }
        let each = (end - start).div_ceil(count);
        let found =
            in_parallel(count as usize, STRETCHES_AT_ONCE, interrupt, |number, interrupt| {
                let (from, mut found) = (start + number as u64 * each, Vec::new());
                let (decoder, reader) = (self.decoder(reader)?, &mut reader.clone());
                let mut next = match number {
                    0 => Some(start),
                    _ => self.search(&decoder, reader, from, (end - start) / pages)?,
                };
                while let Some(offset) = next.take().filter(|&offset| offset < end.min(from + each))
                {
                    interrupt.check()?;
                    match self.header(&decoder, reader, offset, 0) {
                        Err(Error::Data(_)) => {}
                        header => found.push((offset, header?)),
                    }
                    next =
                        found.last().filter(|own| own.0 == offset).map(|own| offset + own.1.length);
                }
                Ok(found)
            })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The first place within a few pages of `from` that reads as the header of a data page.
    fn search(
        &self,
        decoder: &Decoder,
        reader: &mut Reader,
        from: u64,
        page_bytes: u64,
    ) -> Result<Option<u64>> {
        let end = self.chunk.bytes.end;
        let step =
            (page_bytes / 4).clamp(SEARCH_BYTES.start, SEARCH_BYTES.end.max(page_bytes / 16));
        for start in (from..end.min(from + 4 * page_bytes)).step_by(step as usize) {
            let bytes = reader.get(start..end.min(start + step + 2), 0)?;
            for at in Header::candidates(&bytes) {
                let offset = start + at as u64;
                let head = reader.get(offset..end.min(offset + 32 * HEADER_BYTES), 0)?;
                if decoder.header(head, end - offset).is_ok() {
                    return Ok(Some(offset));
                }
            }
            reader.release(start..end);
        }
        Ok(None)
    }
}
