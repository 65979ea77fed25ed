//! How files' names make samples: their stems, fields and keys.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use crate::format::signature::JPEG_SUFFIXES;
use crate::format::tar::{base_of, is_meta, lower};
use crate::format::write::keys::distinct_keys;
use crate::storage::paths::portable;

const COMPRESSIONS: [&[u8]; 4] = [b"gz", b"zst", b"bz2", b"xz"];

pub struct File {
    /// Relative to the root.
    pub path: PathBuf,
    /// Where the dot between stem and suffix is.
    dot: usize,
}

impl File {
    /// The suffix is the last, or the last two if the last is that of a compression. The path
    /// comes back if it has none that can name a field.
    pub fn new(path: PathBuf) -> Result<File, PathBuf> {
        let name = portable(&path);
        let base = base_of(&name);
        let dot_before = |end: usize| {
            let dot = base + memchr::memrchr(b'.', &name[base..end])?;
            (base < dot && dot + 1 < end).then_some(dot)
        };
        let dot = dot_before(name.len()).map(|last| match &name[last + 1..] {
            suffix if COMPRESSIONS.contains(&suffix) => dot_before(last).unwrap_or(last),
            _ => last,
        });
        match dot.filter(|dot| !is_meta(&name[dot + 1..])) {
            Some(dot) => Ok(File { path, dot }),
            None => Err(path),
        }
    }

    pub fn stem(&self) -> Vec<u8> {
        portable(&self.path)[..self.dot].to_vec()
    }

    pub fn field(&self) -> Vec<u8> {
        match &*lower(&portable(&self.path)[self.dot + 1..]) {
            own if JPEG_SUFFIXES.iter().any(|suffix| suffix.as_bytes() == own) => b"jpg".to_vec(),
            field => field.to_vec(),
        }
    }
}

/// `a.seg.png` belongs to `a.jpg` if that exists, but `cat.1.jpg` and `cat.2.jpg` stay apart.
pub fn shorten_stems(files: &mut [File]) {
    let stems: HashSet<_> = files.iter().map(File::stem).collect();
    for File { path, dot } in files {
        let name = portable(path);
        let shortest =
            (base_of(&name)..*dot).find(|&at| name[at] == b'.' && stems.contains(&name[..at]));
        *dot = shortest.filter(|at| !is_meta(&name[at + 1..])).unwrap_or(*dot);
    }
}

/// The files of one sample.
pub struct Group {
    pub stem: Vec<u8>,
    /// Each under its field.
    pub files: Vec<(Vec<u8>, PathBuf)>,
    pub label: Option<usize>,
}

impl Group {
    pub fn has_any(&self, fields: &[&[u8]]) -> bool {
        self.files.iter().any(|(field, _)| fields.contains(&&field[..]))
    }
}

/// A sample has each field once, and one of the `rivals`; the next starts another sample.
pub fn grouped(files: Vec<File>, rivals: &[&[u8]]) -> Vec<Group> {
    let (mut groups, mut by_stem) = (Vec::<Group>::new(), HashMap::<_, Vec<usize>>::new());
    for file in files {
        let (stem, field) = (file.stem(), file.field());
        let taken = if rivals.contains(&&field[..]) { rivals } else { &[&field[..]] };
        let namesakes = by_stem.entry(stem.clone()).or_default();
        let free = namesakes.iter().copied().find(|&number| !groups[number].has_any(taken));
        let number = free.unwrap_or_else(|| {
            namesakes.push(groups.len());
            groups.push(Group { stem, files: Vec::new(), label: None });
            groups.len() - 1
        });
        groups[number].files.push((field, file.path));
    }
    groups
}

/// Each sample under a key of its own that reads back: its stem, wherever that can be.
pub fn keyed(groups: Vec<Group>) -> BTreeMap<Vec<u8>, Group> {
    let keys = distinct_keys(&Vec::from_iter(groups.iter().map(|group| &group.stem[..])));
    keys.into_iter().zip(groups).collect()
}
