//! What `TarWriter` and `TFRecordWriter` share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use shardline_core::reader::Format;
use shardline_core::{Error, options, writer};

use crate::destination::destination;
use crate::error::OrRaise;
use crate::interpreter::signals;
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
            false => py.detach(|| writer.append(&key, &bytes)),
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
            py.detach(|| writer.finish_shard().and_then(|()| writer.finished.publish(&signals())));
        state.end();
        outcome.or_raise(py)
    }

    /// Gives up the shard that is open.
    fn discard(&self, py: Python) -> PyResult<()> {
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
    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, State>> {
        if self.pid != std::process::id() {
            return Err(PyValueError::new_err(
                "a writer belongs to the process that made it; make another here",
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
