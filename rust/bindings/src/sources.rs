//! Python's paths, strings and file objects as shards.

use std::ffi::OsStr;
use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use shardline_core::Result;
use shardline_core::io::{Source, expand};

use crate::error::OrRaise;
use crate::file_object::FileObject;
use crate::interpreter::in_python;

#[pyclass(frozen, module = "shardline._native")]
pub struct Sources(pub Vec<Source>);

#[pymethods]
impl Sources {
    #[new]
    fn new(py: Python, items: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let mut sources = Vec::new();
        for item in items {
            // A string that is not UTF-8 can only be the name of a file.
            if let Some(text) = item.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
                sources.extend(py.detach(|| expand(text)).or_raise(py)?);
            } else if item.is_instance_of::<PyString>() || item.hasattr("__fspath__")? {
                sources.push(Source::local(&item.extract::<PathBuf>()?).or_raise(py)?);
            } else if item.hasattr("read")? {
                sources.push(in_python(|_| FileObject::source(item)).or_raise(py)?);
            } else {
                let kind = item.get_type().name()?;
                return Err(PyTypeError::new_err(format!(
                    "a source is a path, a string or a binary file object, not {kind}"
                )));
            }
        }
        if sources.is_empty() {
            return Err(PyValueError::new_err("sources is empty"));
        }
        Ok(Sources(sources))
    }

    /// The absolute path of each shard, and the name that it is shown by, if all are files.
    fn files(&self) -> Option<Vec<(&OsStr, &str)>> {
        self.0.iter().map(|source| Some((source.path()?.as_os_str(), &*source.url))).collect()
    }

    #[staticmethod]
    fn from_files(py: Python, files: Vec<(PathBuf, String)>) -> PyResult<Self> {
        let sources = files
            .into_iter()
            .map(|(path, url)| Ok(Source { url: url.into(), ..Source::local(&path)? }));
        sources.collect::<Result<_>>().map(Sources).or_raise(py)
    }
}
