//! The text indexes of DALI and the `tfrecord` package. They do not record their shard's size, so
//! one is believed only after spot checks.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::{ShardIndex, Spans, members, scan};
use crate::error::{Place, Quoted};
use crate::format::tar::{self, Kind, Role};
use crate::format::tfrecord::{self, FOOTER, HEADER};
use crate::source::tar::{Keep, TarSamples, members_by_key};
use crate::source::{Format, OnCorruption, Walker};
use crate::storage::own_files::FOREIGN_INDEX_SUFFIXES;
use crate::storage::{Input, Location, Seekable};
use crate::{Error, Interrupt, Result};

const SPOT_CHECKS: usize = 16;

/// What such an index of the shard `name` could be called.
pub fn names(name: &OsStr) -> Vec<OsString> {
    let stems = [Some(name), Path::new(name).file_stem()].into_iter().flatten();
    stems
        .flat_map(|stem| {
            FOREIGN_INDEX_SUFFIXES.map(|suffix| [stem, suffix.as_ref()].join(".".as_ref()))
        })
        .collect()
}

/// Whether an index of `format` under one of these names can be of no other shard. `a.idx` may
/// be that of `a.tar`, of `a.tfrecord`, or of one of `a.00000` and `a.00001`.
pub fn is_of(index: &OsStr, format: Format, shard: &OsStr) -> bool {
    let suffixes: &[_] =
        if format == Format::Tar { &["tar"] } else { &["tfrecord", "tfrecords", "tfrec"] };
    Path::new(index).file_stem() == Some(shard)
        || suffixes.iter().any(|suffix| Path::new(shard).extension() == Some(suffix.as_ref()))
}

pub fn read(location: &Location, interrupt: &Interrupt) -> Result<Option<(Format, Spans)>> {
    let file = location.side_file(&[b"v1.2 ", b"0 "], interrupt)?;
    Ok(file.and_then(|file| parse(&std::io::read_to_string(file).ok()?)))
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
        let (listed, []) = words.as_chunks() else { return None };
        let (mut end, mut own_key, mut ends) = (spans.end(), None, Vec::new());
        for [_, offset, size, name] in listed {
            let Role::Field { key, field } = tar::role(name.as_bytes()) else { return None };
            let (offset, size): (u64, u64) = (offset.parse().ok()?, size.parse().ok()?);
            let headers = offset.checked_sub(end)?;
            if *own_key.get_or_insert(key) != key || headers < 512 || !headers.is_multiple_of(512) {
                return None;
            }
            end = offset.checked_add(size)?.checked_add(tar::padding(size))?;
            ends.push((field, end));
        }
        if !keys.insert(own_key?) {
            return None;
        }
        let span = spans.end()..end;
        let members = members::encode(&span, ends.iter().map(|(field, end)| (&field[..], *end)));
        spans.push(span);
        spans.set_members(spans.count() - 1, &members);
    }
    Some(spans)
}

pub fn fits(file: &Arc<dyn Seekable>, format: Format, spans: &Spans) -> Result<bool> {
    let (last, size) = (spans.count() - 1, file.stamp().size);
    if spans.end() > size || format == Format::TfRecord && spans.end() < size {
        return Ok(false);
    }
    let check = |n: usize| {
        let span = spans.get(n);
        if format == Format::TfRecord {
            let (mut header, length) =
                ([0; HEADER], span.end - span.start - (HEADER + FOOTER) as u64);
            return file
                .read_at(&mut header, span.start)
                .map(|()| tfrecord::length(&header) == Ok(length));
        }
        let mut input = Input::from_file(file.clone());
        input.skip(span.start)?;
        let mut samples = TarSamples::new(input, Keep::only([]), OnCorruption::Stop);
        Ok(samples.next()?.is_some_and(|sample| sample.end == span.end)
            && (n < last || samples.next()?.is_none()))
    };
    let mut spots: Vec<_> = (0..=SPOT_CHECKS).map(|n| n * last / SPOT_CHECKS).collect();
    spots.dedup();
    for n in spots {
        match check(n) {
            Ok(false) | Err(Error::Data(_)) => return Ok(false),
            outcome => outcome?,
        };
    }
    Ok(true)
}

/// `None` if the shard is compressed. The format cannot tell of corruption, so that is an error.
pub fn encode(file: &Arc<dyn Seekable>, interrupt: &Interrupt) -> Result<Option<Vec<u8>>> {
    let Some(ShardIndex { mut summary, spans, .. }) = scan::scan(file, interrupt)? else {
        return Ok(None);
    };
    if !summary.corruption.is_empty() {
        return Err(Error::from(summary.corruption.remove(0)));
    }
    let mut text = Vec::new();
    if summary.format == Format::TfRecord {
        for span in (0..spans.count()).map(|n| spans.get(n)) {
            _ = writeln!(text, "{} {}", span.start, span.end - span.start);
        }
        return Ok(Some(text));
    }
    let samples = members_by_key(file, interrupt)?;
    if samples.len() != spans.count() {
        return Err(Place::at(file.url(), 0)
            .blame("joined archives repeat a key, which DALI cannot read")
            .into());
    }
    _ = writeln!(text, "v1.2 {}", samples.len());
    for members in samples {
        for member in members {
            let is_plain =
                member.kind == Kind::File && !member.name.iter().any(u8::is_ascii_whitespace);
            let (Role::Field { key, .. }, true) = (member.role(), is_plain) else {
                let cause = format!(
                    "DALI's index cannot list {}, a link or a name with white space",
                    Quoted(&member.name)
                );
                return Err(Place::at(file.url(), member.start).blame(cause).into());
            };
            let numbers = format!(" {} {} ", member.data, member.size);
            text.extend(
                [&member.name[key.len() + 1..], numbers.as_bytes(), &member.name, b" "].concat(),
            );
        }
        text.pop();
        text.push(b'\n');
    }
    Ok(Some(text))
}
