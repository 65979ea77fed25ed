//! Decides whether shards are indexed or streamed, and indexes them in parallel.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::index::{Found, Obstacle, Store, foreign, manifest};
use super::{Data, IndexedShards, StreamedShards, table};
use crate::error::{DataError, Printable};
use crate::progress_bar::ProgressBar;
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::storage::sink::{Sink, Target, is_compressed};
use crate::storage::{Location, Seekable, Source, look_up, lost};
use crate::wording::Term;
use crate::{Error, Interrupt, Result};

#[derive(Clone)]
pub enum IndexMode {
    /// Streams what cannot be indexed, and remote shards that have no index.
    Auto,
    Always,
    Never,
    /// Always, with the index files in this folder.
    Folder(Location),
}

pub struct Opened {
    pub data: Data,
    pub notice: Option<String>,
}

pub fn open(sources: Vec<Source>, mode: &IndexMode, interrupt: &Interrupt) -> Result<Opened> {
    let streamed = |sources, reason, notice| {
        let data = Data::Streamed(Arc::new(StreamedShards::new(sources, reason, interrupt)?));
        Ok(Opened { data, notice })
    };
    let store = match mode {
        IndexMode::Folder(folder) => {
            lost::check_globs(&sources, Some(folder), interrupt)?;
            Store::new(Some(folder.clone()))
        }
        _ => Store::new(None),
    };
    if sources.first().is_some_and(table::is_table) {
        let data = Data::Indexed(Arc::new(table::open(
            &sources,
            table::key_parts(&sources),
            &store,
            interrupt,
        )?));
        return Ok(Opened { data, notice: None });
    }
    if matches!(mode, IndexMode::Never) {
        return streamed(sources, "index=False was given".into(), None);
    }
    let is_auto = matches!(mode, IndexMode::Auto);
    match find_all(&sources, &store, !is_auto, interrupt)? {
        Ok(found) => {
            let notice = found.iter().any(|(_, index)| index.is_unsaved()).then(|| {
                "the shards' indexes could not be saved, so every start scans them again; set \
                 SHARDLINE_CACHE_DIR to a folder that can be written to, or call sl.write_index()"
                    .to_owned()
            });
            let data = Data::Indexed(Arc::new(IndexedShards::new(&sources, found, store)));
            Ok(Opened { data, notice })
        }
        Err((shard, obstacle)) if is_auto => {
            let (why, remedy) = match obstacle {
                Obstacle::Stream if is_odd_one_out(&sources, shard) => (
                    "is compressed, unlike others",
                    Some(Term("; decompress it, or ", "; decompress it")),
                ),
                Obstacle::Stream => ("is compressed, or cannot seek", None),
                Obstacle::NoRanges => ("is on a server that gives no ranges", Some(Term("; ", ""))),
                Obstacle::NeedsScan => (
                    "has no index file",
                    Some(Term(
                        "; sl.write_index() or index=True indexes them, and ",
                        "; shardline index indexes them",
                    )),
                ),
            };
            let reason = format!("{} {why}", Printable(sources[shard].url.as_bytes()));
            let notice = remedy.map(|remedy| {
                format!(
                    "{reason}, so the shards are streamed, without len() or a shuffle across all of \
                     them{remedy}{}", Term("index=False streams without this notice", "")
                )
            });
            streamed(sources, reason, notice)
        }
        Err((shard, _)) => Err(cannot_index(&sources[shard])),
    }
}

/// Whether the names say that this shard is compressed, and that some other is not.
fn is_odd_one_out(sources: &[Source], shard: usize) -> bool {
    let by_name =
        |source: &Source| Some(is_compressed(&source.location()?.name().to_string_lossy()));
    by_name(&sources[shard]) == Some(true) && sources.iter().any(|one| by_name(one) == Some(false))
}

/// Every shard's index, or the number of a shard that has none.
type Indexes = Result<Vec<(Location, Found)>, (usize, Obstacle)>;

fn find_all(
    sources: &[Source],
    store: &Store,
    scans_remote: bool,
    interrupt: &Interrupt,
) -> Result<Indexes> {
    let locations = match locations(sources) {
        Ok(locations) => locations,
        Err(shard) => return Ok(Err((shard, Obstacle::Stream))),
    };
    let mut found =
        manifest::listed(store, sources, &locations, manifest::Entry::found, interrupt)?;
    let mut unlisted: Vec<_> = (0..found.len()).filter(|&shard| found[shard].is_none()).collect();
    look_up(unlisted.iter().map(|&shard| &sources[shard]), interrupt)?;
    let find = |shard: usize, interrupt: &Interrupt| {
        let (location, url) = (&locations[shard], &sources[shard].url);
        match store.find_unchecked(location, url, interrupt)? {
            Some(found) => Ok(Ok(found)),
            None => store.find(location, url, scans_remote, interrupt),
        }
    };
    // One remote shard without an index settles it, and spares the requests for all others.
    let shards = || unlisted.iter().map(|&shard| &locations[shard]);
    let first = shards()
        .position(|shard| store.is_listed_without_index(shard))
        .or_else(|| shards().position(Location::is_remote));
    if let Some(shard) = first.filter(|_| !scans_remote).map(|place| unlisted.remove(place)) {
        match find(shard, interrupt)? {
            Ok(one) => found[shard] = Some(one),
            Err(obstacle) => return Ok(Err((shard, obstacle))),
        }
    }
    // Ranks that start together begin at different shards, and then find each other's work.
    let turn = xxhash_rust::xxh3::xxh3_64(&std::process::id().to_le_bytes()) as usize
        % unlisted.len().max(1);
    unlisted.rotate_left(turn);
    let hopeless = AtomicBool::new(false);
    let results = each_shard(&locations, unlisted.len(), interrupt, |n, interrupt| {
        if hopeless.load(Relaxed) {
            return Ok(None);
        }
        let found = find(unlisted[n], interrupt)?;
        hopeless.fetch_or(found.is_err(), Relaxed);
        Ok(Some(found))
    })?;
    let mut results: Vec<_> = unlisted.into_iter().zip(results).collect();
    results.sort_unstable_by_key(|&(shard, _)| shard);
    for (shard, result) in results {
        match result.transpose() {
            Ok(one) => found[shard] = one,
            Err(obstacle) => return Ok(Err((shard, obstacle))),
        }
    }
    Ok(Ok(locations.into_iter().zip(found.into_iter().flatten()).collect()))
}

/// Writes an index file for each shard and a manifest for each folder, beside the shards or in
/// `folder`. Gives the corruption that was found.
pub fn write_index(
    sources: &[Source],
    folder: Option<Location>,
    interrupt: &Interrupt,
) -> Result<Vec<DataError>> {
    let store = Store::new(folder);
    // What a glob no longer finds has been removed on purpose.
    let mut globs: Vec<_> = sources.iter().filter_map(|source| source.glob.as_deref()).collect();
    globs.dedup();
    let is_gone = |name: &str| {
        let is_ours = || {
            sources
                .iter()
                .filter_map(Source::location)
                .any(|location| lost::is_same_series(name, &location.name().to_string_lossy()))
        };
        globs.iter().any(|glob| glob.matches(name)) && (!store.has_folder() || is_ours())
    };
    if sources.first().is_some_and(table::is_table) {
        return table::write_manifest(sources, &store, is_gone, interrupt);
    }
    let (locations, summaries) = each_file(
        sources,
        |location| store.own(location),
        interrupt,
        |location, file, interrupt| store.renew(location, file, interrupt),
    )?;
    let entries = locations.into_iter().zip(summaries.iter().map(Into::into));
    manifest::publish(&store, entries.collect(), &manifest::by_index_file, is_gone, interrupt)?;
    Ok(summaries.into_iter().flat_map(|summary| summary.corruption).collect())
}

/// Likewise in DALI's format. Gives the names of the files.
pub fn write_dali_index(
    sources: &[Source],
    folder: Option<Location>,
    overwrite: bool,
    interrupt: &Interrupt,
) -> Result<Vec<Arc<str>>> {
    let store = Store::new(folder);
    let place =
        |location: &Location| store.folder_of(location).join(&foreign::names(&location.name())[0]);
    let written = each_file(sources, place, interrupt, |location, file, interrupt| {
        let mut sink = Sink::open(&Target::Location(place(location)), overwrite, interrupt)?;
        let Some(text) = foreign::encode(&file, interrupt)? else { return Ok(None) };
        sink.write(&text).and_then(|()| sink.commit()).map(|_| Some(place(location).shown()))
    });
    written.map(|(_, names)| names)
}

/// Runs `write` for each shard, once it is sure that no two index files would have one `place`.
fn each_file<T: Send>(
    sources: &[Source],
    place: impl Fn(&Location) -> Location,
    interrupt: &Interrupt,
    write: impl Fn(&Location, Arc<dyn Seekable>, &Interrupt) -> Result<Option<T>> + Sync,
) -> Result<(Vec<Location>, Vec<T>)> {
    let locations = locations(sources).map_err(|shard| cannot_index(&sources[shard]))?;
    let mut owners = HashMap::new();
    for location in &locations {
        place(location).check_writable()?;
        if let Some(other) = owners.insert(place(location).identity(), location)
            && other.whole() != location.whole()
        {
            let (other, location) = (other.shown(), location.shown());
            return Err(Error::invalid(format!(
                "{other:?} and {location:?} have one name, so their index files need different folders"
            )));
        }
    }
    let results = each_shard(&locations, locations.len(), interrupt, |n, interrupt| {
        let file = locations[n].open(&sources[n].url, interrupt)?;
        file.map_or(Ok(None), |file| write(&locations[n], file, interrupt))?
            .ok_or_else(|| cannot_index(&sources[n]))
    })?;
    Ok((locations, results))
}

fn each_shard<T: Send>(
    locations: &[Location],
    count: usize,
    interrupt: &Interrupt,
    work: impl Fn(usize, &Interrupt) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let bar = ProgressBar::new("indexing shards", Some(count as u64));
    let (ticking, outer) = (bar.clone(), interrupt.clone());
    let interrupt = &Interrupt::new(move || outer.check().map(|()| ticking.advance(0)));
    // A scan waits for the disk or the network, so more threads than cores pay.
    let threads =
        if locations.iter().any(Location::is_remote) { 32 } else { (2 * cores()).clamp(8, 32) };
    in_parallel(count, threads, interrupt, |n, interrupt| {
        work(n, interrupt).inspect(|_| bar.advance(1))
    })
}

fn locations(sources: &[Source]) -> Result<Vec<Location>, usize> {
    sources.iter().enumerate().map(|(shard, source)| source.location().ok_or(shard)).collect()
}

fn cannot_index(source: &Source) -> Error {
    Error::invalid(format!(
        "{} cannot be indexed, which takes an uncompressed file that can seek, or a server that \
         gives ranges; decompress it, or stream it with a Loader or a reader",
        Printable(source.url.as_bytes())
    ))
}
