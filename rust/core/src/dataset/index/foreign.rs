//! The text indexes of DALI and the `tfrecord` package. They do not record their shard's size, so
//! one is believed only after spot checks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Spans;
use crate::format::tar::{self, Role};
use crate::format::tfrecord::{self, FOOTER, HEADER};
use crate::io::own_files::FOREIGN_INDEX_SUFFIXES;
use crate::io::{Input, LocalFile};
use crate::reader::tar::{Keep, TarSamples};
use crate::reader::{Format, OnDamage, Walker};

const SPOT_CHECKS: usize = 16;

/// What such an index of `shard` could be called in `folder`.
pub fn names(shard: &Path, folder: &Path) -> Vec<PathBuf> {
    let stems = [shard.file_name(), shard.file_stem()].into_iter().flatten();
    let names = stems.flat_map(|stem| {
        FOREIGN_INDEX_SUFFIXES.map(|suffix| [stem, suffix.as_ref()].join(".".as_ref()))
    });
    names.map(|name| folder.join(name)).collect()
}

pub fn parse(text: &str) -> Option<(Format, Spans)> {
    match text.strip_prefix("v1.2 ").and_then(|rest| rest.split_once('\n')) {
        Some((count, lines)) => {
            let spans =
                parse_tar(lines).filter(|spans| count.trim().parse() == Ok(spans.count()))?;
            Some((Format::Tar, spans))
        }
        None => Some((Format::TfRecord, parse_tfrecord(text)?)),
    }
    .filter(|(_, spans)| spans.count() > 0)
}

fn parse_tfrecord(text: &str) -> Option<Spans> {
    let mut spans = Spans::default();
    for line in text.trim().lines() {
        let (offset, length) = line.trim().split_once(' ')?;
        let offset = offset.parse().ok().filter(|&offset| offset == spans.end())?;
        let length = length.parse().ok().filter(|&length| length >= (HEADER + FOOTER) as u64)?;
        spans.push(offset..u64::checked_add(offset, length)?);
    }
    Some(spans)
}

/// Only data offsets are given, so a sample is taken to start where the last one ends.
fn parse_tar(lines: &str) -> Option<Spans> {
    let (mut spans, mut keys) = (Spans::default(), std::collections::HashSet::new());
    for line in lines.trim().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let (members, []) = words.as_chunks() else { return None };
        let (mut end, mut own_key) = (spans.end(), None);
        for [_, offset, size, name] in members {
            let Role::Field { key, .. } = tar::role(name.as_bytes()) else { return None };
            let (offset, size): (u64, u64) = (offset.parse().ok()?, size.parse().ok()?);
            let headers = offset.checked_sub(end)?;
            if *own_key.get_or_insert(key) != key || headers < 512 || !headers.is_multiple_of(512) {
                return None;
            }
            end = offset.checked_add(size)?.checked_add(tar::padding(size))?;
        }
        if !keys.insert(own_key?) {
            return None;
        }
        spans.push(spans.end()..end);
    }
    Some(spans)
}

pub fn fits(file: &Arc<LocalFile>, format: Format, spans: &Spans) -> bool {
    let last = spans.count() - 1;
    let mut spots = (0..=SPOT_CHECKS).map(|n| n * last / SPOT_CHECKS);
    match format {
        Format::TfRecord if spans.end() != file.stamp.size => false,
        Format::TfRecord => spots.map(|n| spans.get(n)).all(|span| {
            let (mut header, length) =
                ([0; HEADER], span.end - span.start - (HEADER + FOOTER) as u64);
            file.read_at(&mut header, span.start).is_ok() && tfrecord::length(&header) == Ok(length)
        }),
        Format::Tar => spots.all(|n| {
            let (mut input, span) = (Input::from_file(file.clone()), spans.get(n));
            let reached = matches!(input.skip(span.start), Ok(true));
            let mut samples = TarSamples::new(input, Keep::only([]), OnDamage::Stop);
            reached
                && matches!(samples.next(), Ok(Some(sample)) if sample.end == span.end)
                && (n < last || matches!(samples.next(), Ok(None)))
        }),
    }
}
