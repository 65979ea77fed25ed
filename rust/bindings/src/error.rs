//! The one conversion of errors and warnings from Rust to Python.

use pyo3::exceptions::{
    PyFileNotFoundError, PyMemoryError, PySystemExit, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use shardline_core::Error;
use shardline_core::error::{DataError, Notice, Place, Printable};
use shardline_core::storage::redact;

use crate::interpreter::is_left_behind;
use crate::strings::text;
use crate::strings::text_bytes;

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

/// It is not raised.
pub fn data_error<'py>(py: Python<'py>, error: &DataError) -> PyResult<Bound<'py, PyAny>> {
    let (Place { url, offset, key }, message) = (&error.place, redact::message(&error.to_string()));
    let key = key.as_ref().map(|key| text(py, key)).transpose()?;
    class(py, "DataError")?.call1((message, url.as_deref(), offset, key))
}

fn to_python(py: Python, error: Error) -> PyResult<PyErr> {
    let message = redact::message(&error.to_string());
    Ok(match error {
        // A daemon thread ends without a traceback.
        _ if is_left_behind() => PySystemExit::new_err(()),
        Error::Data(error) => PyErr::from_value(data_error(py, &error)?),
        Error::Read { url, errno, .. } => {
            PyErr::from_value(class(py, "read_error")?.call1((message, &*url, errno))?)
        }
        Error::Write { url, errno, .. } => {
            PyErr::from_value(class(py, "write_error")?.call1((message, &*url, errno))?)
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

/// The message of a `DataError` that the user's function has raised. Any other is raised on.
pub fn cause_of_bad_sample(py: Python, error: PyErr) -> PyResult<String> {
    if !error.value(py).is_instance(&class(py, "DataError")?)? {
        return Err(error);
    }
    Ok(Printable(&text_bytes(&error.value(py).str()?)?).to_string())
}

pub fn warn_of_usage(py: Python, notices: impl IntoIterator<Item = String>) -> PyResult<()> {
    notices.into_iter().try_for_each(|notice| warn(py, Notice::Usage(notice)))
}

/// Hands the core's debug messages to Python's logging.
pub fn flush_log(py: Python) -> PyResult<()> {
    shardline_core::runtime::log::take().into_iter().try_for_each(|message| {
        class(py, "log")?.call1(("debug", redact::message(&message))).map(drop)
    })
}

pub fn warn(py: Python, notice: Notice) -> PyResult<()> {
    match notice {
        Notice::Loss(loss) => {
            class(py, "warn_of_corruption")?.call1((data_error(py, &loss)?, "skipped "))
        }
        Notice::Corruption(found) => {
            class(py, "warn_of_corruption")?.call1((data_error(py, &found)?,))
        }
        Notice::Usage(message) => class(py, "warn_of_usage")?.call1((redact::message(&message),)),
    }
    .map(drop)
}
