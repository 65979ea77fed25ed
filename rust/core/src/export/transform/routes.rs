//! Which source goes to which shard, and what is there already.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use super::options::TransformOptions;
use crate::format::signature::table_named;
use crate::source::Format;
use crate::storage::remote::Client;
use crate::storage::sink::{Destination, Target};
use crate::storage::{Location, Source};
use crate::{Error, Result};

const TAR_SUFFIXES: [&str; 2] = [".tar", ".tgz"];
const RECORD_SUFFIXES: [&str; 2] = [".tfrec", ".record"];

/// By the last suffix that tells.
pub fn format_in(name: &str) -> Option<(usize, Format)> {
    let name = name.to_ascii_lowercase();
    let last = |suffixes: [&str; 2], format| {
        Some((suffixes.iter().filter_map(|suffix| name.rfind(suffix)).max()?, format))
    };
    last(TAR_SUFFIXES, Format::Tar)
        .into_iter()
        .chain(last(RECORD_SUFFIXES, Format::TfRecord))
        .max_by_key(|&(at, _)| at)
}

/// A target for each source, or `None` if all go through one writer.
pub fn targets(
    sources: &[Source],
    destination: &Destination,
    options: &TransformOptions,
    is_planned: bool,
) -> Result<Option<Vec<Target>>> {
    let targets: Vec<_> = match destination {
        _ if options.writing.rolls() => return Ok(None),
        // A path object drops the slash that would have made it a folder.
        Destination::One(target @ Target::Location(Location::Local(path)))
            if (sources.len() > 1 || is_planned)
                && !target.name().contains('.')
                && !path.exists() =>
        {
            return Err(Error::invalid(format!(
                "{path:?} could be a folder or a shard; make the folder, end its name in /, or give the shard a suffix"
            )));
        }
        Destination::One(_) => return Ok(None),
        _ if is_planned => return Ok(None),
        Destination::Numbered { .. } => (options.first_number..)
            .take(sources.len())
            .map(|number| destination.target(number))
            .collect::<Result<_>>()?,
        Destination::Folder(folder) => {
            let name = |source| plain_name(source).map(|name| name_for(name, options.format));
            let target = |source| Ok(Target::Location(folder.join(name(source)?)));
            sources.iter().map(target).collect::<Result<_>>()?
        }
    };
    let mut owners = HashMap::new();
    for (target, source) in targets.iter().zip(sources) {
        if let Target::Location(location) = target
            && let Some(other) = owners.insert(location.identity(), &source.url)
        {
            return Err(Error::invalid(format!(
                "{other:?} and {:?} would both become {:?}; use a numbered destination such as out-%06d.tar",
                source.url,
                location.shown()
            )));
        }
    }
    Ok(Some(targets))
}

/// The shards in `folder`, named as `pack` names them.
pub fn numbered_in(folder: &Location, format: Format, client: &Arc<Client>) -> Result<Destination> {
    let (folder, suffix) = (folder.whole(), format.name().to_lowercase());
    let name = format!("{}/shard-%06d.{suffix}", folder.to_string_lossy().trim_end_matches('/'));
    Destination::new(name.as_ref(), true, client)
}

fn plain_name(source: &Source) -> Result<OsString> {
    let name = source.location().map(|location| location.name());
    // A name from a listing is data, and must stay within the folder.
    let is_plain = |name: &OsString| std::path::Path::new(name).file_name() == Some(name);
    name.filter(is_plain).ok_or_else(|| {
        Error::invalid(format!(
            "{:?} has no file name to use in a folder; name the shard to write",
            source.url
        ))
    })
}

/// What a source of this name is called in a folder of outputs.
pub fn name_for(name: OsString, format: Option<Format>) -> OsString {
    let text = name.to_string_lossy().into_owned();
    if let Some((stem, _)) = table_named(&name).and(text.rsplit_once('.')) {
        return format!("{stem}.{}", format.unwrap_or(Format::Tar).name().to_lowercase()).into();
    }
    match (format, format_in(&text)) {
        (Some(wanted), Some((_, own))) if wanted == own => name,
        (Some(wanted), own) => {
            let (stem, rest) = text.split_at(own.map_or(text.len(), |(at, _)| at));
            // As in train.tfrecord-00001-of-00128, or a.tar.gz.
            let tail = rest
                .get(1..)
                .unwrap_or_default()
                .trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let (number, packing) = tail.split_at(tail.find('.').unwrap_or(tail.len()));
            format!("{stem}{number}.{}{packing}", wanted.name().to_lowercase()).into()
        }
        (None, _) => name,
    }
}

/// Refuses to replace what is being read.
pub fn check_apart(
    sources: &[Source],
    destination: &Destination,
    targets: Option<&[Target]>,
) -> Result<()> {
    let real = |location: Location| match &location {
        Location::Local(path) => path.canonicalize().map_or(location.identity(), Into::into),
        Location::Remote(_) => location.identity(),
    };
    let read: HashSet<_> = sources.iter().filter_map(Source::location).map(real).collect();
    // A writer's numbers are not known beforehand, but a source's name shows which one it could be.
    let names = sources.iter().map(|source| source.url.to_string());
    let numbers =
        names.chain(read.iter().map(|own| own.to_string_lossy().into())).flat_map(|name| {
            let runs = name.split(|c: char| !c.is_ascii_digit());
            runs.filter_map(|digits| digits.parse().ok()).collect::<Vec<u64>>()
        });
    let mut candidates = targets.unwrap_or_default().to_vec();
    // Those that are not written would be deleted as an earlier run's.
    if targets.is_none() || matches!(destination, Destination::Numbered { .. }) {
        for number in numbers.chain([0]).collect::<HashSet<_>>() {
            candidates.push(destination.target(number)?);
        }
    }
    for target in candidates {
        if let Target::Location(location) = target
            && read.contains(&real(location.clone()))
        {
            return Err(Error::invalid(format!(
                "{:?} is both a source and the destination",
                location.shown()
            )));
        }
    }
    Ok(())
}
