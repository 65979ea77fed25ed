//! Threads that read a stream's shards ahead of the feed: they wait for storage, inflate, frame and
//! filter. Each shard's samples arrive in order, so the threads have no say in the batches.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::error::guard;
use crate::runtime::in_order::receive;
use crate::runtime::process::{cannot_spawn, lock};
use crate::source::{Sample, SampleStream, ShardStreams, StreamOptions, Streamed};
use crate::{Error, Interrupt, Result};

/// Samples are handed over in chunks, since waking a thread costs more than a small sample.
const CHUNK_BYTES: u64 = 512 << 10;
const CHUNK_SAMPLES: usize = 256;
/// How far a reader may be ahead of the feed. A block of indexed data fits.
const AHEAD_BYTES: u64 = 2 << 20;
/// After a larger chunk, the next is read only when it is wanted.
const HUGE_CHUNK_BYTES: u64 = 16 << 20;
/// What holding a sample or an error costs beyond its stored bytes.
const OVERHEAD_BYTES: u64 = 256;
/// A thread that takes longer to stop, as in the caller's blocked `read`, is left to end by itself.
const STOP_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Chunk {
    items: VecDeque<Result<Box<dyn Sample>>>,
    bytes: u64,
    is_last: bool,
}

struct Job {
    shard: usize,
    chunks: Sender<Result<Chunk>>,
    /// The bytes that the feed has taken.
    taken: Receiver<u64>,
}

/// Like [`Streamed::open`], on so many threads. No more shards than that may be open at once.
/// Samples that will be kept for long, as in a shuffle buffer, are compacted.
pub fn open(
    data: &Arc<dyn Streamed>,
    shards: &[usize],
    options: StreamOptions,
    threads: usize,
    compacts: bool,
) -> Result<ShardStreams> {
    let threads = threads.min(shards.len());
    if threads <= 1 {
        return Ok(open_here(&**data, shards, &options, compacts));
    }
    let ((jobs, queue), (running, all_ended)) = (channel::<Job>(), channel::<()>());
    let readers = Readers {
        ahead: VecDeque::new(),
        jobs: Some(jobs),
        unstarted: shards.iter().copied().collect(),
        threads,
        interrupt: options.interrupt.clone(),
        is_stopping: Arc::default(),
        all_ended,
    };
    // They outlast a loop that runs to its end, and so do not heed its interrupt.
    let interrupt = Interrupt::from_flag(readers.is_stopping.clone());
    let options = StreamOptions { share: options.share / threads as f64, interrupt, ..options };
    let queue = Arc::new(Mutex::new(queue));
    for _ in 0..threads {
        let (data, options, queue) = (data.clone(), options.clone(), queue.clone());
        let running = running.clone();
        let run = move || {
            let (_running, next_job) = (running, || lock(&queue).recv());
            while let (Ok(job), Ok(())) = (next_job(), options.interrupt.check()) {
                let read =
                    || job.read(open_here(&*data, &[job.shard], &options, compacts), &options);
                _ = guard(read).map_err(|error| job.chunks.send(Err(error)));
            }
        };
        let thread = std::thread::Builder::new().name("shardline-read".into());
        thread.spawn(run).map_err(|error| cannot_spawn(&error))?;
    }
    Ok(Box::new(readers))
}

fn open_here(
    data: &dyn Streamed,
    shards: &[usize],
    options: &StreamOptions,
    compacts: bool,
) -> ShardStreams {
    let streams = data.open(shards, options);
    if !compacts {
        return streams;
    }
    let compact = |mut sample: Box<dyn Sample>| {
        sample.compact();
        sample
    };
    Box::new(
        streams.map(move |samples| Ok(Box::new(samples?.map(move |one| one.map(compact))) as _)),
    )
}

impl Job {
    fn read(&self, mut streams: ShardStreams, options: &StreamOptions) -> Result<()> {
        let Some(samples) = streams.next() else { return Ok(()) };
        let (mut samples, mut ahead) = (samples?, 0);
        loop {
            let mut chunk = Chunk::default();
            while !chunk.is_last && chunk.bytes < CHUNK_BYTES && chunk.items.len() < CHUNK_SAMPLES {
                options.interrupt.check()?;
                let item = samples.next();
                let bytes = item.iter().flatten().map(|sample| sample.stored_bytes()).sum::<u64>();
                chunk.bytes += bytes + OVERHEAD_BYTES;
                chunk.is_last = !matches!(item, Some(Ok(_) | Err(Error::Data(_))));
                chunk.items.extend(item);
            }
            ahead += chunk.bytes;
            let is_last = chunk.is_last;
            if self.chunks.send(Ok(chunk)).is_err() || is_last {
                return Ok(());
            }
            while ahead >= AHEAD_BYTES {
                ahead -= self.taken.recv().map_err(|_| Error::Cancelled)?;
            }
        }
    }
}

/// The threads take the shards in order, so one that the feed has open is never left waiting.
struct Readers {
    /// Shards that are queued or begun, and that the feed has yet to open.
    ahead: VecDeque<Shard>,
    jobs: Option<Sender<Job>>,
    unstarted: VecDeque<usize>,
    threads: usize,
    interrupt: Interrupt,
    is_stopping: Arc<AtomicBool>,
    all_ended: Receiver<()>,
}

impl Iterator for Readers {
    type Item = Result<SampleStream>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ahead.len() <= self.threads
            && let Some(jobs) = &self.jobs
        {
            let Some(shard) = self.unstarted.pop_front() else {
                self.jobs = None;
                break;
            };
            let ((sender, chunks), (taken, receiver)) = (channel(), channel());
            _ = jobs.send(Job { shard, chunks: sender, taken: receiver });
            let (chunk, interrupt) = (Chunk::default(), self.interrupt.clone());
            self.ahead.push_back(Shard { chunks, taken, chunk, interrupt });
        }
        self.ahead.pop_front().map(|shard| Ok(Box::new(shard) as _))
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        (self.ahead, self.jobs) = Default::default();
        _ = self.all_ended.recv_timeout(STOP_TIMEOUT);
    }
}

/// The feed's end of one shard.
struct Shard {
    chunks: Receiver<Result<Chunk>>,
    taken: Sender<u64>,
    /// Its `bytes` are those that the reader has yet to hear of.
    chunk: Chunk,
    interrupt: Interrupt,
}

impl Shard {
    fn report_taken(&mut self) {
        if self.chunk.bytes > 0 {
            _ = self.taken.send(std::mem::take(&mut self.chunk.bytes));
        }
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
                    // Such damage, at its opening, is the whole shard's. No other error is skipped.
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
