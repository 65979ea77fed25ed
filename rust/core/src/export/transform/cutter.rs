//! Where the shards of a plan end.

use std::ops::Range;

use super::plan::{Outline, Span};
use crate::export::writer::WriterOptions;
use crate::source::Format;
use crate::wording::{MAX_BYTES, MAX_SAMPLES, SHARDS};
use crate::{Error, Result};

/// It gives the same whether samples are being written or were only measured.
pub struct Cutter {
    format: Format,
    writing: WriterOptions,
    /// For even shards, the samples and the shards from the open one on. The larger shards come
    /// first, so that any run of them is cut as it is within the whole.
    left: Option<(u64, u64)>,
    /// Whether a sample that is left out takes a place in its shard.
    counts_all: bool,
    /// The open one, with its first position.
    shard: u64,
    start: u64,
    end_shard: Option<u64>,
    /// Its samples and bytes.
    filled: (u64, u64),
}

impl Cutter {
    pub fn new(outline: Outline, writing: WriterOptions, span: &Span) -> Cutter {
        let Range { start, end } = span.positions;
        let left =
            outline.shards.and(span.shards).map(|own| (span.written.unwrap_or(end - start), own));
        Cutter {
            format: outline.format,
            writing,
            left,
            counts_all: left.is_some() && span.written.is_none(),
            shard: span.first_shard,
            start,
            end_shard: span.shards.map(|count| span.first_shard + count),
            filled: (0, 0),
        }
    }

    /// Takes the next position, whose `bytes` are 0 if nothing is written for it. If it begins a
    /// shard, this gives the one before.
    #[inline]
    pub fn add(&mut self, position: u64, bytes: u64) -> Result<Option<Span>> {
        let (counts, mut ended) = (bytes > 0 || self.counts_all, None);
        let is_full = || match self.left {
            Some((samples, shards)) => self.filled.0 == samples.div_ceil(shards),
            None => !self.writing.fits(self.format, self.filled, bytes),
        };
        if counts && is_full() {
            if Some(self.shard + 1) == self.end_shard {
                return Err(misfit());
            }
            ended = Some(self.open_shard(position));
            self.left = self.left.map(|(samples, shards)| (samples - self.filled.0, shards - 1));
            (self.shard, self.start, self.filled) = (self.shard + 1, position, (0, 0));
        }
        self.filled = (self.filled.0 + u64::from(counts), self.filled.1 + bytes);
        Ok(ended)
    }

    /// Gives the last shard, which ends before `position`.
    pub fn finish(self, position: u64) -> Result<Span> {
        let is_last = self.end_shard.is_none_or(|end| self.shard + 1 == end);
        let is_full = self.left.is_none_or(|(samples, _)| samples == self.filled.0);
        if is_last && is_full { Ok(self.open_shard(position)) } else { Err(misfit()) }
    }

    /// A span for each shard, from what each position of `span` takes in its shard.
    pub fn cut(mut self, span: &Span, sizes: impl Iterator<Item = u64>) -> Result<Vec<Span>> {
        let mut shards = Vec::new();
        for (position, bytes) in span.positions.clone().zip(sizes) {
            shards.extend(self.add(position, bytes)?);
        }
        shards.push(self.finish(span.positions.end)?);
        Ok(shards)
    }

    fn open_shard(&self, end: u64) -> Span {
        let written = (self.left.is_some() && !self.counts_all).then_some(self.filled.0);
        Span { first_shard: self.shard, shards: Some(1), positions: self.start..end, written }
    }
}

fn misfit() -> Error {
    Error::invalid(format!(
        "the samples no longer fill their shards as they did before; with {SHARDS}, {MAX_SAMPLES} or \
         {MAX_BYTES} a sample may be tried twice, so map= and apply= must keep no state, and give the \
         same result each time"
    ))
}
