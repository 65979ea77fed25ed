//! Text to and from Python.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

/// Bytes that are not UTF-8 become surrogate escapes, as in `tarfile` and `os`.
#[inline]
pub fn text<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyString>> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(PyString::new(py, text)),
        Err(_) => PyString::from_encoded_object(
            &PyBytes::new(py, bytes),
            Some(c"utf-8"),
            Some(c"surrogateescape"),
        ),
    }
}

/// Surrogate escapes become the bytes that they stand for.
pub fn text_bytes<'a>(text: &'a Bound<PyString>) -> PyResult<Cow<'a, [u8]>> {
    match text.to_str() {
        Ok(text) => Ok(text.as_bytes().into()),
        Err(_) => text
            .call_method1("encode", ("utf-8", "surrogateescape"))?
            .extract::<Vec<u8>>()
            .map(Cow::Owned),
    }
}
