//! Decides whether shards are indexed or streamed, and scans them in parallel.

use std::sync::Arc;

use super::{Data, IndexedShards, StreamedShards, index};
use crate::io::{Interrupt, LocalFile, Source};
use crate::process::in_parallel;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexMode {
    Auto,
    Never,
}

pub fn open(
    sources: Vec<Source>,
    mode: &IndexMode,
    threads: usize,
    interrupt: &Interrupt,
) -> Result<Data> {
    if sources.is_empty() {
        return Err(Error::invalid("sources is empty"));
    }
    let paths: Option<Vec<_>> = sources.iter().map(Source::path).collect();
    if let (IndexMode::Auto, Some(paths)) = (mode, paths) {
        let scanned = in_parallel(paths.len(), threads, interrupt, |shard, interrupt| {
            let file = Arc::new(LocalFile::open(paths[shard], &sources[shard].url)?);
            Ok(index::scan(file.clone(), interrupt)?.map(|index| (file.stamp, index)))
        })?;
        if let Some(scanned) = scanned.into_iter().collect() {
            return Ok(Data::Indexed(Arc::new(IndexedShards::new(&sources, scanned))));
        }
    }
    Ok(Data::Streamed(Arc::new(StreamedShards(sources))))
}
