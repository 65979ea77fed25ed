//! Opens files of rows and columns. A file's footer is its index, and what start-up needs of that
//! is kept in the user's cache, or in a manifest.

use std::io::Read;

use super::files::Files;
use super::opened::Summary;
use super::{Table, blocks};
use crate::error::{DataError, Printable};
use crate::format::signature::{Signature, table_named};
use crate::runtime::scheduler::in_parallel;
use crate::source::has_shard_header;
use crate::source::index::Store;
use crate::source::index::manifest::{self, Entry, ListedFormat, TableEntry};
use crate::storage::own_files::open_regular;
use crate::storage::{Location, Source, Stamp, look_up};
use crate::{Error, Interrupt, Result};

const FOOTERS_AT_ONCE: usize = 32;

pub fn is_table(source: &Source) -> bool {
    format_of(source).is_some()
}

/// By its name, or for a local file that has no usual name by its content.
pub fn format_of(source: &Source) -> Option<Signature> {
    let location = source.location()?;
    let name = location.name().to_string_lossy().to_lowercase();
    table_named(&name).or_else(|| match location {
        Location::Local(path) if !name.ends_with(".tar") && !name.ends_with(".tfrecord") => {
            let mut head = Vec::new();
            _ = open_regular(&path)?.take(512).read_to_end(&mut head);
            let is_table = |own: &_| matches!(own, Signature::Parquet | Signature::Arrow);
            Signature::of(&head).filter(|own| is_table(own) && !has_shard_header(&head))
        }
        _ => None,
    })
}

fn files_of(sources: &[Source], key_parts: usize) -> Result<Files> {
    let places = sources.iter().map(|source| {
        let location = source.location().ok_or_else(|| {
            let name = Printable(source.url.as_bytes());
            Error::invalid(format!("{name} cannot seek, which Parquet and Arrow files must"))
        })?;
        Ok((source.url.clone(), location))
    });
    Ok(Files::new(places.collect::<Result<_>>()?, key_parts))
}

/// `store` says where the manifests are.
pub fn open(
    sources: &[Source],
    key_parts: usize,
    store: &Store,
    interrupt: &Interrupt,
) -> Result<Table> {
    let mut files = files_of(sources, key_parts)?;
    let locations: Vec<_> = files.places.iter().map(|(_, location)| location.clone()).collect();
    files.index_folder = locations.first().map(|first| store.index_folder(first));
    let listed = manifest::listed(store, sources, &locations, summary_in, interrupt)?;
    let unlisted = sources.iter().zip(&listed).filter(|(_, summary)| summary.is_none());
    look_up(unlisted.map(|(source, _)| source), interrupt)?;
    let unlisted = Vec::from_iter((0..sources.len()).filter(|&number| listed[number].is_none()));
    let found = in_parallel(unlisted.len(), FOOTERS_AT_ONCE, interrupt, |n, interrupt| {
        let (location, url) = (&locations[unlisted[n]], &sources[unlisted[n]].url);
        let cached = manifest::cached(location, url, interrupt)?;
        if let Some(summary) = cached.as_ref().and_then(summary_in) {
            return Ok(Ok(summary));
        }
        let summary = summarize(&files, unlisted[n], interrupt)?;
        Ok(summary.inspect(|summary| manifest::cache(location, entry_of(summary))))
    })?;
    let mut found = found.into_iter();
    let summaries = listed.into_iter().map(|listed| {
        let summary = listed.map_or_else(|| found.next().expect("it was read"), Ok);
        summary.map_err(|loss| files.corruption.push(loss)).unwrap_or_else(|()| Summary::empty())
    });
    let summaries = summaries.collect();
    files.set_summaries(summaries, interrupt)?;
    Ok(Table::new(files.into(), None))
}

/// Adds them to their folders' manifests, and gives the corruption that was found.
pub fn write_manifest(
    sources: &[Source],
    store: &Store,
    is_gone: impl Fn(&str) -> bool,
    interrupt: &Interrupt,
) -> Result<Vec<DataError>> {
    let files = files_of(sources, 1)?;
    files.places.iter().try_for_each(|(_, location)| store.own(location).check_writable())?;
    look_up(sources.iter(), interrupt)?;
    let summarize = |number, interrupt: &Interrupt| summarize(&files, number, interrupt);
    let summaries = in_parallel(sources.len(), FOOTERS_AT_ONCE, interrupt, summarize)?;
    let entries = files.places.iter().zip(&summaries).filter_map(|((_, location), summary)| {
        Some((location.clone(), entry_of(summary.as_ref().ok()?)))
    });
    manifest::publish(store, entries.collect(), &by_footer, is_gone, interrupt)?;
    Ok(summaries.into_iter().filter_map(Result::err).collect())
}

/// A [`manifest::Describe`] for tables, which have no index files.
fn by_footer(
    _: &Store,
    file: &Location,
    known: Option<&Entry>,
    interrupt: &Interrupt,
) -> Result<Option<Entry>> {
    if table_named(file.name()).is_none() {
        return Ok(None);
    }
    // One that cannot be read is an error only for whoever asks for it.
    let summary = match Files::new(vec![(file.shown(), file.clone())], 1).summarize(0, interrupt) {
        Err(Error::Data(_) | Error::Invalid(_)) => return Ok(None),
        summary => summary?,
    };
    Ok(Some(entry_of(&summary))
        .filter(|entry| known.is_none_or(|known| known.probe != entry.probe)))
}

fn summarize(
    files: &Files,
    number: usize,
    interrupt: &Interrupt,
) -> Result<Result<Summary, DataError>> {
    match files.summarize(number, interrupt) {
        Err(Error::Data(loss)) => Ok(Err(*loss)),
        summary => summary.map(Ok),
    }
}

fn entry_of(summary: &Summary) -> Entry {
    let table = TableEntry {
        spans: blocks::to_text(&summary.spans),
        decoded_bytes: summary.decoded_bytes,
        classes: format!("{:016x}", summary.classes),
    };
    Entry {
        format: ListedFormat::Table(summary.format.clone()),
        size: summary.stamp.size,
        modified: summary.stamp.modified,
        count: summary.count(),
        probe: format!("{:016x}", summary.hash),
        corrupt: false,
        table: Some(table),
        xxh128: None,
        accepted: false,
    }
}

fn summary_in(entry: &Entry) -> Option<Summary> {
    let (ListedFormat::Table(format), Some(table)) = (&entry.format, &entry.table) else {
        return None;
    };
    let spans = blocks::from_text(&table.spans, entry.count, (entry.size / 16).min(1 << 24))?;
    // A file without rows would never be checked.
    (entry.count > 0).then_some(Summary {
        format: format.clone(),
        stamp: Stamp { size: entry.size, modified: entry.modified },
        hash: u64::from_str_radix(&entry.probe, 16).ok()?,
        spans,
        decoded_bytes: table.decoded_bytes,
        classes: u64::from_str_radix(&table.classes, 16).ok()?,
    })
}
