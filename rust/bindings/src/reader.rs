//! What the tar and TFRecord readers share: reading without the GIL, and warning of losses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;
use shardline_core::error::Notice;
use shardline_core::source::{self, Format, Next, OnCorruption, Sequence, Shard, Walker};
use shardline_core::storage::{Input, IoMode, look_up};
use shardline_core::{Error, Interrupt, options};

use crate::error::{OrRaise, flush_log, warn};
use crate::exclusive::Exclusive;
use crate::interpreter::signals;
use crate::sources::Sources;

const REENTERED: &str = "the reader cannot be used from within its own read";

pub struct Reader<W: Walker> {
    sequence: Exclusive<Sequence<W>>,
    /// Whether an error may point to `on_error`.
    pub has_on_error: bool,
    skipped: AtomicU64,
    /// Ends the wait of a thread that holds the sequence.
    closed: Arc<AtomicBool>,
}

impl<W: Walker> Reader<W> {
    pub fn new(
        py: Python,
        sources: &Sources,
        format: Option<Format>,
        on_error: &str,
        io: &str,
        walk: impl Fn(Shard, OnCorruption) -> W + Send + 'static,
    ) -> PyResult<Self> {
        let open = move |input, on_corruption| {
            Ok(walk(source::open_shard(input, format, on_corruption)?, on_corruption))
        };
        Reader::opening(py, sources, on_error, io, open)
    }

    /// `open` is given each shard's bytes as they are stored.
    pub fn opening(
        py: Python,
        sources: &Sources,
        on_error: &str,
        io: &str,
        open: impl Fn(Input, OnCorruption) -> Result<W, Error> + Send + 'static,
    ) -> PyResult<Self> {
        let on_corruption: OnCorruption = options::choice("on_error", on_error).or_raise(py)?;
        let mode: IoMode = options::choice("io", io).or_raise(py)?;
        let open = move |input| open(input, on_corruption);
        let closed = Arc::<AtomicBool>::default();
        let (on_close, on_signal) = (Interrupt::from_flag(closed.clone()), signals());
        let interrupt = Interrupt::new(move || on_close.check().and_then(|()| on_signal.check()));
        py.detach(|| look_up(sources.0.iter(), &interrupt)).or_raise(py)?;
        let sequence =
            Exclusive::new(Sequence::new(sources.0.clone(), mode, on_corruption, interrupt, open));
        Ok(Reader { sequence, has_on_error: true, skipped: 0.into(), closed })
    }

    #[inline(always)]
    pub fn next(&self, py: Python) -> PyResult<Option<W::Item>> {
        if let ready @ Some(_) = self.sequence.lock(py, REENTERED)?.pop_ready() {
            return Ok(ready);
        }
        let next = self.wait_for_next(py);
        flush_log(py).and(next)
    }

    #[inline(never)]
    fn wait_for_next(&self, py: Python) -> PyResult<Option<W::Item>> {
        loop {
            let mut guard = self.sequence.lock(py, REENTERED)?;
            let sequence = &mut *guard;
            if sequence.needs_refill() {
                self.sequence.detached(py, || sequence.refill());
            }
            match sequence.pop() {
                Err(Error::Cancelled) | Ok(_) if self.closed.load(Relaxed) => {
                    sequence.close();
                    return Ok(None);
                }
                Ok(Next::Item(item)) => return Ok(Some(item)),
                Ok(Next::End) => return Ok(None),
                Ok(Next::Loss(loss)) => {
                    drop(guard);
                    self.skipped.fetch_add(1, Relaxed);
                    warn(py, Notice::Loss(loss))?;
                }
                Err(Error::Data(error)) if self.has_on_error => {
                    return Err(error.skippable()).or_raise(py);
                }
                Err(error) => return Err(error).or_raise(py),
            }
        }
    }

    pub fn skipped(&self) -> u64 {
        self.skipped.load(Relaxed)
    }

    /// From a signal handler it only sets the flag, and the read that was interrupted does the rest.
    pub fn close(&self, py: Python) {
        self.closed.store(true, Relaxed);
        if let Ok(mut sequence) = self.sequence.lock(py, REENTERED) {
            sequence.close();
        }
    }
}

/// A reader's Python methods: its own, then those of an iterator and a context manager.
macro_rules! reader_methods {
    ($class:ty { $($own:tt)* }) => {
        #[pymethods]
        impl $class {
            $($own)*

            /// How many corrupt samples or byte ranges were skipped.
            #[getter]
            fn skipped(&self) -> u64 {
                self.reader.skipped()
            }

            /// Closes the open shard, and ends its command if it has one.
            fn close(&self, py: Python) {
                self.reader.close(py);
            }

            fn __repr__(&self) -> String {
                format!("<{} with {} losses skipped>", stringify!($class), self.reader.skipped())
            }

            fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
                this
            }

            fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
                this
            }

            #[pyo3(signature = (*_details))]
            fn __exit__(&self, _details: &Bound<pyo3::types::PyTuple>) {
                self.reader.close(_details.py());
            }
        }
    };
}

pub(crate) use reader_methods;
