//! A transform's sources as a loader's data, of which each epoch reads the next source whole.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::runtime::process::lock;
use crate::source::tar::{Keep, regrouped};
use crate::source::{
    self, AnyWalker, Format, Lost, SampleStream, ShardStreams, StreamOptions, Streamed, or_error,
    table,
};
use crate::storage::{Input, IoMode, ShardQueue, Source};
use crate::{Error, Interrupt, Result};

pub struct Inputs {
    /// One queue serves all epochs, so that the next sources are downloaded ahead.
    queue: Mutex<ShardQueue>,
    /// For each source, itself if it is a table, which is read by position and not through the queue.
    tables: Vec<Option<Source>>,
    key_parts: usize,
    next: AtomicUsize,
    regroup: bool,
    /// For each source, once it has been opened.
    pub formats: Vec<OnceLock<Format>>,
}

impl Inputs {
    pub fn new(
        sources: &[Source],
        key_parts: usize,
        regroup: bool,
        interrupt: &Interrupt,
    ) -> Inputs {
        let tables: Vec<_> =
            sources.iter().map(|one| table::is_table(one).then(|| one.clone())).collect();
        let shards = sources.iter().zip(&tables).filter(|(_, table)| table.is_none());
        let shards = shards.map(|(source, _)| source.clone()).collect();
        let queue = Mutex::new(ShardQueue::new(shards, IoMode::Read, interrupt.clone()));
        let formats = vec![OnceLock::new(); sources.len()];
        Inputs { queue, tables, key_parts, next: 0.into(), regroup, formats }
    }

    /// Rows become a tar's samples, unless the destination says otherwise.
    fn rows(
        &self,
        number: usize,
        source: &Source,
        options: &StreamOptions,
    ) -> Result<SampleStream> {
        let rows = table::stream(
            source,
            self.key_parts,
            options.names.as_ref().clone().and_stored(),
            &options.interrupt,
        )?;
        _ = self.formats[number].set(Format::Tar);
        Ok(rows)
    }

    fn samples(
        &self,
        source: usize,
        input: Input,
        options: &StreamOptions,
    ) -> Result<SampleStream> {
        let opened = source::open_shard(input, None, options.on_corruption)?;
        let format = opened.format;
        let samples = if self.regroup && format == Format::Tar {
            let (url, file) = (opened.input.url().clone(), opened.input.file().cloned());
            let cannot_seek =
                format!("{url:?}: regrouping needs an uncompressed file that can seek");
            drop(opened);
            let samples = regrouped(file.ok_or(Error::Invalid(cannot_seek))?, &options.interrupt)?;
            Box::new(samples.map(|sample| Ok(sample? as _)))
        } else {
            AnyWalker::new(opened, Keep::All, options.on_corruption).into_stream()
        };
        _ = self.formats[source].set(format);
        Ok(samples)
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

    /// Corruption keeps its place among the samples, so that the writer stops exactly there.
    fn open(&self, _: &[usize], options: &StreamOptions) -> ShardStreams {
        let number = self.next.fetch_add(1, Relaxed);
        let samples = or_error(match self.tables.get(number) {
            None => return Box::new(None.into_iter()),
            Some(Some(source)) => self.rows(number, source, options),
            Some(None) => {
                let input = lock(&self.queue).next().expect("it has every shard");
                input.and_then(|input| self.samples(number, input, options))
            }
        });
        let samples = samples.map(|sample| match sample {
            Err(Error::Data(loss)) => Ok(Box::new(Lost(*loss)) as _),
            sample => sample,
        });
        Box::new(Some(Ok(Box::new(samples) as _)).into_iter())
    }
}
