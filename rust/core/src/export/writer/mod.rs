//! Appends encoded samples to shards, and starts new ones by count or size.

mod append;
mod commit;
mod finished;
mod leftovers;
mod marking;
mod options;
mod series;

use std::collections::HashMap;

use xxhash_rust::xxh3::Xxh3;

pub use finished::Finished;
pub use leftovers::{Leftovers, delete_shards};
pub use marking::Marking;
pub use options::{USUAL_BYTES, USUAL_SAMPLES, WriterOptions};
pub use series::Series;

use crate::error::{Quoted, require};
use crate::export::notes::{Checksum, Notes, Origin};
use crate::format::write::{keys, tar};
use crate::source::Format;
use crate::source::tar::Keys;
use crate::storage::marker::Run;
use crate::storage::sink::{Destination, Sink, Target, is_compressed};
use crate::storage::{Location, Seekable};
use crate::{Error, Interrupt, Result};
use append::Earlier;
use commit::Whole;

/// Dropping it discards the shard that is open.
pub struct Writer {
    destination: Destination,
    format: Format,
    options: WriterOptions,
    interrupt: Interrupt,
    open: Option<Open>,
    leftovers: Leftovers,
    /// Shards that get their names only at the close, since they replace what may yet be read.
    held_back: Vec<Whole>,
    /// Whether all do, whatever is there.
    pub holds_back: bool,
    /// The latest that has its name, while its notes lack whether another follows.
    latest: Option<(Location, Notes)>,
    /// That of the first shard.
    first_number: u64,
    /// Whether it is the only writer of numbered shards, and so knows which is the last.
    is_series: bool,
    /// Whether it leaves earlier shards alone until it closes, so that deleting its own undoes it.
    is_job: bool,
    pub marking: Marking,
    /// See [`Earlier::is_stopped`].
    pub(crate) resumes: bool,
    /// See [`Earlier::unlisted`].
    unlisted: Vec<(Location, Option<u128>)>,
    pub finished: Finished,
    pub samples: u64,
    /// How many have got a number after their key.
    pub renamed: u64,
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
    /// For each key that has come again, how often.
    copies: HashMap<Vec<u8>, u64>,
    hash: Box<Xxh3>,
}

impl Open {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
        self.sink.write(bytes)
    }
}

impl Writer {
    /// Opens the first shard, so that there is one even without samples, unless it appends.
    pub fn new(
        destination: Destination,
        format: Format,
        options: WriterOptions,
        interrupt: Interrupt,
    ) -> Result<Writer> {
        Writer::of_run(Run::Writer, destination, format, options, interrupt)
    }

    pub(crate) fn of_run(
        run: Run,
        destination: Destination,
        format: Format,
        mut options: WriterOptions,
        interrupt: Interrupt,
    ) -> Result<Writer> {
        options.check(&destination)?;
        let (mut earlier, mut leftovers) = (Earlier::default(), Leftovers::default());
        if let Some(series) = Series::of(&destination)?.filter(|_| options.append) {
            earlier = Earlier::find(&series, run, options.index, &interrupt)
                .map_err(Error::in_writing)?;
            options.index = earlier.indexes;
        } else if options.rolls() {
            leftovers = Leftovers::find(&destination, 0, options.overwrite, &interrupt)?;
        }
        let is_series = options.rolls() || options.append;
        let marking = is_series.then(|| {
            Marking::of_series(run, !leftovers.is_empty(), &destination, options.overwrite)
        });
        let mut writer = Writer {
            leftovers,
            is_series,
            is_job: run != Run::Writer,
            marking: marking.transpose()?.unwrap_or_default(),
            resumes: earlier.is_stopped,
            unlisted: earlier.unlisted,
            ..Writer::from_number(earlier.next, destination, format, options, interrupt)
        };
        if earlier.next == 0 {
            writer.open_shard()?;
        }
        Ok(writer)
    }

    /// For a caller that has seen to the other shards of the destination.
    pub fn from_number(
        first_number: u64,
        destination: Destination,
        format: Format,
        options: WriterOptions,
        interrupt: Interrupt,
    ) -> Writer {
        Writer {
            destination,
            format,
            options,
            interrupt,
            open: None,
            leftovers: Leftovers::default(),
            held_back: Vec::new(),
            latest: None,
            holds_back: false,
            first_number,
            is_series: false,
            is_job: false,
            marking: Marking::default(),
            resumes: false,
            unlisted: Vec::new(),
            finished: Finished::default(),
            samples: 0,
            renamed: 0,
            state: State::Open,
        }
    }

    /// Begins the next shard, unless one is open.
    pub fn open_shard(&mut self) -> Result<()> {
        self.shard().map(drop)
    }

    /// Whether appending so many bytes would only copy them.
    pub fn has_room(&self, bytes: usize) -> bool {
        self.open.as_ref().is_some_and(|open| {
            open.sink.has_room(bytes)
                && self.fits(open, bytes)
                && Some(open.samples + 1) != self.options.max_samples
        })
    }

    /// `sample` is encoded in the writer's format. With `renames`, a key that the shard has already
    /// gets a number. An [`Error`] ends the writer.
    pub fn append(
        &mut self,
        key: &[u8],
        sample: &[u8],
        renames: bool,
    ) -> Result<Result<(), RepeatedKey>> {
        require(self.state == State::Open, "the writer is closed")?;
        self.add(key, sample, renames).inspect_err(|_| {
            self.discard();
            self.state = State::Failed;
        })
    }

    /// Finishes the last shard, and then the run: for a writer that is all of its run.
    pub fn close(&mut self) -> Result<()> {
        self.close_with(None)?;
        self.finished.publish(&self.interrupt)?;
        self.marking.finish(&self.interrupt)
    }

    /// Finishes the last shard, whose origin is `origin`.
    pub fn close_with(&mut self, origin: Option<Origin>) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Closed) {
            State::Open => {
                self.finish_shard(origin).inspect_err(|_| self.discard())?;
                for shard in std::mem::take(&mut self.held_back) {
                    self.commit(shard)?;
                }
                self.note_latest(false)?;
                if self.finished.names.is_empty() && self.resumes {
                    self.link_earlier(false)?;
                } else if !self.finished.names.is_empty() && self.is_job {
                    self.link_earlier(true)?;
                }
                self.index_unlisted()?;
                let count = self.finished.names.len() as u64;
                match self.options.rolls() && !self.options.append {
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

    fn add(&mut self, key: &[u8], sample: &[u8], renames: bool) -> Result<Result<(), RepeatedKey>> {
        if self.open.as_ref().is_some_and(|open| !self.fits(open, sample.len())) {
            self.finish_shard(None)?;
        }
        let (is_tar, most) = (self.format == Format::Tar, self.options.max_samples);
        let open = self.shard()?;
        let is_repeat = is_tar && !open.keys.insert(key);
        if is_repeat && !renames {
            return Ok(Err(RepeatedKey(format!(
                "key {} is in {:?} already, and a reader could not tell the two samples apart",
                Quoted(key),
                open.sink.url
            ))));
        } else if is_repeat {
            let copies = open.copies.entry(key.into()).or_insert(1);
            let mut choices = std::iter::repeat_with(|| {
                *copies += 1;
                keys::numbered(key, *copies)
            });
            let own = choices.find(|own| open.keys.insert(own)).expect("they never end");
            open.write(&tar::with_key(sample, key, &own))?;
        } else {
            open.write(sample)?;
        }
        open.samples += 1;
        if Some(open.samples) == most {
            self.finish_shard(None)?;
        }
        self.samples += 1;
        self.renamed += u64::from(is_repeat);
        Ok(Ok(()))
    }

    /// Does nothing unless one is open.
    pub fn finish_shard(&mut self, origin: Option<Origin>) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        if self.format == Format::Tar {
            open.write(&vec![0; tar::end_bytes(open.bytes) as usize])?;
        }
        let (target, sink, hash) = (open.target, open.sink, open.hash.digest128());
        let (Target::Location(location), Some(pending)) = (target.clone(), sink.finish()?) else {
            self.finished.names.push(target.shown());
            return Ok(());
        };
        let (file, has_previous) = (pending.open()?, self.is_series && self.next_number() > 0);
        let plain = Some(hash).filter(|_| !is_compressed(&location.name().to_string_lossy()));
        let checksum = Checksum::new(file.stamp().size, plain, has_previous, self.is_series);
        let origin = origin.map(|own| Origin { xxh128: Some(hash), ..own });
        let notes = Notes::new(&file, checksum, origin)?;
        let is_first = self.finished.names.is_empty() && self.state == State::Open;
        if self.holds_back
            || !self.held_back.is_empty()
            || is_first && self.leftovers.may_be_read(&self.destination)?
        {
            self.held_back.push(Whole { location, pending: pending.park()?, hash, notes });
            return Ok(());
        }
        self.commit(Whole { location, pending, hash, notes })
    }

    fn shard(&mut self) -> Result<&mut Open> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                self.note_latest(true)?;
                let target = self.destination.target(self.next_number())?;
                let sink = Sink::open(&target, self.options.overwrite, &self.interrupt)?;
                let (keys, copies, hash) = Default::default();
                Open { target, sink, samples: 0, bytes: 0, keys, copies, hash }
            }
        };
        Ok(self.open.insert(open))
    }

    fn next_number(&self) -> u64 {
        self.first_number + (self.finished.names.len() + self.held_back.len()) as u64
    }

    fn fits(&self, open: &Open, more: usize) -> bool {
        self.options.fits(self.format, (open.samples, open.bytes), more as u64)
    }
}
