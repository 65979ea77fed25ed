//! Reads sources in turn, in runs of samples that are worth a worker's while.

use crate::error::DataError;
use crate::source::tar::{Keep, regrouped};
use crate::source::{self, Format, OnCorruption, Shard};
use crate::source::{AnyWalker, Sample, SampleStream};
use crate::storage::{Input, IoMode, ShardQueue, Source};
use crate::{Error, Interrupt, Result};

const CHUNK_BYTES: u64 = 512 << 10;

/// Part of one source. `T` is a sample, before or after the work on it.
pub struct Chunk<T> {
    pub source: usize,
    /// The source's, or `None` if it could not be opened.
    pub format: Option<Format>,
    pub samples: Vec<Result<T, DataError>>,
    pub stored_bytes: u64,
    pub is_last: bool,
}

pub struct Chunks {
    lineup: std::iter::Enumerate<ShardQueue>,
    open: Option<(usize, Format, SampleStream)>,
    on_corruption: OnCorruption,
    regroup: bool,
    max_samples: usize,
    interrupt: Interrupt,
}

impl Chunks {
    pub fn new(
        sources: Vec<Source>,
        on_corruption: OnCorruption,
        regroup: bool,
        max_samples: usize,
        interrupt: &Interrupt,
    ) -> Chunks {
        let lineup = ShardQueue::new(sources, IoMode::Read, interrupt.clone()).enumerate();
        Chunks {
            lineup,
            open: None,
            on_corruption,
            regroup,
            max_samples,
            interrupt: interrupt.clone(),
        }
    }

    fn open(&self, input: Input) -> Result<(Format, SampleStream)> {
        let opened = source::open_shard(input, None, self.on_corruption)?;
        let Shard { format, ref input, .. } = opened;
        if !self.regroup || format != Format::Tar {
            return Ok((
                format,
                AnyWalker::new(opened, Keep::All, self.on_corruption).into_stream(),
            ));
        }
        let file = input.file().cloned().ok_or_else(|| {
            Error::invalid(format!(
                "{:?}: regrouping needs an uncompressed file that can seek",
                input.url()
            ))
        })?;
        drop(opened);
        Ok((format, Box::new(regrouped(file, &self.interrupt)?.map(|sample| Ok(sample? as _)))))
    }

    fn read(&mut self) -> Result<Option<Chunk<Box<dyn Sample>>>> {
        let (source, format, mut stream) = match self.open.take() {
            Some(open) => open,
            None => {
                let Some((source, input)) = self.lineup.next() else { return Ok(None) };
                match loss_in(input.and_then(|input| self.open(input)))? {
                    Ok((format, stream)) => (source, format, stream),
                    Err(loss) => {
                        let samples = vec![Err(loss)];
                        return Ok(Some(Chunk {
                            source,
                            format: None,
                            samples,
                            stored_bytes: 0,
                            is_last: true,
                        }));
                    }
                }
            }
        };
        let mut chunk = Chunk {
            source,
            format: Some(format),
            samples: Vec::new(),
            stored_bytes: 0,
            is_last: true,
        };
        while let Some(sample) = stream.next() {
            let sample = loss_in(sample)?;
            chunk.stored_bytes += sample.as_ref().map_or(0, |sample| sample.stored_bytes());
            chunk.samples.push(sample);
            if chunk.samples.len() >= self.max_samples || chunk.stored_bytes >= CHUNK_BYTES {
                (chunk.is_last, self.open) = (false, Some((source, format, stream)));
                break;
            }
        }
        Ok(Some(chunk))
    }
}

/// Sets apart the one kind of error that may be skipped.
pub fn loss_in<T>(outcome: Result<T>) -> Result<Result<T, DataError>> {
    match outcome {
        Err(Error::Data(loss)) => Ok(Err(*loss)),
        outcome => outcome.map(Ok),
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk<Box<dyn Sample>>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
