//! Threads that read a stream's shards ahead of the sampler: they wait for storage, inflate, frame and
//! filter. Each shard's samples arrive in order, so the threads have no say in the batches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::error::guard;
use crate::loader::Config;
use crate::loader::activity::Activity;
use crate::runtime::pool::Pool;
use crate::runtime::scheduler::receive;
use crate::source::{Sample, SampleStream, ShardStreams, StreamOptions};
use crate::{Error, Interrupt, Result};

/// Samples are handed over in chunks, since waking a thread costs more than a small sample.
const CHUNK_BYTES: u64 = 512 << 10;
const CHUNK_SAMPLES: usize = 256;
/// How far a reader may be ahead of the sampler. A block of indexed data fits.
const AHEAD_BYTES: u64 = 2 << 20;
/// After a larger chunk, the next is read only when it is wanted.
const HUGE_CHUNK_BYTES: u64 = 16 << 20;
/// What holding a sample or an error costs beyond its stored bytes.
const OVERHEAD_BYTES: u64 = 256;

#[derive(Default)]
struct Chunk {
    items: VecDeque<Result<Box<dyn Sample>>>,
    bytes: u64,
    is_last: bool,
}

struct Job {
    shard: usize,
    chunks: Sender<Result<Chunk>>,
    /// The bytes that the sampler has taken.
    taken: Receiver<u64>,
}

#[derive(Clone)]
pub struct Opener {
    pub config: Arc<Config>,
    pub source: usize,
    pub activity: Arc<Activity>,
    pub options: StreamOptions,
    /// For samples that will be kept for long, as in a shuffle buffer.
    pub compacts: bool,
}

/// Like [`Config::open`], on so many threads. No more shards than that may be open at once.
pub fn open(mut opener: Opener, shards: &[usize], threads: usize) -> ShardStreams {
    let threads = threads.min(shards.len());
    if threads <= 1 {
        return opener.open(shards.to_vec());
    }
    opener.options.share /= threads as f64;
    let (unstarted, pool) =
        (shards.iter().copied().collect(), Pool::new("shardline-read", threads));
    Box::new(Readers { ahead: VecDeque::new(), unstarted, opener, threads, pool })
}

impl Opener {
    fn open(&self, shards: Vec<usize>) -> ShardStreams {
        let (this, mut streams) =
            (self.clone(), self.config.open(self.source, &shards, &self.options));
        let compact = |mut sample: Box<dyn Sample>| {
            sample.compact(&bytes::Bytes::copy_from_slice);
            sample
        };
        Box::new(shards.into_iter().map_while(move |shard| {
            let data = this.config.stream(this.source);
            this.activity.before_opening(data, shard);
            if let Some(versions) = &this.config.first_versions[this.source] {
                versions.before_opening(&**data, shard, &this.options.interrupt);
            }
            Some(streams.next()?.map(|samples| match this.compacts {
                true => Box::new(samples.map(move |one| one.map(compact))),
                false => samples,
            }))
        }))
    }
}

impl Job {
    fn read(&self, opener: &Opener) -> Result<()> {
        let in_loop = opener.activity.interrupt();
        let is_paused = || in_loop.check().is_err();
        let wait = |ahead: &mut u64| {
            while *ahead >= AHEAD_BYTES || is_paused() {
                *ahead -= self.taken.recv().map_err(|_| Error::Cancelled)?;
            }
            Ok::<_, Error>(())
        };
        let mut ahead = 0;
        wait(&mut ahead)?;
        let Some(samples) = opener.open(vec![self.shard]).next() else { return Ok(()) };
        let mut samples = samples?;
        loop {
            let mut chunk = Chunk::default();
            loop {
                opener.options.interrupt.check()?;
                let item = samples.next();
                let bytes = item.iter().flatten().map(|sample| sample.stored_bytes()).sum::<u64>();
                chunk.bytes += bytes + OVERHEAD_BYTES;
                chunk.is_last = !matches!(item, Some(Ok(_) | Err(Error::Data(_))));
                chunk.items.extend(item);
                let is_full = chunk.bytes >= CHUNK_BYTES || chunk.items.len() >= CHUNK_SAMPLES;
                if chunk.is_last || is_full || is_paused() {
                    break;
                }
            }
            ahead += chunk.bytes;
            let is_last = chunk.is_last;
            if self.chunks.send(Ok(chunk)).is_err() || is_last {
                return Ok(());
            }
            wait(&mut ahead)?;
        }
    }
}

/// The threads take the shards in order, so one that the sampler has open is never left waiting.
struct Readers {
    /// Shards that are queued or begun, and that the sampler has yet to open.
    ahead: VecDeque<Shard>,
    unstarted: VecDeque<usize>,
    opener: Opener,
    threads: usize,
    pool: Pool<'static>,
}

impl Readers {
    fn start(&self, shard: usize) -> Result<Shard> {
        let ((sender, chunks), (taken, receiver)) = (channel(), channel());
        let (job, mut opener) =
            (Job { shard, chunks: sender, taken: receiver }, self.opener.clone());
        self.pool.queue.submit([move |_: &mut (), interrupt: &Interrupt| {
            // The threads outlast a loop that runs to its end, and so its interrupt only makes them pause.
            opener.options.interrupt = interrupt.clone();
            _ = guard(|| job.read(&opener)).map_err(|error| job.chunks.send(Err(error)));
        }])?;
        let interrupt = self.opener.activity.interrupt();
        Ok(Shard { chunks, taken, chunk: Chunk::default(), interrupt })
    }
}

impl Iterator for Readers {
    type Item = Result<SampleStream>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ahead.len() <= self.threads
            && let Some(shard) = self.unstarted.pop_front()
        {
            match self.start(shard) {
                Ok(shard) => self.ahead.push_back(shard),
                Err(error) => return Some(Err(error)),
            }
        }
        self.ahead.pop_front().map(|shard| Ok(Box::new(shard) as _))
    }
}

impl Drop for Readers {
    /// Before the shards are dropped, so that no thread goes on to open another.
    fn drop(&mut self) {
        self.pool.stop();
    }
}

/// The sampler's end of one shard.
struct Shard {
    chunks: Receiver<Result<Chunk>>,
    taken: Sender<u64>,
    /// Its `bytes` are those that the reader has yet to hear of.
    chunk: Chunk,
    interrupt: Interrupt,
}

impl Shard {
    /// Even a report of nothing wakes a reader that has paused between loops.
    fn report_taken(&mut self) {
        _ = self.taken.send(std::mem::take(&mut self.chunk.bytes));
    }
}

impl Iterator for Shard {
    type Item = Result<Box<dyn Sample>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.chunk.items.is_empty() && !self.chunk.is_last {
            self.report_taken();
            self.chunk = match receive(&self.chunks, &self.interrupt) {
                Ok(chunk) => chunk,
                Err(error) => {
                    // Such corruption, at its opening, is the whole shard's. No other error is skipped.
                    self.chunk.is_last = matches!(error, Error::Data(_));
                    return Some(Err(error));
                }
            };
            if self.chunk.bytes < HUGE_CHUNK_BYTES {
                self.report_taken();
            }
        }
        self.chunk.items.pop_front()
    }
}
