//! What the tar and TFRecord readers share: reading without the GIL, and the error policy.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use shardline_core::io::{Interrupt, IoMode, look_up};
use shardline_core::loader::Notice;
use shardline_core::reader::{self, Format, OnDamage, Opened, Sequence, Walker};
use shardline_core::{Error, Result, options};

use crate::error::{OrRaise, warn};
use crate::interpreter::signals;
use crate::sources::Sources;

pub struct Reader<W: Walker> {
    /// `None` once it is closed, or has ended.
    state: Mutex<Option<State<W>>>,
    on_damage: OnDamage,
    /// Whether an error may point to `on_error`.
    pub has_on_error: bool,
    skipped: AtomicU64,
    /// Ends the wait of a thread that holds the state.
    closed: Arc<AtomicBool>,
}

struct State<W: Walker> {
    sequence: Sequence<W>,
    ready: VecDeque<Result<W::Item>>,
}

impl<W: Walker> Reader<W> {
    pub fn new(
        py: Python,
        sources: &Sources,
        format: Option<Format>,
        on_error: &str,
        io: &str,
        walk: impl Fn(Opened, OnDamage) -> W + Send + 'static,
    ) -> PyResult<Self> {
        let on_damage: OnDamage = options::choice("on_error", on_error).or_raise(py)?;
        let mode: IoMode = options::choice("io", io).or_raise(py)?;
        let open = move |input| Ok(walk(reader::open(input, format, on_damage)?, on_damage));
        let closed = Arc::<AtomicBool>::default();
        let (on_close, on_signal) = (Interrupt::from_flag(closed.clone()), signals());
        let interrupt = Interrupt::new(move || on_close.check().and_then(|()| on_signal.check()));
        py.detach(|| look_up(sources.0.iter(), &interrupt)).or_raise(py)?;
        let sequence = Sequence::new(sources.0.clone(), mode, interrupt, open);
        let state = State { sequence, ready: VecDeque::new() };
        Ok(Reader {
            state: Mutex::new(Some(state)),
            on_damage,
            has_on_error: true,
            skipped: 0.into(),
            closed,
        })
    }

    #[inline]
    pub fn next(&self, py: Python) -> PyResult<Option<W::Item>> {
        loop {
            let mut guard = self.lock(py);
            let Some(State { sequence, ready }) = &mut *guard else { return Ok(None) };
            if ready.is_empty() {
                py.detach(|| sequence.read_some(ready));
            }
            match ready.pop_front() {
                Some(Ok(item)) => return Ok(Some(item)),
                Some(Err(Error::Cancelled)) if self.closed.load(Relaxed) => *guard = None,
                Some(Err(Error::Data(loss))) if self.on_damage == OnDamage::Resynchronize => {
                    drop(guard);
                    self.skipped.fetch_add(1, Relaxed);
                    warn(py, Notice::Loss(*loss))?;
                }
                Some(Err(Error::Data(error))) if self.has_on_error => {
                    *guard = None;
                    return Err(error.skippable()).or_raise(py);
                }
                end => {
                    *guard = None;
                    return end.transpose().or_raise(py);
                }
            }
        }
    }

    pub fn skipped(&self) -> u64 {
        self.skipped.load(Relaxed)
    }

    pub fn close(&self, py: Python) {
        self.closed.store(true, Relaxed);
        *self.lock(py) = None;
    }

    fn lock(&self, py: Python) -> MutexGuard<'_, Option<State<W>>> {
        self.state.lock_py_attached(py).unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

/// A reader's Python methods: its own, then those of an iterator and a context manager.
macro_rules! reader_methods {
    ($class:ty { $($own:tt)* }) => {
        #[pymethods]
        impl $class {
            $($own)*

            /// How many damaged samples or stretches were passed over.
            #[getter]
            fn skipped(&self) -> u64 {
                self.reader.skipped()
            }

            /// Closes the open shard, and ends its command if it has one.
            fn close(&self, py: Python) {
                self.reader.close(py);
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
