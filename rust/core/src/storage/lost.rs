//! Signs that a whole shard is lost: a name that a glob should have found, or zero bytes where
//! there were samples.

use std::collections::{BTreeMap, BTreeSet};

use glob::Pattern;
use serde::Deserialize;

use super::numbering::numbered;
use super::own_files::manifest_name;
use super::sink::is_compressed;
use super::{Input, IoMode, Location, Source, SourceKind};
use crate::error::{DataError, Place, Quoted};
use crate::runtime::scheduler::in_parallel;
use crate::{Error, Interrupt, Result};

const FOLDERS_AT_ONCE: usize = 32;
const NAMES_SHOWN: usize = 10;

/// The part of a manifest that says what should be there.
#[derive(Default, Deserialize)]
struct Listed {
    shards: BTreeMap<String, Count>,
}

#[derive(Deserialize)]
struct Count {
    count: u64,
}

impl Listed {
    /// The manifest in `folder` that would list `name`.
    fn read(folder: &Location, name: &str, interrupt: &Interrupt) -> Result<Listed> {
        let file = folder.join(manifest_name(name)).side_file(&[b"{"], interrupt)?;
        let file = file.map(std::io::BufReader::new);
        Ok(file.and_then(|file| serde_json::from_reader(file).ok()).unwrap_or_default())
    }
}

impl Source {
    /// The bytes as they are stored, unless there are none and there should be.
    pub fn open(&self, mode: IoMode, interrupt: &Interrupt) -> Result<Input> {
        checked(self, self.open_unchecked(mode, interrupt)?, interrupt)
    }
}

/// `input`, unless it is empty and should not be.
pub fn checked(source: &Source, mut input: Input, interrupt: &Interrupt) -> Result<Input> {
    if matches!(source.kind, SourceKind::Caller(_)) || !input.peek(1)?.is_empty() {
        return Ok(input);
    }
    let loss = match source.location() {
        Some(location) => of_empty_file(&location, &location.parent(), &source.url, interrupt)?,
        None => Some(Place::at(&source.url, 0).blame(
            "the pipe gave 0 bytes, so its shard is lost; check the command, whose failure a \
             pipeline hides without `set -o pipefail`, or leave out a shard that is meant to be empty",
        )),
    };
    loss.map_or(Ok(input), |loss| Err(loss.into()))
}

/// What a file of zero bytes has lost, by its name or the manifest in `folder`. Other such files
/// are shards without samples, as Spark writes them.
pub fn of_empty_file(
    file: &Location,
    folder: &Location,
    url: &std::sync::Arc<str>,
    interrupt: &Interrupt,
) -> Result<Option<DataError>> {
    let name = file.name().to_string_lossy().into_owned();
    let cause = if is_compressed(&name) {
        "no compressed file is that short".to_owned()
    } else {
        match Listed::read(folder, &name, interrupt)?.shards.get(&name) {
            Some(&Count { count }) if count > 0 => {
                format!("the manifest lists {count} samples in it")
            }
            _ => return Ok(None),
        }
    };
    Ok(Some(Place::at(url, 0).blame(format!(
        "the file is empty (0 bytes), but {cause}; fetch it again, or leave it out"
    ))))
}

/// Fails if a glob has missed a name that the manifest lists, or that its neighbours' numbers call
/// for. The manifests are in `index_folder`, or else beside the shards.
pub fn check_globs(
    sources: &[Source],
    index_folder: Option<&Location>,
    interrupt: &Interrupt,
) -> Result<()> {
    let mut folders = BTreeMap::<_, (Location, Vec<&Pattern>, BTreeSet<String>)>::new();
    for source in sources {
        let Some(location) = source.location() else { continue };
        let folder = index_folder.cloned().unwrap_or_else(|| location.parent());
        let (_, globs, names) =
            folders.entry(folder.identity()).or_insert((folder, Vec::new(), BTreeSet::new()));
        globs.extend(source.glob.as_deref().filter(|glob| !globs.contains(glob)));
        names.insert(location.name().to_string_lossy().into());
    }
    let folders: Vec<_> = folders.into_values().filter(|(_, globs, _)| !globs.is_empty()).collect();
    if folders.is_empty() {
        return Ok(());
    }
    let spread = spread_series(sources);
    let check = |number: usize, interrupt: &Interrupt| {
        let (folder, globs, names) = &folders[number];
        let is_missed = |name: &String| {
            !names.contains(name)
                && !name.starts_with('.')
                && globs.iter().any(|glob| glob.matches(name))
        };
        // A folder of index files may serve other data too.
        let series: BTreeSet<_> = names.iter().map(|name| without_digits(name)).collect();
        let is_ours =
            |name: &String| index_folder.is_none() || series.contains(&without_digits(name));
        let first = names.first().expect("it has a source");
        let listed = Listed::read(folder, first, interrupt)?.shards.into_keys();
        refuse(
            listed.filter(is_missed).filter(is_ours),
            folder,
            "the manifest lists it; fetch it again, or if it was removed on purpose, give \
             this pattern to sl.write_index(), or in quotes to `shardline index`",
        )?;
        refuse(
            gaps(names, &spread).filter(is_missed).filter(|_| index_folder.is_none()),
            folder,
            "its neighbours' numbers call for it; fetch it again, or to do without it, name the \
             others in a list or with braces",
        )
    };
    in_parallel(folders.len(), FOLDERS_AT_ONCE, interrupt, check).map(drop)
}

fn refuse(missing: impl Iterator<Item = String>, folder: &Location, reason: &str) -> Result<()> {
    let missing: Vec<_> =
        missing.take(NAMES_SHOWN + 1).map(|name| Quoted(name.as_bytes()).to_string()).collect();
    let Some((first, others)) = missing.split_first() else { return Ok(()) };
    let more = if others.len() == NAMES_SHOWN { " and perhaps more" } else { "" };
    let others = match others {
        [] => String::new(),
        others => format!(". So are {}{more}", others.join(", ")),
    };
    let folder = folder.shown();
    Err(Error::NotFound(format!("{folder}: the shard {first} is missing, though {reason}{others}")))
}

/// Whether two names differ only in their numbers.
pub fn is_same_series(a: &str, b: &str) -> bool {
    without_digits(a) == without_digits(b)
}

pub fn without_digits(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}

/// What the names of a series share, however they end: the text before the number, and `-of-00004`.
fn series_of<'a>(before: &'a str, after: &'a str) -> (&'a str, &'a str) {
    let tail = after[4..].trim_start_matches(|c: char| c.is_ascii_digit());
    (before, &after[..after.len() - tail.len()])
}

type Spread = BTreeMap<(String, String), BTreeSet<u64>>;

/// The numbers of each series in which none comes twice. Its shards belong together, though they
/// may lie in several folders, or end in different hashes.
fn spread_series(sources: &[Source]) -> Spread {
    let (mut series, mut repeating) = (Spread::new(), Vec::new());
    for location in sources.iter().filter_map(Source::location) {
        let name = location.name();
        let Some((before, digits, after)) = name.to_str().and_then(numbered) else { continue };
        let (before, total) = series_of(before, after);
        let key = (before.to_owned(), total.to_owned());
        if !series.entry(key.clone()).or_default().insert(digits.parse().unwrap_or(0)) {
            repeating.push(key);
        }
    }
    repeating.iter().for_each(|key| _ = series.remove(key));
    series
}

/// The names that are missing after those of one folder. People fetch only the first shards of a
/// large data set on purpose, so a series' ends prove nothing.
fn gaps<'a>(names: &'a BTreeSet<String>, spread: &'a Spread) -> impl Iterator<Item = String> + 'a {
    let mut series = BTreeMap::<_, (usize, BTreeSet<u64>)>::new();
    for (before, digits, after) in names.iter().filter_map(|name| numbered(name)) {
        let (width, numbers) =
            series.entry((before, after)).or_insert((digits.len(), BTreeSet::new()));
        *width = digits.len().min(*width);
        numbers.extend(digits.parse::<u64>());
    }
    series.into_iter().flat_map(|((before, after), (width, own))| {
        let (_, total) = series_of(before, after);
        let all = spread.get(&(before.to_owned(), total.to_owned())).unwrap_or(&own);
        let next = |number: u64| all.range(number + 1..).next().copied().unwrap_or(0);
        let gaps: Vec<_> = own.iter().map(|&number| number + 1..next(number)).collect();
        gaps.into_iter().flatten().map(move |number| format!("{before}{number:0width$}{after}"))
    })
}
