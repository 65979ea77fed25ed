//! Samples from a local shard.
//!
//! Bytes are read, never mapped: a copy costs little beside decoding, and a file that is truncated
//! gives an error instead of a signal.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::{IndexedShards, Parser, Wanted};
use crate::runtime::cpu::prefetch;
use crate::runtime::process::lock;
use crate::source::index::Summary;
use crate::source::{Fetched, Format, Names};
use crate::storage::ranges::join_adjacent;
use crate::storage::{LocalFile, Seekable};
use crate::{Interrupt, Result, limits, runtime::memory};

/// A data set of small samples is held in memory, if it is no larger than this.
pub const RESIDENT_BYTES: u64 = 64 << 20;
/// A larger tar sample is walked member by member, so that unwanted fields are not read.
const WHOLE_SAMPLE_BYTES: u64 = 512 << 10;

impl IndexedShards {
    pub(super) fn fetch_local(
        &self,
        number: usize,
        path: &Path,
        wanted: Wanted,
        names: &Names,
        interrupt: &Interrupt,
    ) -> Result<Vec<Fetched>> {
        let shard = &self.shards[number];
        let open = || {
            let file = LocalFile::open(path, &shard.url)?;
            shard.check(&file, &mut lock(shard.is_checked.get())).map(|()| file)
        };
        let file: Arc<dyn Seekable> = self.files.get(number, open)?;
        let mut spans = Vec::with_capacity(wanted.len());
        self.locate(number, &file, wanted, interrupt, |page, n| spans.push(page.get(n)))?;
        let Summary { format, stamp, .. } = shard.index.summary;
        let max_whole = match format {
            Format::Tar if names.is_sparse => 0,
            Format::Tar => WHOLE_SAMPLE_BYTES.min(limits::RECORD_BYTES.get()),
            Format::TfRecord => limits::RECORD_BYTES.get(),
        };
        let is_whole = |span: &&Range<u64>| span.end - span.start <= max_whole;
        let whole = spans.iter().filter(is_whole);
        let mut bytes = Bytes::from(match &self.resident {
            Some(resident) => {
                let load = || {
                    let mut all = memory::huge(stamp.size as usize)?;
                    file.read_at(&mut all, 0).map(|()| (all, stamp.size))
                };
                copy_spans(&resident.get(number as u64, load)?, whole)
            }
            None => file.read_joined(&join_adjacent(whole.cloned()))?,
        });
        let parser = Parser::new(self, number, &file, names);
        let mut samples = Vec::with_capacity(spans.len());
        for span in &spans {
            samples.push(match is_whole(&span) {
                true => parser.parse(span, bytes.split_to((span.end - span.start) as usize))?,
                false => parser.walk(span)?,
            });
        }
        file.verify(stamp, spans[0].start).map(|()| samples)
    }
}

/// A copy that is prefetched costs less than reading the bytes where they lie.
fn copy_spans<'a>(shard: &[u8], spans: impl Iterator<Item = &'a Range<u64>>) -> Vec<u8> {
    let parts: Vec<_> = spans.map(|span| &shard[span.start as usize..span.end as usize]).collect();
    let mut buffer = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for (at, part) in parts.iter().enumerate() {
        prefetch(parts.get(at + 2).copied().unwrap_or_default());
        buffer.extend_from_slice(part);
    }
    buffer
}
