//! Python's paths, strings and file objects as places to write to.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use shardline_core::storage::Location;
use shardline_core::storage::sink::{CallerSink, Destination, Sink, Target};
use shardline_core::{Error, Result};

use crate::buffers::copy_of;
use crate::error::OrRaise;
use crate::interpreter::{in_python, signals};
use crate::remote::Remote;

pub fn destination(given: &Bound<PyAny>, remote: &Remote) -> PyResult<Destination> {
    let (py, is_text) = (given.py(), given.is_instance_of::<PyString>());
    if is_text || given.hasattr("__fspath__")? {
        return Destination::new(&given.extract::<PathBuf>()?, !is_text, &remote.0).or_raise(py);
    }
    if !given.hasattr("write")? || given.is_instance(&py.import("io")?.getattr("TextIOBase")?)? {
        let kind = given.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "a destination is a path, a string or a binary file object, not {kind}"
        )));
    }
    Ok(Destination::One(Target::Caller(Arc::new(FileSink(given.clone().unbind())))))
}

/// Writes a small file or object, which appears only when it is whole.
#[pyfunction]
pub fn write_file(py: Python, name: PathBuf, data: &[u8], remote: &Remote) -> PyResult<()> {
    let write = || {
        let mut sink =
            Sink::open(&Target::Location(Location::at(&name, &remote.0)?), true, &signals())?;
        sink.write(data).and_then(|()| sink.commit())
    };
    py.detach(write).or_raise(py)
}

/// Moves or sends a local file to `name`, where it appears only when it is whole. Without a `path` it only
/// checks that this could be done.
#[pyfunction]
pub fn upload_file(
    py: Python,
    path: Option<PathBuf>,
    name: PathBuf,
    overwrite: bool,
    remote: &Remote,
) -> PyResult<()> {
    py.detach(|| Location::at(&name, &remote.0)?.receive(path.as_deref(), overwrite, &signals()))
        .or_raise(py)
}

/// Reads a small file or object, if it is there.
#[pyfunction]
pub fn read_file(py: Python, name: PathBuf, remote: &Remote) -> PyResult<Option<Vec<u8>>> {
    let read = || {
        let location = Location::at(&name, &remote.0)?;
        let Some(mut file) = location.side_file(&[b""], &signals())? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(|error| Error::read(&location.shown(), &error))?;
        Ok(Some(bytes))
    };
    py.detach(read).or_raise(py)
}

struct FileSink(Py<PyAny>);

impl CallerSink for FileSink {
    fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        in_python(|py| {
            while !bytes.is_empty() {
                // A raw file may take only some, and many file-like objects give no count.
                let taken = self.0.call_method1(py, "write", (copy_of(py, bytes)?,))?;
                match taken.extract(py).unwrap_or(bytes.len()) {
                    0 => return Err(PyOSError::new_err("the file object takes no more bytes")),
                    count => bytes = bytes.get(count..).unwrap_or_default(),
                }
            }
            Ok(())
        })
    }

    fn flush(&self) -> Result<()> {
        in_python(|py| match self.0.bind(py).getattr_opt("flush")? {
            Some(flush) => flush.call0().map(drop),
            None => Ok(()),
        })
    }
}
