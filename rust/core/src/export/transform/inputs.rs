//! A transform's sources as a loader's data, of which each epoch reads the next source whole.

use std::sync::{Arc, Mutex};

use super::origin::Origin;
use crate::runtime::process::lock;
use crate::source::tar::{Keep, regrouped};
use crate::source::{self, AnyWalker, Format, SampleStream, ShardStreams, StreamOptions, Streamed};
use crate::storage::{Input, IoMode, ShardQueue, Source};
use crate::{Error, Result};

pub struct Inputs {
    /// One queue serves all epochs, so that the next sources are downloaded ahead.
    queue: Mutex<Option<std::iter::Enumerate<ShardQueue>>>,
    sources: Vec<Source>,
    regroup: bool,
    hashes: bool,
    found: Arc<Mutex<Vec<Found>>>,
}

/// What reading one source has shown.
#[derive(Clone, Copy, Default)]
pub struct Found {
    /// `None` until it is opened, and if it cannot be.
    pub format: Option<Format>,
    /// Its [`Origin::source_content`], once it is read to its end and if that was asked for.
    pub content: u64,
}

impl Inputs {
    pub fn new(sources: Vec<Source>, regroup: bool, hashes: bool) -> Inputs {
        let found = Arc::new(Mutex::new(vec![Found::default(); sources.len()]));
        Inputs { queue: Mutex::default(), sources, regroup, hashes, found }
    }

    pub fn found(&self, source: usize) -> Found {
        lock(&self.found)[source]
    }

    /// That of the first source which could be opened.
    pub fn first_format(&self) -> Option<Format> {
        lock(&self.found).iter().find_map(|found| found.format)
    }

    fn samples(
        &self,
        source: usize,
        input: Input,
        options: &StreamOptions,
    ) -> Result<SampleStream> {
        let opened = source::open_shard(input, None, options.on_corruption)?;
        let format = opened.format;
        let mut samples = if self.regroup && format == Format::Tar {
            let (url, file) = (opened.input.url().clone(), opened.input.file().cloned());
            let cannot_seek =
                format!("{url:?}: regrouping needs an uncompressed file that can seek");
            drop(opened);
            let samples = regrouped(file.ok_or(Error::Invalid(cannot_seek))?, &options.interrupt)?;
            Box::new(samples.map(|sample| Ok(sample? as _)))
        } else {
            AnyWalker::new(opened, Keep::All, options.on_corruption).into_stream()
        };
        lock(&self.found)[source].format = Some(format);
        let (found, hashes, mut origin) = (self.found.clone(), self.hashes, Origin::default());
        Ok(Box::new(std::iter::from_fn(move || {
            let sample = samples.next();
            match &sample {
                Some(sample) if hashes => origin.add(sample.as_deref().ok()),
                Some(_) => {}
                None => lock(&found)[source].content = origin.source_content,
            }
            sample
        })))
    }
}

impl Streamed for Inputs {
    fn shards(&self) -> usize {
        1
    }

    /// A transform saves no state.
    fn fingerprint(&self) -> u64 {
        0
    }

    fn open(&self, _: &[usize], options: &StreamOptions) -> ShardStreams {
        let start =
            || ShardQueue::new(self.sources.clone(), IoMode::Read, options.interrupt.clone());
        let next = lock(&self.queue).get_or_insert_with(|| start().enumerate()).next();
        let samples = next.map(|(source, input)| self.samples(source, input?, options));
        Box::new(samples.into_iter())
    }
}
