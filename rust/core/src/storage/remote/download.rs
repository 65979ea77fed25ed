//! Reads an object from front to back, through several large requests ahead of the reader.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};

use super::Object;
use super::object::Version;
use super::runtime::{Task, wait};
use super::whole::Whole;
use crate::runtime::process::{PerProcess, lock};
use crate::{Interrupt, Result};

const REQUEST_BYTES: u64 = 8 << 20;
/// A reader that has nothing yet waits for this much, and only then do the large requests go out.
/// It is a little more than a reader takes before it gives its first sample.
const OPENING_BYTES: u64 = 1280 << 10;
pub const MAX_REQUESTS: usize = 32;

pub struct Download {
    pub(super) object: Arc<Object>,
    pub(super) interrupt: Interrupt,
    max_requests: usize,
    /// The offset of the end of `at_hand`.
    received: u64,
    at_hand: Bytes,
    /// A forked child finds `None`, as does the call after a failure.
    supply: PerProcess<Mutex<Option<Supply>>>,
}

enum Supply {
    /// It gives `None` if ranges cannot be used.
    Starting(Task<Option<Ranges>>),
    Ranges(Ranges),
    Whole(Whole),
}

struct Ranges {
    object: Arc<Object>,
    pending: VecDeque<Task<Vec<Bytes>>>,
    unasked: std::ops::Range<u64>,
}

impl Ranges {
    fn ask(&mut self, requests: usize, bytes: u64) -> Result<()> {
        while self.pending.len() < requests && !self.unasked.is_empty() {
            let range = self.unasked.start..self.unasked.end.min(self.unasked.start + bytes);
            let object = self.object.clone();
            self.unasked.start = range.end;
            self.pending.push_back(Task::spawn(async move { object.read(&[range]).await })?);
        }
        Ok(())
    }
}

fn start(object: &Arc<Object>, from: u64, requests: usize) -> Result<Supply> {
    let object = object.clone();
    Task::spawn(async move {
        // Without a version, ranges from several requests could be of several objects.
        let &Version { size: Some(size), tag: Some(_), has_ranges: true } =
            object.version().await?
        else {
            return Ok(None);
        };
        let mut ranges = Ranges { object, pending: VecDeque::new(), unasked: from..size };
        let is_opening = requests == 1 && size - from > REQUEST_BYTES;
        let bytes = if is_opening { OPENING_BYTES } else { REQUEST_BYTES };
        ranges.ask(requests, bytes).map(|()| Some(ranges))
    })
    .map(Supply::Starting)
}

impl Download {
    /// Does not wait. Only `requests` are made until the first bytes are read, so that on a slow
    /// link those come soon.
    pub fn begin(object: &Arc<Object>, interrupt: &Interrupt, requests: usize) -> Result<Download> {
        let supply = PerProcess::<Mutex<_>>::default();
        *lock(supply.get()) = Some(start(object, 0, requests)?);
        Ok(Download {
            supply,
            object: object.clone(),
            interrupt: interrupt.clone(),
            max_requests: MAX_REQUESTS,
            received: 0,
            at_hand: Bytes::new(),
        })
    }

    pub fn at_most(mut self, requests: usize) -> Download {
        self.max_requests = requests;
        self
    }

    /// Leaves `at_hand` empty only at the end.
    pub(super) fn receive(&mut self) -> Result<()> {
        let mut slot = lock(self.supply.get());
        while self.at_hand.is_empty() {
            let (bytes, supply) = match slot.take() {
                None => (Some(Bytes::new()), start(&self.object, self.received, 1)?),
                Some(Supply::Starting(task)) => {
                    let supply = match wait(task, &self.interrupt)? {
                        Some(ranges) => Supply::Ranges(ranges),
                        // Only now, since a server drops a reply that nobody reads.
                        None => Supply::Whole(Whole::start(&self.object, self.received)?),
                    };
                    (Some(Bytes::new()), supply)
                }
                Some(Supply::Whole(mut whole)) => {
                    (wait(whole.next(), &self.interrupt)?, Supply::Whole(whole))
                }
                Some(Supply::Ranges(mut ranges)) => {
                    let first = ranges.pending.pop_front().map(|task| wait(task, &self.interrupt));
                    let bytes = first.transpose()?.and_then(|mut parts| parts.pop());
                    ranges.ask(self.max_requests, REQUEST_BYTES)?;
                    (bytes, Supply::Ranges(ranges))
                }
            };
            *slot = Some(supply);
            let Some(bytes) = bytes else { break };
            self.received += bytes.len() as u64;
            self.at_hand = bytes;
        }
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive().map_err(io::Error::other)?;
        (&mut self.at_hand).reader().read(buffer)
    }
}
