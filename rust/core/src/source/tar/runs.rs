//! A tar's files as webdataset takes them: under their whole names, with no rule on their keys.

use std::sync::Arc;

use bytes::Bytes;

use super::Name;
use super::entries::{Entries, Entry, Step};
use super::halves::Halves;
use super::sample::with_key;
use crate::Result;
use crate::error::{DataError, Place, Quoted};
use crate::format::tar::{Kind, Role};
use crate::source::Walker;
use crate::storage::{Input, Seekable};

pub struct File {
    pub name: Name,
    /// `None` for a link, which webdataset skips.
    pub data: Option<Content>,
}

pub enum Content {
    Read(Bytes),
    /// It is large, so that reading it straight into its place saves more than the call costs.
    Unread(Extent),
}

pub struct Extent {
    file: Arc<dyn Seekable>,
    offset: u64,
    pub length: usize,
}

impl Extent {
    const MIN_BYTES: u64 = 32 << 10;

    /// `out` has its length.
    pub fn read(&self, out: &mut [u8]) -> Result<()> {
        self.file.read_at(out, self.offset)?;
        self.file.verify(self.file.stamp(), self.offset)
    }
}

pub struct Run {
    pub files: Vec<File>,
    /// Set if the sample has other files elsewhere in the shard.
    pub half: Option<DataError>,
}

/// Gives neighbouring files of one key together, so that corruption never lets out a part of them.
pub struct Runs {
    entries: Entries,
    key: Option<Name>,
    run: Vec<File>,
    /// The first entry of the next run.
    upcoming: Option<Entry>,
    has_ended: bool,
    /// Where the run begins.
    start: u64,
    /// `None` before the first run.
    halves: Option<Halves>,
}

impl Runs {
    pub fn new(input: Input) -> Runs {
        let entries = Entries::new(input);
        Runs {
            entries,
            key: None,
            run: Vec::new(),
            upcoming: None,
            has_ended: false,
            start: 0,
            halves: None,
        }
    }

    /// Whether the run is whole.
    fn step(&mut self) -> Result<bool> {
        let step = match self.upcoming.take() {
            Some(entry) => Step::Entry(entry),
            None => self.entries.next_valid()?,
        };
        self.has_ended = matches!(step, Step::End);
        if let Step::Entry(entry) = step { self.entry(entry) } else { Ok(true) }
    }

    fn entry(&mut self, entry: Entry) -> Result<bool> {
        let is_meta = entry.name.starts_with(b"__")
            && entry.name.ends_with(b"__")
            && !entry.name.contains(&b'/');
        match entry.role() {
            _ if is_meta => return self.entries.skip(&entry).map(|()| false),
            Role::Hidden => return self.entries.skip(&entry).map(|()| false),
            Role::Field { key, .. } if self.key.as_deref().is_some_and(|own| own != key) => {
                self.upcoming = Some(entry);
                return Ok(true);
            }
            Role::Field { key, .. } if self.key.is_none() => {
                (self.key, self.start) = (Some(key.into()), entry.start)
            }
            _ => {}
        }
        let refusal = match (entry.kind, self.entries.input.may_take(entry.size)) {
            (Kind::File, Err(exceeded)) => format!("has {} bytes, which {exceeded}", entry.size),
            (Kind::Sparse | Kind::Continuation, _) => {
                "is sparse, or continues another volume".into()
            }
            (kind, _) => {
                let data = (kind == Kind::File).then(|| self.content(&entry)).transpose()?;
                self.run.push(File { name: entry.name, data });
                // Files without a key, which a caller may rename, must not pile up.
                return Ok(self.key.is_none());
            }
        };
        let cause = format!("member {} {refusal}", Quoted(&entry.name));
        Err(Place::at(self.entries.input.url(), entry.start).blame(cause).into())
    }

    fn half(&mut self, key: &[u8]) -> Option<DataError> {
        self.run.iter().find(|file| file.data.is_some())?;
        let halves = self.halves.get_or_insert_with(|| {
            // An unsorted shard nearly always begins with a lone file, so others are spared the walk.
            let mut halves = Halves::default();
            let input = self.entries.input.reopen().filter(|_| self.run.len() == 1);
            input.into_iter().for_each(|input| halves.scan(input));
            halves
        });
        let cause = "this sample's members are not adjacent; pack the shard in sorted order \
                     (tar --sort=name)";
        let is_half = halves.note(key, self.run.iter().map(|file| &file.name[..]));
        is_half.then(|| Place::at(self.entries.input.url(), self.start).with_key(key).blame(cause))
    }

    fn content(&mut self, entry: &Entry) -> Result<Content> {
        let input = &self.entries.input;
        let can_wait = entry.size >= Extent::MIN_BYTES && input.remaining().is_some();
        let Some(file) = input.file().filter(|_| can_wait).cloned() else {
            return self.entries.take(entry).map(Content::Read);
        };
        let extent = Extent { file, offset: input.offset(), length: entry.size as usize };
        self.entries.skip(entry).map(|()| Content::Unread(extent))
    }
}

impl Walker for Runs {
    type Item = Run;

    fn next(&mut self) -> Result<Option<Run>> {
        while !self.has_ended {
            let step = self.step().inspect_err(|_| self.has_ended = true);
            if step.map_err(|error| with_key(error, self.key.as_ref()))? && !self.run.is_empty() {
                let half = self.key.take().and_then(|key| self.half(&key));
                return Ok(Some(Run { files: std::mem::take(&mut self.run), half }));
            }
        }
        Ok(None)
    }

    fn input(&self) -> &Input {
        &self.entries.input
    }
}
