//! Allocations whose size comes from data, and which must fail without ending the process.

use std::cell::Cell;
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};

use super::process::{PerProcess, lock};

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("out of memory{}", .0.map_or(String::new(), |bytes| format!(": cannot allocate {bytes} bytes")))]
pub struct OutOfMemory(pub Option<usize>);

impl From<OutOfMemory> for crate::Error {
    fn from(error: OutOfMemory) -> Self {
        crate::Error::OutOfMemory(error.to_string())
    }
}

/// Copies bytes into memory of their own.
pub type Copier<'a> = dyn Fn(&[u8]) -> bytes::Bytes + 'a;

/// Fresh zero pages cost nothing until they are touched.
pub fn zeroed(bytes: usize) -> Result<Vec<u8>, OutOfMemory> {
    bytemuck::allocation::try_zeroed_vec(bytes).map_err(|()| OutOfMemory(Some(bytes)))
}

/// Tries out a large allocation that code which would abort on failure is about to make.
#[inline]
pub fn ensure_room(bytes: usize) -> Result<(), OutOfMemory> {
    if bytes < 16 << 20 {
        Ok(())
    } else {
        zeroed(bytes).map(|trial| drop(std::hint::black_box(trial)))
    }
}

pub fn reserve(bytes: &mut Vec<u8>, more: usize) -> Result<(), OutOfMemory> {
    bytes.try_reserve(more).map_err(|_| OutOfMemory(Some(more)))
}

pub fn copied(bytes: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
    ensure_room(bytes.len()).map(|()| bytes.to_vec())
}

/// Zeros on huge pages, which are several times faster to write first, and spare the TLB ever after.
pub fn huge(bytes: usize) -> Result<memmap2::MmapMut, OutOfMemory> {
    let memory = memmap2::MmapMut::map_anon(bytes).map_err(|_| OutOfMemory(Some(bytes)))?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

/// Zeros for data that is written once, on huge pages if it is large.
pub enum Zeros {
    Heap(Vec<u8>),
    Huge(memmap2::MmapMut),
}

impl Zeros {
    pub fn new(bytes: usize) -> Result<Zeros, OutOfMemory> {
        const HUGE_PAGE: usize = 2 << 20;
        match bytes < 2 * HUGE_PAGE {
            true => {
                let mut memory = Vec::new();
                reserve(&mut memory, bytes)?;
                #[cfg(target_os = "linux")]
                fault_in(memory.spare_capacity_mut());
                memory.resize(bytes, 0);
                Ok(Zeros::Heap(memory))
            }
            // Only whole huge pages are aligned. What is never touched is mostly not used.
            false => huge(bytes.next_multiple_of(HUGE_PAGE)).map(Zeros::Huge),
        }
    }

    /// It may be longer than was asked for.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Zeros::Heap(bytes) => bytes,
            Zeros::Huge(bytes) => bytes,
        }
    }

    pub fn into_bytes(self, length: usize) -> bytes::Bytes {
        let mut bytes = match self {
            Zeros::Heap(bytes) => bytes.into(),
            Zeros::Huge(bytes) => bytes::Bytes::from_owner(bytes),
        };
        bytes.truncate(length);
        bytes
    }
}

/// One call for all its pages costs far less than a fault for each.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn fault_in(memory: &mut [std::mem::MaybeUninit<u8>]) {
    use rustix::mm::{Advice, madvise};
    /// A multiple of every page size in use.
    const PAGE: usize = 64 << 10;
    let start = memory.as_ptr().align_offset(PAGE);
    if let Some(pages) = memory.get_mut(start..).filter(|pages| pages.len() >= PAGE) {
        // SAFETY: The range is ours alone, and this advice changes none of its contents.
        _ = unsafe {
            madvise(
                pages.as_mut_ptr().cast(),
                pages.len() / PAGE * PAGE,
                Advice::LinuxPopulateWrite,
            )
        };
    }
}

/// Gives freed memory back to the system. glibc would keep it for the thread that had it, and with
/// many threads that allocate in bursts, that comes to half as much again as is in use.
#[derive(Default)]
pub struct Trimmer {
    /// The most that the process has held just after a trim.
    peak: Mutex<u64>,
}

impl Trimmer {
    /// Only if the process has grown by `slack` past its peak. What is given back must be faulted in
    /// again, which costs a tenth of an epoch of photos.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    pub fn trim(&self, slack: u64) {
        // SAFETY: This is its signature in malloc.h. It takes any value, and locks what it changes.
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        let resident = || {
            let counts = std::fs::read_to_string("/proc/self/statm").ok()?;
            Some(counts.split(' ').nth(1)?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
        };
        if let Ok(mut peak) = self.peak.try_lock()
            && resident().is_some_and(|bytes| bytes > *peak + slack)
        {
            malloc_trim(0);
            *peak = resident().unwrap_or(0).max(*peak);
        }
    }

    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    pub fn trim(&self, _slack: u64) {
        _ = &self.peak;
    }
}

/// What all threads together may hold in whole images.
const WHOLE_IMAGE_BYTES: usize = 1 << 30;
/// Less than this is not counted, so that usual images take no lock.
const MIN_LEASE_BYTES: usize = 16 << 20;

static LEASED: LazyLock<PerProcess<(Mutex<usize>, Condvar)>> = LazyLock::new(PerProcess::default);

thread_local! {
    static LEASED_HERE: Cell<usize> = const { Cell::new(0) };
}

/// A part of the budget for whole images. It must be released on the thread that took it.
#[derive(Default)]
pub struct Lease(usize);

impl Lease {
    /// Makes it at least `bytes`. That waits for room, unless nothing is leased, or this thread has
    /// something, which others may be waiting for.
    pub fn grow(&mut self, bytes: usize) {
        if bytes < MIN_LEASE_BYTES || bytes <= self.0 {
            return;
        }
        let ((leased, has_room), more) = (LEASED.get(), bytes - self.0);
        let is_full =
            |all: &mut usize| LEASED_HERE.get() == 0 && *all > 0 && *all + more > WHOLE_IMAGE_BYTES;
        *has_room.wait_while(lock(leased), is_full).unwrap_or_else(PoisonError::into_inner) += more;
        LEASED_HERE.set(LEASED_HERE.get() + more);
        self.0 = bytes;
    }

    #[inline]
    pub fn release(&mut self) {
        if self.0 > 0 {
            let ((leased, has_room), bytes) = (LEASED.get(), std::mem::take(&mut self.0));
            let mut all = lock(leased);
            // A forked child counts from zero.
            *all = all.saturating_sub(bytes);
            LEASED_HERE.set(LEASED_HERE.get().saturating_sub(bytes));
            has_room.notify_all();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn threads_hold_no_more_than_the_budget_and_all_get_their_turn() {
        let (holders, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let hold = || {
            let mut lease = Lease::default();
            lease.grow(WHOLE_IMAGE_BYTES / 3);
            most.fetch_max(holders.fetch_add(1, SeqCst) + 1, SeqCst);
            // A thread that holds some never waits, however much more it asks for.
            Lease::default().grow(2 * WHOLE_IMAGE_BYTES);
            std::thread::sleep(std::time::Duration::from_millis(2));
            holders.fetch_sub(1, SeqCst);
        };
        std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(hold))));
        assert!((1..=3).contains(&most.into_inner()));
    }
}
