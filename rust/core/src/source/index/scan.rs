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

/// Gives the next sample's span, and its list of members.
type Lister = Box<dyn FnMut() -> Result<Option<(Range<u64>, Vec<u8>)>>>;

/// `None` if the shard is compressed. Corruption is recorded, not raised, so that one index serves
/// every `on_error`.
pub fn scan(file: &Arc<dyn Seekable>, interrupt: &Interrupt) -> Result<Option<ShardIndex>> {
    let input = Input::for_scan(file.clone())?.interruptible(interrupt);
    let (mut spans, mut corruption) = (Spans::default(), Vec::new());
    let (format, mut next) = match source::open_shard(input, None, OnCorruption::Resynchronize) {
        Ok(Shard { compressed: true, .. }) => return Ok(None),
        Ok(Shard { input, format, .. }) => (format, lister(input, format)),
        Err(Error::Data(error)) => {
            return describe(&**file, Format::Tar, spans, vec![*error]).map(Some);
        }
        Err(error) => return Err(error),
    };
    loop {
        match next() {
            Ok(Some((span, members))) => {
                spans.push(span);
                spans.set_members(spans.count() - 1, &members);
            }
            Ok(None) => return describe(&**file, format, spans, corruption).map(Some),
            Err(Error::Data(error)) => corruption.push(*error),
            Err(error) => return Err(error),
        }
        if (spans.count() + corruption.len()).is_multiple_of(64) {
            interrupt.check()?;
        }
    }
}

fn lister(input: Input, format: Format) -> Lister {
    if format == Format::TfRecord {
        let mut records = Records::new(input, OnCorruption::Resynchronize);
        return Box::new(move || Ok(records.next_span()?.map(|(start, end)| (start..end, vec![]))));
    }
    let mut samples = TarSamples::new(input, Keep::only([]), OnCorruption::Resynchronize);
    Box::new(move || {
        let Some(sample) = samples.next()? else { return Ok(None) };
        let span = sample.start..sample.end;
        let ends = sample.members.iter().map(|member| (&member.field[..], member.end));
        Ok(Some((span.clone(), members::encode(&span, ends))))
    })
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
