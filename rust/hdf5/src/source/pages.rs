//! Small reads of a file through a cache of larger ones, which is how libhdf5 can bear a network.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::store::{REMOTE_HEAD_BYTES, Store};
use shardline_core::runtime::cache::Cache;
use shardline_core::{Interrupt, Result};

const REMOTE_PAGE_BYTES: u64 = 256 << 10;
const LOCAL_PAGE_BYTES: u64 = 16 << 10;
const CACHED_PAGES: u64 = 256;

pub struct Pages {
    pub store: Arc<Store>,
    /// The first bytes, which came with opening the file.
    pub head: Vec<u8>,
    cache: Cache<Vec<u8>>,
}

impl Pages {
    pub fn new((store, head): (Store, Vec<u8>)) -> Pages {
        Pages { store: Arc::new(store), head, cache: Cache::new(CACHED_PAGES) }
    }

    /// How far it can be read without a request, of which opening a file must take few.
    pub fn free_reach(&self) -> u64 {
        if self.store.is_remote() { self.head.len() as u64 } else { self.store.stamp.size }
    }

    /// As much of `range` as the file has.
    pub fn read(&self, range: Range<u64>, interrupt: &Interrupt) -> Result<Vec<u8>> {
        let size = self.store.stamp.size;
        let page_bytes = if self.store.is_remote() { REMOTE_PAGE_BYTES } else { LOCAL_PAGE_BYTES };
        let (mut bytes, rest) = self.split(range.clone());
        if rest.end - rest.start > page_bytes {
            return self.read_at_once(range, interrupt);
        }
        let mut at = rest.start;
        while at < rest.end {
            let start = at - at % page_bytes;
            let end = size.min(start + page_bytes);
            let page =
                self.cache.get(start, || Ok((self.store.read(start..end, interrupt)?, 1)))?;
            bytes.extend(&page[(at - start) as usize..(end.min(rest.end) - start) as usize]);
            at = end;
        }
        Ok(bytes)
    }

    /// Likewise, through at most one request.
    pub fn read_at_once(&self, range: Range<u64>, interrupt: &Interrupt) -> Result<Vec<u8>> {
        let (before, rest) = self.split(range);
        let rest = self.store.read(rest, interrupt)?;
        Ok(if before.is_empty() { rest } else { [before, rest].concat() })
    }

    /// The part that the head has, and the rest.
    fn split(&self, range: Range<u64>) -> (Vec<u8>, Range<u64>) {
        let (known, end) = (self.head.len() as u64, range.end.min(self.store.stamp.size));
        let at_hand = self.head.get(range.start as usize..end.min(known) as usize);
        (at_hand.unwrap_or_default().to_vec(), range.start.max(known).min(end)..end)
    }
}

/// How many requests `reads` of a remote file take, if no page is pushed out meanwhile.
pub fn requests_for(reads: &[Range<u64>]) -> u32 {
    let rests = reads.iter().map(|read| read.start.max(REMOTE_HEAD_BYTES)..read.end);
    let (large, small): (Vec<_>, Vec<_>) = (rests.filter(|rest| !rest.is_empty()))
        .partition(|rest| rest.end - rest.start > REMOTE_PAGE_BYTES);
    let ends = small.iter().flat_map(|rest| [rest.start, rest.end - 1]);
    let pages: HashSet<_> = ends.map(|at| at / REMOTE_PAGE_BYTES).collect();
    (large.len() + pages.len()) as u32
}
