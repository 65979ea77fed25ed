//! Appends encoded samples to shards, and starts new ones by count or size.

use std::sync::Arc;

use crate::dataset::index::{Store, Summary, manifest};
use crate::error::{Printable, Quoted, require};
use crate::format::write::tar::end_bytes;
use crate::io::Site;
use crate::io::sink::{Destination, Sink, Target, is_compressed};
use crate::reader::Format;
use crate::reader::tar::Keys;
use crate::{Error, Interrupt, Result};

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub max_samples: Option<u64>,
    pub max_bytes: Option<u64>,
    pub index: bool,
    pub overwrite: bool,
}

impl Options {
    pub fn rolls(&self) -> bool {
        self.max_samples.is_some() || self.max_bytes.is_some()
    }

    pub fn check(&self, destination: &Destination) -> Result<()> {
        let first = destination.target(0)?;
        Err(Error::invalid(if self.max_samples == Some(0) || self.max_bytes == Some(0) {
            "max_samples and max_bytes must be at least 1"
        } else if self.rolls() && !matches!(destination, Destination::Numbered { .. }) {
            "max_samples and max_bytes need a number in the destination, as in out-%06d.tar"
        } else if self.index && (!matches!(first, Target::Site(_)) || is_compressed(&first.name()))
        {
            "index=True needs an uncompressed file or URL"
        } else {
            return Ok(());
        }))
    }
}

/// The shards that are whole.
#[derive(Default)]
pub struct Finished {
    pub names: Vec<Arc<str>>,
    pub notice: Option<String>,
    indexed: (Vec<Site>, Vec<Summary>),
}

impl Finished {
    pub fn extend(&mut self, other: Finished) {
        self.names.extend(other.names);
        self.notice = self.notice.take().or(other.notice);
        self.indexed.0.extend(other.indexed.0);
        self.indexed.1.extend(other.indexed.1);
    }

    /// Takes in a shard that an earlier run left, which may have been stopped before its index.
    pub fn adopt(&mut self, site: &Site, interrupt: &Interrupt) -> Result<()> {
        let (store, url) = (Store::new(None), site.shown());
        let summary = if store.own(site).exists(interrupt)? {
            store.find(site, &url, true, interrupt)?.ok().map(|found| found.summary)
        } else {
            site.open(&url, interrupt)?
                .map_or(Ok(None), |file| store.publish(site, file, interrupt))?
        };
        self.indexed.extend(summary.map(|summary| (site.clone(), summary)));
        Ok(())
    }

    /// Adds the indexed ones to their folders' manifests.
    pub fn publish(&self, interrupt: &Interrupt) -> Result<()> {
        manifest::publish(&Store::new(None), &self.indexed.0, &self.indexed.1, |_| false, interrupt)
    }
}

/// Dropping it discards the shard that is open.
pub struct Writer {
    destination: Destination,
    format: Format,
    options: Options,
    interrupt: Interrupt,
    open: Option<Open>,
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
        options: Options,
        interrupt: Interrupt,
    ) -> Result<Writer> {
        options.check(&destination)?;
        let (open, finished, samples) = Default::default();
        let mut writer = Writer {
            destination,
            format,
            options,
            interrupt,
            open,
            finished,
            samples,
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
        self.add(key, sample).inspect_err(|_| (self.open, self.state) = (None, State::Failed))
    }

    /// Finishes the last shard.
    pub fn close(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Closed) {
            State::Open => self.finish_shard().and_then(|()| self.look_for_leftovers()),
            State::Failed => {
                Err(Error::invalid("a write has failed, so the last shard was discarded"))
            }
            State::Closed => Ok(()),
        }
    }

    /// Gives up the shard that is open.
    pub fn discard(&mut self) {
        (self.open, self.state) = (None, State::Closed);
    }

    pub fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    fn add(&mut self, key: &[u8], sample: &[u8]) -> Result<Result<(), RepeatedKey>> {
        if self.open.as_ref().is_some_and(|open| !self.fits(open, sample.len())) {
            self.finish_shard()?;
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
            self.finish_shard()?;
        }
        self.samples += 1;
        Ok(Ok(()))
    }

    fn look_for_leftovers(&mut self) -> Result<()> {
        if self.options.rolls()
            && let Target::Site(next) = self.destination.target(self.finished.names.len() as u64)?
            && match next.exists(&self.interrupt) {
                // Credentials may allow writing and nothing else.
                Err(Error::Read { .. }) => false,
                exists => exists?,
            }
        {
            self.finished.notice = Some(format!(
                "{} and any after it are left from an earlier run, and a glob would take them for new shards",
                Printable(next.shown().as_bytes())
            ));
        }
        Ok(())
    }

    fn finish_shard(&mut self) -> Result<()> {
        let Some(Open { target, mut sink, bytes, .. }) = self.open.take() else { return Ok(()) };
        sink.write(&vec![0; self.end_bytes(bytes) as usize])?;
        let (url, store) = (sink.url.clone(), Store::new(None));
        let file = sink.commit()?;
        self.finished.names.push(url);
        let (Target::Site(site), Some(file)) = (target, file) else { return Ok(()) };
        if self.options.index {
            let summary = store.publish(&site, Arc::new(file), &self.interrupt)?;
            self.finished.indexed.extend(summary.map(|summary| (site, summary)));
        } else if let Site::Local(stale) = store.own(&site) {
            // It would take a shorter shard for one that was cut.
            _ = std::fs::remove_file(stale);
        }
        Ok(())
    }

    fn shard(&mut self) -> Result<&mut Open> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let target = self.destination.target(self.finished.names.len() as u64)?;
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
