//! Appends encoded samples to shards, and starts new ones by count or size.

mod leftovers;
mod series;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Arc;

pub use leftovers::{Leftovers, delete_shards};

use crate::error::{Quoted, require};
use crate::format::write::tar::end_bytes;
use crate::source::Format;
use crate::source::index::{Store, Summary, manifest};
use crate::source::tar::Keys;
use crate::storage::Location;
use crate::storage::sink::{Destination, Pending, Sink, Target, is_compressed};
use crate::{Error, Interrupt, Result};

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriterOptions {
    pub max_samples: Option<u64>,
    pub max_bytes: Option<u64>,
    pub index: bool,
    pub overwrite: bool,
}

impl WriterOptions {
    pub fn rolls(&self) -> bool {
        self.max_samples.is_some() || self.max_bytes.is_some()
    }

    pub fn check(&self, destination: &Destination) -> Result<()> {
        let first = destination.target(0)?;
        let has_zero = self.max_samples == Some(0) || self.max_bytes == Some(0);
        require(!has_zero, "max_samples and max_bytes must be at least 1")?;
        require(
            !self.rolls() || matches!(destination, Destination::Numbered { .. }),
            "max_samples and max_bytes need a number in the destination, as in out-%06d.tar",
        )?;
        let can_index = matches!(first, Target::Location(_)) && !is_compressed(&first.name());
        require(!self.index || can_index, "index=True needs an uncompressed file or URL")
    }
}

/// The shards that are whole.
#[derive(Default)]
pub struct Finished {
    pub names: Vec<Arc<str>>,
    indexed: (Vec<Location>, Vec<Summary>),
    /// Those without an index, whose names a manifest may have from before.
    replaced: Vec<Location>,
}

impl Finished {
    pub fn extend(&mut self, other: Finished) {
        self.names.extend(other.names);
        self.replaced.extend(other.replaced);
        self.indexed.0.extend(other.indexed.0);
        self.indexed.1.extend(other.indexed.1);
    }

    /// Takes in a shard that an earlier run left, which may have been stopped before its index.
    pub fn adopt(&mut self, location: &Location, interrupt: &Interrupt) -> Result<()> {
        let (store, url) = (Store::new(None), location.shown());
        let summary = if store.own(location).exists(interrupt)? {
            store.find(location, &url, true, interrupt)?.ok().map(|found| found.summary)
        } else {
            location
                .open(&url, interrupt)?
                .map_or(Ok(None), |file| store.publish(location, file, interrupt))?
        };
        self.indexed.extend(summary.map(|summary| (location.clone(), summary)));
        Ok(())
    }

    /// Brings their folder's manifest up to date.
    pub fn publish(&self, interrupt: &Interrupt) -> Result<()> {
        if let Some(location) = self.replaced.first() {
            let names: HashSet<_> = self.replaced.iter().map(Location::name).collect();
            let is_replaced = |name: &str| names.contains(OsStr::new(name));
            manifest::remove(location, is_replaced, interrupt)?;
        }
        let entries = self.indexed.0.iter().cloned().zip(self.indexed.1.iter().map(Into::into));
        manifest::publish(
            &Store::new(None),
            entries.collect(),
            &manifest::by_index_file,
            |_| false,
            interrupt,
        )
    }
}

/// Dropping it discards the shard that is open.
pub struct Writer {
    destination: Destination,
    format: Format,
    options: WriterOptions,
    interrupt: Interrupt,
    open: Option<Open>,
    leftovers: Leftovers,
    /// Shards that get their names only at the close, since they replace what may yet be read.
    held_back: Vec<(Location, Pending)>,
    pub finished: Finished,
    pub samples: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// The shard that was open is lost, and `close` has yet to say so.
    Failed,
    Closed,
}

/// Why a sample was refused. The writer can go on.
pub struct RepeatedKey(pub String);

struct Open {
    target: Target,
    sink: Sink,
    samples: u64,
    bytes: u64,
    keys: Keys,
}

impl Writer {
    /// Opens the first shard, so that there is one even without samples.
    pub fn new(
        destination: Destination,
        format: Format,
        options: WriterOptions,
        interrupt: Interrupt,
    ) -> Result<Writer> {
        options.check(&destination)?;
        let leftovers = match options.rolls() {
            true => Leftovers::find(&destination, 0, options.overwrite, &interrupt)?,
            false => Leftovers::default(),
        };
        let mut writer = Writer {
            destination,
            format,
            options,
            interrupt,
            open: None,
            leftovers,
            held_back: Vec::new(),
            finished: Finished::default(),
            samples: 0,
            state: State::Open,
        };
        writer.shard()?;
        Ok(writer)
    }

    /// Whether appending so many bytes would only copy them.
    pub fn has_room(&self, bytes: usize) -> bool {
        self.open.as_ref().is_some_and(|open| {
            open.sink.has_room(bytes)
                && self.fits(open, bytes)
                && Some(open.samples + 1) != self.options.max_samples
        })
    }

    /// `sample` is encoded in the writer's format. An [`Error`] ends the writer.
    pub fn append(&mut self, key: &[u8], sample: &[u8]) -> Result<Result<(), RepeatedKey>> {
        require(self.state == State::Open, "the writer is closed")?;
        self.add(key, sample).inspect_err(|_| {
            self.discard();
            self.state = State::Failed;
        })
    }

    /// Finishes the last shard.
    pub fn close(&mut self) -> Result<()> {
        self.close_with(|_, _| Ok(()))
    }

    /// `before_commit` sees the last shard when it is whole, and does not have its name yet.
    pub fn close_with(
        &mut self,
        before_commit: impl Fn(&Location, &Pending) -> Result<()>,
    ) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Closed) {
            State::Open => {
                self.finish_shard(before_commit).inspect_err(|_| self.discard())?;
                for (location, pending) in std::mem::take(&mut self.held_back) {
                    self.commit(location, pending)?;
                }
                let count = self.finished.names.len() as u64;
                match self.options.rolls() {
                    true => self.leftovers.delete(&self.destination, count, &self.interrupt),
                    false => Ok(()),
                }
            }
            State::Failed => {
                Err(Error::invalid("a write has failed, so the last shard was discarded"))
            }
            State::Closed => Ok(()),
        }
    }

    /// Whether closing would replace or delete a shard.
    pub fn would_replace(&self) -> Result<bool> {
        match &self.open {
            _ if !self.options.overwrite || self.state != State::Open => Ok(false),
            Some(Open { target: Target::Location(location), .. }) if self.leftovers.is_empty() => {
                location.is_taken(&self.interrupt)
            }
            _ => Ok(!self.leftovers.is_empty()),
        }
    }

    /// Gives up the shards that have no name yet.
    pub fn discard(&mut self) {
        self.held_back.clear();
        (self.open, self.state) = (None, State::Closed);
    }

    pub fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    fn add(&mut self, key: &[u8], sample: &[u8]) -> Result<Result<(), RepeatedKey>> {
        if self.open.as_ref().is_some_and(|open| !self.fits(open, sample.len())) {
            self.finish_shard(|_, _| Ok(()))?;
        }
        let (is_tar, most) = (self.format == Format::Tar, self.options.max_samples);
        let open = self.shard()?;
        if is_tar && !open.keys.insert(key) {
            return Ok(Err(RepeatedKey(format!(
                "key {} is in {:?} already, and a reader could not tell the two samples apart",
                Quoted(key),
                open.sink.url
            ))));
        }
        open.sink.write(sample)?;
        (open.samples, open.bytes) = (open.samples + 1, open.bytes + sample.len() as u64);
        if Some(open.samples) == most {
            self.finish_shard(|_, _| Ok(()))?;
        }
        self.samples += 1;
        Ok(Ok(()))
    }

    fn finish_shard(
        &mut self,
        before_commit: impl Fn(&Location, &Pending) -> Result<()>,
    ) -> Result<()> {
        let Some(Open { target, mut sink, bytes, .. }) = self.open.take() else { return Ok(()) };
        sink.write(&vec![0; self.end_bytes(bytes) as usize])?;
        let (Target::Location(location), Some(pending)) = (target.clone(), sink.finish()?) else {
            self.finished.names.push(target.shown());
            return Ok(());
        };
        before_commit(&location, &pending)?;
        let is_first = self.finished.names.is_empty() && self.state == State::Open;
        if !self.held_back.is_empty()
            || is_first && self.leftovers.may_be_read(&self.destination)?
        {
            self.held_back.push((location, pending.park()?));
            return Ok(());
        }
        self.commit(location, pending)
    }

    fn commit(&mut self, location: Location, pending: Pending) -> Result<()> {
        let (file, store) = (pending.commit(&self.interrupt)?, Store::new(None));
        self.finished.names.push(location.shown());
        // What described the name's former shard would take a shorter one for truncated.
        store.forget_cached(&location);
        if self.options.index {
            let summary = store.publish(&location, Arc::new(file), &self.interrupt)?;
            self.finished.indexed.extend(summary.map(|summary| (location.clone(), summary)));
        } else {
            store.forget(&location, &self.interrupt)?;
            self.finished.replaced.push(location.clone());
        }
        if self.options.overwrite {
            match store.forget_foreign(&location, &self.interrupt) {
                // Credentials may not allow deleting, and our own index outranks the others.
                Err(Error::Write { errno: Some(_), .. }) if self.options.index => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn shard(&mut self) -> Result<&mut Open> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let number = self.finished.names.len() + self.held_back.len();
                let target = self.destination.target(number as u64)?;
                let sink = Sink::open(&target, self.options.overwrite, &self.interrupt)?;
                Open { target, sink, samples: 0, bytes: 0, keys: Keys::default() }
            }
        };
        Ok(self.open.insert(open))
    }

    fn fits(&self, open: &Open, more: usize) -> bool {
        let bytes = open.bytes + more as u64;
        open.samples == 0
            || self.options.max_bytes.is_none_or(|most| bytes + self.end_bytes(bytes) <= most)
    }

    fn end_bytes(&self, length: u64) -> u64 {
        if self.format == Format::Tar { end_bytes(length) } else { 0 }
    }
}
