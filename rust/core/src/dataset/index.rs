//! Where each sample of a shard lies, found by a scan of its headers.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use crate::error::DataError;
use crate::io::{Input, Interrupt, LocalFile};
use crate::reader::tar::{Keep, TarSamples};
use crate::reader::tfrecord::Records;
use crate::reader::{self, Format, OnDamage, Opened, Walker};
use crate::{Error, Result};

/// The byte ranges of a shard's samples, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans {
    /// Each sample's start, then the last one's end.
    bounds: Vec<u64>,
    /// The number and end of each sample that ends before the next one starts.
    gaps: Vec<(usize, u64)>,
}

impl Spans {
    pub fn push(&mut self, span: Range<u64>) {
        if let Some(end) = self.bounds.pop().filter(|&end| end != span.start) {
            self.gaps.push((self.bounds.len() - 1, end));
        }
        self.bounds.extend([span.start, span.end]);
    }

    pub fn count(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    pub fn get(&self, sample: usize) -> Range<u64> {
        let gap = self.gaps.binary_search_by_key(&sample, |&(sample, _)| sample);
        self.bounds[sample]..gap.map_or(self.bounds[sample + 1], |at| self.gaps[at].1)
    }
}

pub struct ShardIndex {
    pub format: Format,
    pub spans: Spans,
    pub damage: Vec<DataError>,
    /// A hash of what the scan saw.
    pub digest: u64,
}

/// `None` if the shard is compressed.
pub fn scan(file: Arc<LocalFile>, interrupt: &Interrupt) -> Result<Option<ShardIndex>> {
    let mut index =
        ShardIndex { format: Format::Tar, spans: Spans::default(), damage: Vec::new(), digest: 0 };
    let (input, format) = match reader::open(Input::from_file(file), None, OnDamage::Resynchronize)
    {
        Ok(Opened { compressed: true, .. }) => return Ok(None),
        Ok(Opened { input, format, .. }) => (input, format),
        Err(Error::Data(error)) => return Ok(Some(ShardIndex { damage: vec![*error], ..index })),
        Err(error) => return Err(error),
    };
    let mut hash = Xxh3::new();
    let mut record = |next: &mut dyn FnMut(&mut Xxh3) -> Result<Option<Range<u64>>>| loop {
        match next(&mut hash) {
            Ok(Some(span)) => index.spans.push(span),
            Ok(None) => return Ok(()),
            Err(Error::Data(error)) => index.damage.push(*error),
            Err(error) => return Err(error),
        }
        if (index.spans.count() + index.damage.len()).is_multiple_of(64) {
            interrupt.check()?;
        }
    };
    match format {
        Format::Tar => {
            let mut samples = TarSamples::new(input, Keep::only([]), OnDamage::Resynchronize);
            record(&mut |hash| {
                Ok(samples.next()?.map(|sample| {
                    hash.update(&sample.key);
                    sample.start..sample.end
                }))
            })?;
        }
        Format::TfRecord => {
            let mut records = Records::new(input, OnDamage::Resynchronize);
            record(&mut |_| Ok(records.next_span()?.map(|(start, end)| start..end)))?;
        }
    }
    Ok(Some(ShardIndex { format, digest: hash.digest(), ..index }))
}
