//! Indexes a shard by reading its headers.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{ShardIndex, Spans, Summary, members};
use crate::error::DataError;
use crate::source::tar::{Keep, TarSamples};
use crate::source::tfrecord::Records;
use crate::source::{self, Format, OnCorruption, Shard, Walker};
use crate::storage::{Input, Seekable};
use crate::{Error, Interrupt, Result};

/// A sample's span and its list of members.
type Listed = (Range<u64>, Vec<u8>);

/// `None` if the shard is compressed. Corruption is recorded, not raised, so that one index serves
/// every `on_error`.
pub fn scan(file: &Arc<dyn Seekable>, interrupt: &Interrupt) -> Result<Option<ShardIndex>> {
    let (mut spans, mut corruption) = (Spans::default(), Vec::new());
    let mut record = |next: &mut dyn FnMut() -> Result<Option<Listed>>| loop {
        match next() {
            Ok(Some((span, members))) => {
                spans.push(span);
                spans.set_members(spans.count() - 1, &members);
            }
            Ok(None) => return Ok(()),
            Err(Error::Data(error)) => corruption.push(*error),
            Err(error) => return Err(error),
        }
        if (spans.count() + corruption.len()).is_multiple_of(64) {
            interrupt.check()?;
        }
    };
    let format = match source::open_shard(
        Input::for_scan(file.clone())?.interruptible(interrupt),
        None,
        OnCorruption::Resynchronize,
    ) {
        Ok(Shard { compressed: true, .. }) => return Ok(None),
        Ok(Shard { input, format: Format::Tar, .. }) => {
            let mut samples = TarSamples::new(input, Keep::only([]), OnCorruption::Resynchronize);
            record(&mut || {
                Ok(samples.next()?.map(|sample| {
                    let (span, ends) = (
                        sample.start..sample.end,
                        sample.members.iter().map(|member| (&member.field[..], member.end)),
                    );
                    (span.clone(), members::encode(&span, ends))
                }))
            })?;
            Format::Tar
        }
        Ok(Shard { input, format: Format::TfRecord, .. }) => {
            let mut records = Records::new(input, OnCorruption::Resynchronize);
            record(&mut || Ok(records.next_span()?.map(|(start, end)| (start..end, Vec::new()))))?;
            Format::TfRecord
        }
        Err(Error::Data(error)) => {
            corruption.push(*error);
            Format::Tar
        }
        Err(error) => return Err(error),
    };
    describe(&**file, format, spans, corruption).map(Some)
}

pub fn describe(
    file: &dyn Seekable,
    format: Format,
    spans: Spans,
    corruption: Vec<DataError>,
) -> Result<ShardIndex> {
    let first = if spans.count() > 0 { spans.get(0) } else { 0..0 };
    let mut head = vec![0; (first.end - first.start).min(4096) as usize];
    file.read_at(&mut head, first.start)?;
    let summary = Summary {
        format,
        stamp: file.stamp(),
        count: spans.count() as u64,
        probe: probe(file)?,
        corruption,
    };
    file.verify(file.stamp(), 0)?;
    Ok(ShardIndex { summary, spans, head: xxh3_64(&head) })
}

/// The last part is the longest, since a tar ends in up to 10 KiB of zeros.
pub fn probe(file: &dyn Seekable) -> Result<u64> {
    let size = file.stamp().size;
    let parts = [(0, 4096), (size / 2, 4096), (size.saturating_sub(16384), 16384)];
    Ok(xxh3_64(&file.read_joined(&parts.map(|(start, length)| start..size.min(start + length)))?))
}
