//! The one conversion of errors, warnings and signals between Rust and Python.

use std::sync::Mutex;
use std::time::Instant;

use pyo3::exceptions::{PyFileNotFoundError, PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use shardline_core::Error;
use shardline_core::error::DataError;
use shardline_core::io::Interrupt;
use shardline_core::loader::Notice;
use shardline_core::process::lock;

use crate::values::text;

pub trait OrRaise<T> {
    fn or_raise(self, py: Python) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python) -> PyResult<T> {
        self.map_err(|error| to_python(py, error).unwrap_or_else(|failure| failure))
    }
}

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("shardline._errors")?.getattr(name)
}

fn to_python(py: Python, error: Error) -> PyResult<PyErr> {
    let message = error.to_string();
    Ok(match error {
        Error::Data(error) => {
            let DataError { place, .. } = *error;
            let key = place.key.map(|key| text(py, &key)).transpose()?;
            PyErr::from_value(class(py, "DataError")?.call1((
                message,
                place.url.as_deref(),
                place.offset,
                key,
            ))?)
        }
        Error::Read { url, errno, .. } => {
            PyErr::from_value(class(py, "ReadError")?.call1((message, &*url, errno))?)
        }
        Error::NotFound(_) => PyFileNotFoundError::new_err(message),
        Error::Invalid(_) => PyValueError::new_err(message),
        Error::Mistyped(_) => PyTypeError::new_err(message),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::Caller(error) if error.is::<PyErr>() => *error.downcast().expect("it is one"),
        Error::Caller(_) | Error::Cancelled | Error::Internal(_) => {
            PyErr::from_value(class(py, "Error")?.call1((message,))?)
        }
    })
}

/// Runs Python code from any thread, and carries its exception through the core.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    Python::try_attach(call)
        .ok_or(Error::Cancelled)?
        .map_err(|error| Error::Caller(Box::new(error)))
}

/// Lets Ctrl-C end a wait. It takes the GIL at most once in half a period.
pub fn signals() -> Interrupt {
    let checked = Mutex::new(Instant::now());
    Interrupt::new(move || {
        if lock(&checked).elapsed() < Interrupt::PERIOD / 2 {
            return Ok(());
        }
        *lock(&checked) = Instant::now();
        in_python(|py| py.check_signals())
    })
}

pub fn warn(py: Python, notice: Notice) -> PyResult<()> {
    match notice {
        Notice::Loss(loss) => class(py, "warn_of_damage")?.call1((format!("skipped {loss}"),)),
        Notice::Damage(damage) => class(py, "warn_of_damage")?.call1((damage.to_string(),)),
        Notice::Usage(message) => class(py, "warn_of_usage")?.call1((message,)),
    }
    .map(drop)
}
