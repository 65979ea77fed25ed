//! What `TarWriter` and `TFRecordWriter` share.

use std::sync::MutexGuard;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use shardline_core::source::Format;
use shardline_core::{export::writer, options};

use crate::destination::destination;
use crate::error::OrRaise;
use crate::exclusive::Exclusive;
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
    /// `None` only while it is dropped.
    core: Option<Exclusive<writer::Writer>>,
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
        let core =
            py.detach(|| writer::Writer::new(target, format, options, signals())).or_raise(py)?;
        Ok(Writer { format, fallback, pid: pid(), core: Some(Exclusive::new(core)) })
    }

    fn write(&self, sample: &Bound<PyAny>) -> PyResult<()> {
        let (py, mut bytes) = (sample.py(), Vec::new());
        let (key, renames) =
            storable::encode(sample, self.format, self.fallback.bind(py), &mut bytes)?;
        let writer = &mut *self.lock(py)?;
        // Giving up the GIL for a mere copy could mean waiting milliseconds to get it back.
        let outcome = match writer.has_room(bytes.len()) {
            true => writer.append(&key, &bytes, renames),
            false => self.core().detached(py, || writer.append(&key, &bytes, renames)),
        };
        outcome.or_raise(py)?.map_err(|repeated| PyValueError::new_err(repeated.0))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let mut guard = self.lock(py)?;
        let writer = &mut *guard;
        if writer.is_closed() {
            return Ok(());
        }
        self.core().detached(py, || writer.close()).or_raise(py)
    }

    fn would_replace(&self, py: Python) -> PyResult<bool> {
        let writer = &mut *self.lock(py)?;
        self.core().detached(py, move || writer.would_replace()).or_raise(py)
    }

    fn discard(&self, py: Python) -> PyResult<()> {
        if self.pid == std::process::id() {
            self.lock(py)?.discard();
        }
        Ok(())
    }

    fn samples(&self, py: Python) -> PyResult<u64> {
        Ok(self.lock(py)?.samples)
    }

    fn shards(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(strings(&self.lock(py)?.finished.names))
    }
}

impl Writer {
    fn core(&self) -> &Exclusive<writer::Writer> {
        self.core.as_ref().expect("it is not being dropped")
    }

    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, writer::Writer>> {
        if self.pid != pid() {
            return Err(PyValueError::new_err(
                "a writer belongs to the process that made it; make another here",
            ));
        }
        self.core().lock(py, "the writer cannot be used from within its own write")
    }
}

impl Drop for Writer {
    /// A forked child must leave its parent's unfinished file alone.
    fn drop(&mut self) {
        if self.pid != std::process::id() {
            std::mem::forget(self.core.take());
        }
    }
}
