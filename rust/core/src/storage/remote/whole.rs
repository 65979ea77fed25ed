//! Streams an object through one request, for servers whose ranges cannot be used.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use xxhash_rust::xxh3::Xxh3;

use super::Object;
use super::cache::{Entry, PAGE};
use super::failure::Failure;
use super::runtime::Task;
use crate::{Error, Result};

/// The HTTP client gives at most about 400 KiB at a time.
const PIECES_AHEAD: usize = 32;
const CACHED_AT_ONCE: usize = 1 << 20;

pub struct Whole {
    pieces: Receiver<Bytes>,
    pump: Option<Task<()>>,
}

impl Whole {
    /// Gives the bytes after `from`.
    pub fn start(object: &Arc<Object>, from: u64) -> Result<Whole> {
        let (sender, pieces) = channel(PIECES_AHEAD);
        let (object, hash, unkept) = (object.clone(), Box::default(), BytesMut::new());
        let pump = Pump { object, entry: None, sender, from, seen: 0, hash, unkept };
        Ok(Whole { pieces, pump: Some(Task::spawn(pump.run())?) })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let piece = self.pieces.recv().await;
        match self.pump.take_if(|_| piece.is_none()) {
            Some(pump) => pump.await.map(|()| None),
            None => Ok(piece),
        }
    }
}

struct Pump {
    object: Arc<Object>,
    entry: Option<Entry>,
    sender: Sender<Bytes>,
    /// The reader has had the bytes before this.
    from: u64,
    /// How many bytes have been seen, and their hash.
    seen: u64,
    hash: Box<Xxh3>,
    /// The last of them, which the cache lacks.
    unkept: BytesMut,
}

impl Pump {
    async fn run(mut self) -> Result<()> {
        let object = self.object.clone();
        if self.from > 0 && object.version().await?.tag.is_none() {
            let cause = "the server names no version, so a forked process cannot go on; open the source again here";
            return Err(Error::cannot_read(&object.url, cause));
        }
        self.entry = object.cached().await?;
        if self.drain_cache().await? {
            return Ok(());
        }
        let mut retry = object.retry();
        loop {
            let before = self.seen;
            let failure = match self.attempt().await {
                Ok(is_surely_all) => return self.keep(is_surely_all).await,
                Err(failure) => failure,
            };
            if self.seen > before {
                retry.note_progress();
            }
            retry.after(failure).await?;
        }
    }

    /// Whether the cache had all.
    async fn drain_cache(&mut self) -> Result<bool> {
        let mut is_all = self.object.known_size() == Some(0);
        while let (false, Some(entry)) = (is_all, self.entry.clone()) {
            let start = self.seen;
            let bytes;
            (bytes, is_all) =
                Task::blocking(move || Ok(entry.run_from(start, CACHED_AT_ONCE)))?.await?;
            if bytes.is_empty() {
                break;
            }
            self.pass_on(bytes.into()).await?;
        }
        Ok(is_all)
    }

    /// Reads from the start. What was seen before must come again just the same. Gives `false` if
    /// only the connection's end marked the body's, since that is how a cut looks too.
    async fn attempt(&mut self) -> Result<bool, Failure> {
        let object = self.object.clone();
        let (mut reply, _) = object.get(None).await?;
        let is_framed =
            reply.content_length().is_some() || reply.headers().contains_key("transfer-encoding");
        let (mut unchecked, mut again) = (self.seen, Box::new(Xxh3::new()));
        while let Some(mut bytes) = object.bucket.live()?.transport.receive(&mut reply).await? {
            if unchecked > 0 {
                let old = bytes.split_to(unchecked.min(bytes.len() as u64) as usize);
                again.update(&old);
                unchecked -= old.len() as u64;
                if unchecked == 0 && again.digest128() != self.hash.digest128() {
                    return Err(Failure::changed());
                }
            }
            if self.entry.is_some() {
                self.unkept.extend_from_slice(&bytes);
            }
            self.pass_on(bytes).await?;
            if self.unkept.len() >= CACHED_AT_ONCE {
                self.keep(false).await?;
            }
        }
        if unchecked > 0 || object.known_size().is_some_and(|size| self.seen < size) {
            return Err(Failure::Outage("the reply was truncated".into()));
        }
        Ok(is_framed || object.known_size().is_some())
    }

    async fn pass_on(&mut self, mut bytes: Bytes) -> Result<()> {
        self.hash.update(&bytes);
        let had = self.from.saturating_sub(self.seen).min(bytes.len() as u64);
        self.seen += bytes.len() as u64;
        bytes.advance(had as usize);
        self.sender.send(bytes).await.map_err(|_| Error::Cancelled)
    }

    async fn keep(&mut self, is_end: bool) -> Result<()> {
        let Some(entry) = &self.entry else { return Ok(()) };
        let (start, length) = (self.seen - self.unkept.len() as u64, self.unkept.len());
        let rest = if is_end { 0 } else { length % PAGE as usize };
        entry.keep(start, self.unkept.split_to(length - rest).freeze(), is_end).await
    }
}
