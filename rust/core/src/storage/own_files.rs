//! Files of our own: their names, where they go by default, and how they appear only when whole.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::format::signature::table_named;

pub const INDEX_SUFFIX: &str = "slidx";
pub const MARKER_PREFIX: &str = ".shardline-unfinished-";
pub const TEMPORARY_PREFIX: &str = ".shardline-";
const MANIFEST_NAME: &str = "shardline-manifest.json";
/// Whatever reads a whole folder of tables, such as pandas or Spark, leaves out a name like this.
const TABLE_MANIFEST_NAME: &str = "_shardline-manifest.json";
/// Those that the users of DALI and the `tfrecord` package give their indexes.
pub const FOREIGN_INDEX_SUFFIXES: [&str; 3] = ["idx", "index", "tfindex"];

/// From a file's bytes, which are none if there is no such file, to the new ones if any must change.
pub type Change<'a> = &'a dyn Fn(&[u8]) -> crate::Result<Option<Vec<u8>>>;

/// The name of the manifest that lists a file of this name.
pub fn manifest_name(file: impl AsRef<Path>) -> &'static str {
    table_named(file).map_or(MANIFEST_NAME, |_| TABLE_MANIFEST_NAME)
}

pub fn is_manifest(path: impl AsRef<Path>) -> bool {
    [MANIFEST_NAME, TABLE_MANIFEST_NAME].iter().any(|name| path.as_ref().ends_with(name))
}

pub fn is_marker(path: impl AsRef<Path>) -> bool {
    let name = path.as_ref().file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(MARKER_PREFIX.as_bytes())
}

/// Whether it is named like an index file or a manifest.
pub fn is_side_file(path: &Path) -> bool {
    let mut suffixes = FOREIGN_INDEX_SUFFIXES.into_iter().chain([INDEX_SUFFIX]);
    is_manifest(path) || suffixes.any(|suffix| path.extension() == Some(suffix.as_ref()))
}

/// `None` for anything but a regular file, since opening a FIFO would wait for a writer.
pub fn open_regular(path: &Path) -> Option<std::fs::File> {
    path.is_file().then(|| std::fs::File::open(path).ok()).flatten()
}

pub fn cache_folder() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("SHARDLINE_CACHE_DIR").or_else(|| {
        let caches =
            variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Some(caches?.join("shardline"))
    });
    std::path::absolute(folder?).ok()
}

/// Creates `folder`, and any above it, for this user alone: a cache holds what took credentials to
/// fetch. One that exists keeps its permissions, so that it can be shared.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Readers see the old file or the new, however many processes write at once. Nothing is synced,
/// so the content must carry its own checks.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // Made as any other file is, since a private one would shut out those who share the data.
    let (mut file, interim) = hidden(path, |path| std::fs::File::create_new(path))?;
    file.write_all(bytes)?;
    Ok(interim.persist(path)?)
}

/// Has `make` create a file under a new hidden name beside `path`, which is removed unless it is
/// persisted.
pub fn hidden<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, tempfile::TempPath)> {
    const MAX_NAME_BYTES: usize = 200;
    // Forked processes draw the same random names.
    let prefix = format!("{TEMPORARY_PREFIX}{}-", std::process::id());
    let name = path.file_name().and_then(|name| name.to_str());
    let suffix = format!("+{}.part", name.filter(|own| own.len() <= MAX_NAME_BYTES).unwrap_or(""));
    let folder = path.parent().unwrap_or(Path::new("."));
    Ok(tempfile::Builder::new().prefix(&prefix).suffix(&suffix).make_in(folder, make)?.into_parts())
}

/// The name that a file from [`hidden`] was to get, unless its process still runs on this host.
pub fn abandoned_for(name: &str) -> Option<&str> {
    let (pid, rest) =
        name.strip_prefix(TEMPORARY_PREFIX)?.strip_suffix(".part")?.split_once('-')?;
    rest.split_once('+').map(|(_, name)| name).filter(|_| !pid.parse().is_ok_and(is_running))
}

#[cfg(unix)]
fn is_running(pid: i32) -> bool {
    use rustix::process::{Pid, test_kill_process};
    Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

#[cfg(not(unix))]
fn is_running(_: i32) -> bool {
    true
}

/// Index files lie beside their shards, where a pattern such as `train-*` would take them for more.
pub fn drop_indexes<P: AsRef<Path>>(paths: &mut Vec<P>) {
    let has_suffix = |path: &P, suffixes: &[&str]| {
        suffixes.iter().any(|&suffix| path.as_ref().extension() == Some(suffix.as_ref()))
    };
    paths.retain(|path| !has_suffix(path, &[INDEX_SUFFIX]) && !is_manifest(path));
    let is_foreign = |path: &P| has_suffix(path, &FOREIGN_INDEX_SUFFIXES);
    if paths.iter().any(is_foreign) {
        let shards = paths.iter().filter(|path| !is_foreign(path)).map(P::as_ref);
        let stems: std::collections::HashSet<_> =
            shards.flat_map(|path| [path.to_owned(), path.with_extension("")]).collect();
        paths.retain(|path| {
            !(is_foreign(path) && stems.contains(&path.as_ref().with_extension("")))
        });
    }
}
