//! What `TarWriter` and `TFRecordWriter` share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use shardline_core::loader::Notice;
use shardline_core::process::lock;
use shardline_core::reader::Format;
use shardline_core::{Error, options, writer};

use crate::destination::destination;
use crate::error::{OrRaise, warn};
use crate::interpreter::{pid, signals};
use crate::remote::Remote;
use crate::storable;
use crate::values::strings;

#[pyclass(frozen, module = "shardline._native")]
pub struct Writer {
    format: Format,
    /// Takes a name and a value of a kind that is not known here.
    fallback: Py<PyAny>,
    pid: u32,
    state: Mutex<State>,
    /// The thread that holds the state while Python code, such as a signal handler, may run on it.
    holder: Mutex<Option<ThreadId>>,
}

#[derive(Default)]
struct State {
    /// `None` once it is closed, or has failed.
    writer: Option<writer::Writer>,
    has_failed: bool,
    samples: u64,
    /// The finished shards, once the writer is gone.
    shards: Vec<String>,
}

impl State {
    fn end(&mut self) {
        self.shards
            .extend(self.writer.take().iter().flat_map(|writer| strings(&writer.finished.names)));
    }
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        target: &Bound<PyAny>,
        format: &str,
        options: &str,
        remote: &Remote,
        fallback: Py<PyAny>,
    ) -> PyResult<Self> {
        let (py, target) = (target.py(), destination(target, remote)?);
        let (format, options) = (
            options::choice("format", format).or_raise(py)?,
            options::parse(options).or_raise(py)?,
        );
        let writer = Some(
            py.detach(|| writer::Writer::new(target, format, options, signals())).or_raise(py)?,
        );
        Ok(Writer {
            format,
            fallback,
            pid: std::process::id(),
            holder: Mutex::default(),
            state: Mutex::new(State { writer, ..State::default() }),
        })
    }

    fn write(&self, sample: &Bound<PyAny>) -> PyResult<()> {
        let (py, mut bytes) = (sample.py(), Vec::new());
        let key = match self.format {
            Format::Tar => storable::tar_sample(sample, self.fallback.bind(py), &mut bytes)?,
            Format::TfRecord => {
                storable::record(sample, self.fallback.bind(py), &mut bytes).map(|()| Vec::new())?
            }
        };
        let mut state = self.lock(py)?;
        let writer =
            state.writer.as_mut().ok_or_else(|| PyValueError::new_err("the writer is closed"))?;
        // Giving up the GIL for a mere copy could mean waiting milliseconds to get it back.
        let outcome = match writer.has_room(bytes.len()) {
            true => writer.append(&key, &bytes),
            false => self.detached(py, || writer.append(&key, &bytes)),
        };
        match outcome {
            Ok(()) => state.samples += 1,
            Err(Error::Invalid(_)) => {}
            Err(_) => {
                state.has_failed = true;
                state.end();
            }
        }
        outcome.or_raise(py)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let mut state = self.lock(py)?;
        if std::mem::take(&mut state.has_failed) {
            return Err(PyValueError::new_err(
                "a write has failed, so the last shard was discarded",
            ));
        }
        let Some(writer) = &mut state.writer else { return Ok(()) };
        let outcome =
            self.detached(py, || writer.close().and_then(|()| writer.finished.publish(&signals())));
        let notice = writer.finished.notice.take();
        state.end();
        drop(state);
        outcome.or_raise(py)?;
        notice.into_iter().try_for_each(|notice| warn(py, Notice::Usage(notice)))
    }

    /// Gives up the shard that is open.
    fn discard(&self, py: Python) -> PyResult<()> {
        if self.pid != std::process::id() {
            return Ok(());
        }
        let mut state = self.lock(py)?;
        state.has_failed = false;
        state.end();
        Ok(())
    }

    fn samples(&self, py: Python) -> PyResult<u64> {
        Ok(self.lock(py)?.samples)
    }

    fn shards(&self, py: Python) -> PyResult<Vec<String>> {
        let state = self.lock(py)?;
        Ok(state
            .writer
            .as_ref()
            .map_or_else(|| state.shards.clone(), |writer| strings(&writer.finished.names)))
    }
}

impl Writer {
    fn detached<T: Send>(&self, py: Python, work: impl FnOnce() -> T + Send) -> T {
        *lock(&self.holder) = Some(thread::current().id());
        let outcome = py.detach(work);
        *lock(&self.holder) = None;
        outcome
    }

    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, State>> {
        if self.pid != pid() {
            return Err(PyValueError::new_err(
                "a writer belongs to the process that made it; make another here",
            ));
        }
        if lock(&self.holder).is_some_and(|holder| holder == thread::current().id()) {
            return Err(PyRuntimeError::new_err(
                "the writer cannot be used from within its own write",
            ));
        }
        Ok(self.state.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for Writer {
    /// A forked child must leave its parent's unfinished file alone.
    fn drop(&mut self) {
        if self.pid != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.state));
        }
    }
}
