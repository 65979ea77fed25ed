//! Reads a selection: plans few requests for its chunks, and decodes them on all threads.

use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

use super::array::{Array, CacheEntry, ChunkCache, Located};
use super::scatter::Scatter;
use crate::format::filters::{Decoded, Scratch};
use crate::format::grid::Storage;
use crate::format::selection::{Axis, Division, Part};
use crate::format::shuffle;
use shardline_core::error::DataError;
use shardline_core::runtime::memory::{ensure_room, zeroed};
use shardline_core::runtime::process::{cores, lock};
use shardline_core::runtime::scheduler::in_parallel;
use shardline_core::storage::ranges::coalesce;
use shardline_core::{Error, Interrupt, Result};

/// Threads that wait for a server, each with one request.
const MAX_REQUESTS: usize = 32;
const REQUEST_BYTES: Range<u64> = 1 << 20..8 << 20;
/// Fetching so many bytes that nobody wants is cheaper than another request, or system call.
const REMOTE_GAP_BYTES: u64 = 256 << 10;
const LOCAL_GAP_BYTES: u64 = 2 << 10;
/// Small chunks are gathered into tasks that give about this much.
const TASK_BYTES: u64 = 512 << 10;
/// Of a chunk without filters only the wanted part is fetched, unless a read is so small that more
/// like it will follow, and the chunk is remote and no larger than this.
const GLANCE_BYTES: usize = 64 << 10;
const MAX_WHOLE_BYTES: usize = 4 << 20;

pub struct Reading<'a> {
    pub cache: &'a ChunkCache,
    pub threads: usize,
    /// Whether to keep even the chunks that a large read uses up.
    pub keeps_all: bool,
    pub interrupt: &'a Interrupt,
}

/// A chunk that could not be decoded, and the rows of the result that lack its part.
pub struct Loss {
    pub rows: Vec<usize>,
    pub error: DataError,
}

/// How the part of one chunk gets into the result.
enum Way<'a> {
    Fill,
    Inline(&'a [u8]),
    Ready(CacheEntry),
    /// Each run is read from the file into its place.
    Direct(Located<'a>),
    /// The range is cut down to the elements from this one on.
    Span(Located<'a>, usize),
    Whole(Located<'a>),
    Keep(Located<'a>),
}

impl<'a> Way<'a> {
    fn fetched(&self) -> Option<&Located<'a>> {
        match self {
            Way::Span(chunk, _) | Way::Whole(chunk) | Way::Keep(chunk) => Some(chunk),
            _ => None,
        }
    }
}

/// A part's number, and its way.
type Job<'a> = (usize, Way<'a>);

struct Work<'a> {
    array: &'a Array,
    division: &'a Division,
    out: Scatter<'a>,
    cache: &'a ChunkCache,
    /// One for each thread that may decode.
    idle: Mutex<Vec<(Vec<u8>, Scratch)>>,
    has_idle: Condvar,
}

impl Array {
    /// Fills `out` with the selected elements, in C order and as the file has them. It goes on past
    /// corrupt chunks.
    pub(super) fn read(&self, axes: &[Axis], out: &mut [u8], how: &Reading) -> Result<Vec<Loss>> {
        let grid = &self.grid;
        let bytes = axes.iter().try_fold(grid.element_bytes, |n, axis| n.checked_mul(axis.count()));
        let fits = axes.iter().zip(&grid.shape).all(|(axis, &length)| axis.fits(length));
        if !fits || axes.len() != grid.shape.len() || bytes != Some(out.len()) {
            return Err(Error::invalid("the selection does not fit the dataset or the result"));
        }
        if out.is_empty() {
            return Ok(Vec::new());
        }
        let division = Division::new(axes, &grid.chunk_shape);
        ensure_room(division.parts().saturating_mul(size_of::<Job>()))?;
        let jobs = (0..division.parts()).map(|n| (n, self.way(&division.part(n), out.len(), how)));
        let mut jobs: Vec<_> = jobs.collect();
        // Slots are locked in this order by all, so that no two wait for each other.
        jobs.sort_by_key(|(_, way)| {
            way.fetched().map(|chunk| (&chunk.store.url, chunk.range.start, chunk.key))
        });
        let tasks = self.tasks(&jobs, how.threads);
        let requests = tasks.iter().filter_map(|jobs| jobs[0].1.fetched());
        let requests = requests.filter(|chunk| chunk.store.is_remote()).take(MAX_REQUESTS).count();
        let work = Work {
            array: self,
            division: &division,
            out: Scatter::new(&division, grid.element_bytes, out),
            cache: how.cache,
            idle: Mutex::new(
                (0..how.threads.min(tasks.len())).map(|_| Default::default()).collect(),
            ),
            has_idle: Condvar::new(),
        };
        // Each thread keeps to its own part. Neighbours would both clear each new huge page of
        // the result, and share its cache lines.
        let lanes = if requests == 0 { how.threads.min(tasks.len()) } else { 1 };
        let (each, extra) = (tasks.len() / lanes, tasks.len() % lanes);
        let place = |n: usize| n % lanes * each + (n % lanes).min(extra) + n / lanes;
        let run =
            |n: usize, interrupt: &Interrupt| Ok((place(n), work.run(tasks[place(n)], interrupt)?));
        let mut losses = in_parallel(tasks.len(), how.threads.max(requests), how.interrupt, run)?;
        losses.sort_unstable_by_key(|&(task, _)| task);
        grid.padding.clear(out, grid.element_bytes);
        Ok(losses.into_iter().flat_map(|(_, losses)| losses).collect())
    }

    /// Like `read`, but a corrupt chunk is an error.
    pub fn read_all(&self, axes: &[Axis], out: &mut [u8], how: &Reading) -> Result<()> {
        let first = self.read(axes, out, how)?.into_iter().next();
        first.map_or(Ok(()), |loss| Err(loss.error.into()))
    }

    /// `all` is the size of the whole result.
    fn way(&self, part: &Part, all: usize, how: &Reading) -> Way<'_> {
        let (grid, element, cache) = (&self.grid, self.grid.element_bytes, how.cache);
        let number = grid.number(part.places());
        if let Storage::Inline(bytes) = &grid.storage {
            return Way::Inline(&bytes[grid.slice(number).start as usize..]);
        }
        let Some(mut chunk) = self.locate(number) else { return Way::Fill };
        let wanted = part.elements() * element;
        // A large read would push everything else out, for chunks that it has used up.
        let is_small = how.keeps_all || all as u64 <= cache.bytes / 8;
        let keeps = (is_small || 2 * wanted <= chunk.size) && chunk.size as u64 <= cache.bytes;
        let is_plain = grid.pipeline.applied(chunk.mask).next().is_none();
        let is_glance = all <= GLANCE_BYTES && chunk.size <= MAX_WHOLE_BYTES;
        let is_wanted_again = is_glance || how.keeps_all && grid.has_slabs();
        if is_plain && !(keeps && is_wanted_again && chunk.store.is_remote()) {
            let (span, mut runs, mut are_dense) = (part.span(), 0, true);
            part.each_run(|run| (runs, are_dense) = (runs + 1, are_dense && run.step == 1));
            let gaps = (span.len() * element).saturating_sub(wanted) as u64;
            if are_dense && !chunk.store.is_remote() && (runs - 1) * LOCAL_GAP_BYTES <= gaps {
                return Way::Direct(chunk);
            }
            let at = |element_number| chunk.range.start + (element_number * element) as u64;
            chunk.range = at(span.start)..at(span.end);
            return Way::Span(chunk, span.start);
        }
        match cache.ready(&chunk) {
            Some(kept) => Way::Ready(kept),
            None if keeps => Way::Keep(chunk),
            None => Way::Whole(chunk),
        }
    }

    /// Neighbours in the file, or jobs that fetch nothing. Each task is at most one request.
    fn tasks<'j, 'a>(&self, jobs: &'j [Job<'a>], threads: usize) -> Vec<&'j [Job<'a>]> {
        let fetched = jobs.iter().filter_map(|(_, way)| way.fetched());
        let all: u64 = fetched.map(|chunk| chunk.range.end - chunk.range.start).sum();
        let request_bytes =
            (all / (4 * threads) as u64).clamp(REQUEST_BYTES.start, REQUEST_BYTES.end);
        let tasks = coalesce(jobs, |task, next| {
            let has_room = ((task.len() + 1) * self.grid.chunk_bytes) as u64 <= TASK_BYTES;
            match [&task[0], &task[task.len() - 1], next].map(|(_, way)| way.fetched()) {
                [None, _, None] => has_room,
                [Some(start), Some(last), Some(own)] if std::ptr::eq(start.store, own.store) => {
                    let gap = own.range.start.saturating_sub(last.range.end);
                    let length = own.range.end.saturating_sub(start.range.start);
                    match own.store.is_remote() {
                        true => gap <= REMOTE_GAP_BYTES && length <= request_bytes,
                        false => gap <= LOCAL_GAP_BYTES && has_room,
                    }
                }
                _ => false,
            }
        });
        tasks.collect()
    }

    /// Decodes the chunks of `row` that no other thread has begun. While others are at the rest, it
    /// goes on with the chunks that follow, which a reader in order will want next.
    pub(super) fn decode_ahead(&self, row: u64, how: &Reading) -> Result<()> {
        let (grid, cache) = (&self.grid, how.cache);
        if grid.pipeline.filters.is_empty() || (grid.chunk_bytes as u64) < TASK_BYTES / 4 {
            return Ok(());
        }
        let first = row / grid.chunk_shape[0] * grid.chunks_in_row();
        let needed = first..first + grid.chunks_in_row();
        let is_done = || {
            needed.clone().filter_map(|n| self.locate(n)).all(|chunk| cache.ready(&chunk).is_some())
        };
        if is_done() {
            return Ok(());
        }
        let ahead = (cache.bytes / 4 / grid.chunk_bytes as u64).min(cores() as u64);
        let numbers = (first..needed.end + ahead).take_while(|&n| n < needed.end || !is_done());
        for chunk in numbers.filter_map(|number| self.locate(number)) {
            let slot = cache.slot(&chunk)?;
            if let Ok(mut slot) = slot.try_lock()
                && slot.is_none()
            {
                let stored = chunk.store.read(chunk.range.clone(), how.interrupt)?;
                *slot =
                    Some(self.decode_to_keep(&chunk, &stored, &mut Scratch::default(), cache)?);
            }
        }
        Ok(())
    }
}

impl Work<'_> {
    fn run(&self, jobs: &[Job], interrupt: &Interrupt) -> Result<Vec<Loss>> {
        let slots = jobs.iter().map(|(_, way)| match way {
            Way::Keep(chunk) => self.cache.slot(chunk).map(Some),
            _ => Ok(None),
        });
        let slots = slots.collect::<Result<Vec<_>>>()?;
        let slots: Vec<_> = slots.iter().map(|slot| slot.as_deref().map(lock)).collect();
        let missing =
            jobs.iter().zip(&slots).filter(|(_, slot)| slot.as_deref().is_none_or(Option::is_none));
        let missing: Vec<_> = missing.filter_map(|((_, way), _)| way.fetched()).collect();
        let start = missing.first().map_or(0, |chunk| chunk.range.start);
        let end = missing.iter().map(|chunk| chunk.range.end).max().unwrap_or(0);
        let store = missing.first().map(|chunk| chunk.store);
        // Waiting for a server takes no core, and so no turn.
        let arrived =
            store.filter(|store| store.is_remote()).map(|store| store.read(start..end, interrupt));
        let arrived = arrived.transpose()?;
        let mut turn = self.take_turn();
        let (buffer, scratch) = &mut turn.1;
        if let Some(store) = store.filter(|_| arrived.is_none()) {
            let length = (end - start) as usize;
            if buffer.len() < length {
                *buffer = zeroed(length + length / 8)?;
            }
            store.with(interrupt, |file| file.read_at(&mut buffer[..length], start))?;
        }
        let bytes = arrived.as_ref().unwrap_or(buffer);
        let stored = |chunk: &Located| {
            &bytes[(chunk.range.start - start) as usize..(chunk.range.end - start) as usize]
        };
        let mut losses = Vec::new();
        for ((part, way), slot) in jobs.iter().zip(slots) {
            let plain =
                |bytes, first| self.copy(*part, Decoded { bytes, is_shuffled: false }, first);
            let kept = |kept: &CacheEntry| {
                let Decoded { bytes, is_shuffled } = &**kept.as_ref().map_err(DataError::clone)?;
                self.copy(*part, Decoded { bytes, is_shuffled: *is_shuffled }, 0);
                Ok(())
            };
            let mut outcome = Ok(());
            match way {
                Way::Fill => self.fill(*part),
                Way::Inline(bytes) => plain(bytes, 0),
                Way::Span(chunk, first) => plain(stored(chunk), *first),
                Way::Direct(chunk) => self.read_directly(*part, chunk, interrupt)?,
                Way::Ready(ready) => outcome = kept(ready),
                Way::Whole(chunk) => {
                    let decoded = self.array.decode(chunk, stored(chunk), scratch, self.cache)?;
                    outcome = decoded.map(|decoded| self.copy(*part, decoded, 0));
                }
                Way::Keep(chunk) => {
                    let mut slot = slot.expect("it was locked");
                    let own = match slot.take() {
                        Some(own) => own,
                        None => {
                            self.array.decode_to_keep(chunk, stored(chunk), scratch, self.cache)?
                        }
                    };
                    *slot = Some(own.clone());
                    drop(slot);
                    outcome = kept(&own);
                }
            }
            if let Err(error) = outcome {
                losses.push(Loss { rows: self.division.part(*part).rows().collect(), error });
            }
        }
        Ok(losses)
    }

    fn take_turn(&self) -> Turn<'_> {
        let idle = self.has_idle.wait_while(lock(&self.idle), |idle| idle.is_empty());
        Turn(self, idle.unwrap_or_else(PoisonError::into_inner).pop().expect("there is one"))
    }

    /// `first` is the number of the element that the bytes begin with.
    fn copy(&self, part: usize, Decoded { bytes, is_shuffled }: Decoded<&[u8]>, first: usize) {
        let size = self.array.grid.element_bytes;
        self.out.fill(part, |run, out| match run.step {
            step if is_shuffled => shuffle::gather(bytes, size, run.from, step, out),
            1 => out.copy_from_slice(&bytes[(run.from - first) * size..][..out.len()]),
            _ => {
                for (n, element) in out.chunks_exact_mut(size).enumerate() {
                    element.copy_from_slice(&bytes[(run.source(n) - first) * size..][..size]);
                }
            }
        });
    }

    fn fill(&self, part: usize) {
        let value = &self.array.grid.fill;
        let is_zero = value.iter().all(|&byte| byte == 0);
        self.out.fill(part, |_, out| match is_zero {
            true => out.fill(0),
            false => out.chunks_exact_mut(value.len()).for_each(|one| one.copy_from_slice(value)),
        });
    }

    fn read_directly(&self, part: usize, chunk: &Located, interrupt: &Interrupt) -> Result<()> {
        chunk.store.with(interrupt, |file| {
            let mut outcome = Ok(());
            self.out.fill(part, |run, out| {
                let offset = chunk.range.start + (run.from * self.array.grid.element_bytes) as u64;
                if outcome.is_ok() {
                    outcome = file.read_at(out, offset);
                }
            });
            outcome
        })
    }
}

/// The right to use a core, with a buffer for stored bytes and memory to decode in.
struct Turn<'a>(&'a Work<'a>, (Vec<u8>, Scratch));

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.idle).push(std::mem::take(&mut self.1));
        self.0.has_idle.notify_one();
    }
}
