//! Decides whether shards are indexed or streamed, and indexes them in parallel.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::index::{Found, Store};
use super::{Data, IndexedShards, StreamedShards};
use crate::error::{DataError, Printable};
use crate::io::{Interrupt, Source};
use crate::process::{cores, in_parallel};
use crate::progress_bar::ProgressBar;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexMode {
    /// Streams what cannot be indexed.
    Auto,
    Always,
    Never,
    /// Always, with the index files in this folder.
    Folder(PathBuf),
}

/// The data set, and losses that are likely but not certain.
pub fn open(
    sources: Vec<Source>,
    mode: &IndexMode,
    interrupt: &Interrupt,
) -> Result<(Data, Vec<DataError>)> {
    let store = match mode {
        IndexMode::Never => {
            return Ok((Data::Streamed(Arc::new(StreamedShards(sources))), Vec::new()));
        }
        IndexMode::Folder(folder) => Store::new(Some(absolute(folder)?)),
        _ => Store::new(None),
    };
    match find_all(&sources, &store, interrupt)? {
        Ok(mut found) => {
            let doubts = found.iter_mut().filter_map(|found| found.doubt.take()).collect();
            Ok((Data::Indexed(Arc::new(IndexedShards::new(&sources, found, store))), doubts))
        }
        Err(_) if *mode == IndexMode::Auto => open(sources, &IndexMode::Never, interrupt),
        Err(shard) => Err(cannot_index(&sources[shard])),
    }
}

/// Every shard's index, or the number of a shard that cannot have one.
fn find_all(
    sources: &[Source],
    store: &Store,
    interrupt: &Interrupt,
) -> Result<Result<Vec<Found>, usize>> {
    let paths = match paths(sources) {
        Ok(paths) => paths,
        Err(shard) => return Ok(Err(shard)),
    };
    let mut found = store.listed(&paths);
    let mut unlisted: Vec<_> = (0..found.len()).filter(|&shard| found[shard].is_none()).collect();
    // Ranks that start together begin at different shards, and then find each other's work.
    let turn = xxhash_rust::xxh3::xxh3_64(&std::process::id().to_le_bytes()) as usize
        % unlisted.len().max(1);
    unlisted.rotate_left(turn);
    let hopeless = AtomicBool::new(false);
    let results = each_shard(unlisted.len(), interrupt, |n, interrupt| {
        if hopeless.load(Relaxed) {
            return Ok(None);
        }
        let found = store.find(paths[unlisted[n]], &sources[unlisted[n]].url, interrupt)?;
        hopeless.fetch_or(found.is_none(), Relaxed);
        Ok(Some(found))
    })?;
    for (shard, result) in unlisted.into_iter().zip(results) {
        match result {
            Some(None) => return Ok(Err(shard)),
            result => found[shard] = result.flatten(),
        }
    }
    Ok(Ok(found.into_iter().flatten().collect()))
}

/// Writes an index file for each shard and a manifest for each folder, beside the shards or in
/// `folder`. Gives the damage that was found.
pub fn write_index(
    sources: &[Source],
    folder: Option<&Path>,
    interrupt: &Interrupt,
) -> Result<Vec<DataError>> {
    let store = Store::new(folder.map(absolute).transpose()?);
    let paths = paths(sources).map_err(|shard| cannot_index(&sources[shard]))?;
    let mut owners = HashMap::new();
    for &path in &paths {
        if let Some(other) =
            owners.insert(store.own_path(path), path).filter(|&other| other != path)
        {
            return Err(Error::invalid(format!(
                "{other:?} and {path:?} have one name, so their index files need different folders"
            )));
        }
    }
    let summaries = each_shard(paths.len(), interrupt, |n, interrupt| {
        store
            .publish(paths[n], &sources[n].url, interrupt)?
            .ok_or_else(|| cannot_index(&sources[n]))
    })?;
    store.publish_manifests(paths.into_iter().zip(&summaries))?;
    Ok(summaries.into_iter().flat_map(|summary| summary.damage).collect())
}

fn each_shard<T: Send>(
    count: usize,
    interrupt: &Interrupt,
    work: impl Fn(usize, &Interrupt) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let bar = ProgressBar::new("indexing shards", count as u64);
    let (ticking, outer) = (bar.clone(), interrupt.clone());
    let interrupt = &Interrupt::new(move || outer.check().map(|()| ticking.advance(0)));
    // A cold scan waits for the disk, so more threads than cores pay.
    let threads = (2 * cores()).clamp(8, 32);
    in_parallel(count, threads, interrupt, |n, interrupt| {
        work(n, interrupt).inspect(|_| bar.advance(1))
    })
}

fn paths(sources: &[Source]) -> Result<Vec<&Path>, usize> {
    sources.iter().enumerate().map(|(shard, source)| source.path().ok_or(shard)).collect()
}

fn absolute(folder: &Path) -> Result<PathBuf> {
    std::path::absolute(folder)
        .map_err(|error| Error::invalid(format!("index folder {folder:?}: {error}")))
}

fn cannot_index(source: &Source) -> Error {
    Error::invalid(format!(
        "{} cannot be indexed, which takes an uncompressed file that can seek; \
         decompress it, or stream it with a Loader or a reader",
        Printable(source.url.as_bytes())
    ))
}
