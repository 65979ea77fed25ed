//! Python's paths, strings and file objects as shards.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use shardline_core::io::{CallerStream, Location, Source, expand};
use shardline_core::process::ForkAwareMutex;
use shardline_core::{Error, Result};

use crate::buffers::Lent;
use crate::error::{OrRaise, in_python};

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
                sources.push(FileObject::source(item)?);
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
    fn files(&self) -> Option<Vec<(PathBuf, &str)>> {
        self.0.iter().map(|source| Some((source.path()?.to_owned(), &*source.url))).collect()
    }

    #[staticmethod]
    fn from_files(py: Python, files: Vec<(PathBuf, String)>) -> PyResult<Self> {
        let sources = files
            .into_iter()
            .map(|(path, url)| Ok(Source { url: url.into(), ..Source::local(&path)? }));
        sources.collect::<Result<_>>().map(Sources).or_raise(py)
    }
}

struct FileObject {
    url: Arc<str>,
    file: Py<PyAny>,
    /// Where it stood when it was handed over, if it can seek.
    start: Option<u64>,
    /// How far it has come from there, or `None` after a failure. Locked only without the GIL.
    position: ForkAwareMutex<Option<u64>>,
    /// The process that it belongs to, if it has a descriptor, whose offset a fork would share.
    owner: Option<u32>,
}

impl FileObject {
    fn source(file: Bound<PyAny>) -> PyResult<Source> {
        if file.is_instance(&file.py().import("io")?.getattr("TextIOBase")?)? {
            return Err(PyTypeError::new_err("a file object must be binary: open it with \"rb\""));
        }
        let name = file.getattr("name").and_then(|name| name.extract::<String>());
        let url: Arc<str> = name.map_or("<file object>".into(), |name| Source::shown(&name).into());
        let seekable =
            file.call_method0("seekable").and_then(|answer| answer.is_truthy()).unwrap_or(false);
        let start = seekable.then(|| file.call_method0("tell")?.extract()).transpose()?;
        let owner = file.call_method0("fileno").is_ok().then(std::process::id);
        let file = FileObject {
            url: url.clone(),
            file: file.unbind(),
            start,
            position: ForkAwareMutex::new(Some(0)),
            owner,
        };
        Ok(Source { url, location: Location::Caller(Arc::new(file)) })
    }
}

impl CallerStream for FileObject {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let refuse = |cause: &str| {
            Err(Error::Read { url: self.url.clone(), cause: cause.into(), errno: None })
        };
        if self.owner.is_some_and(|owner| owner != std::process::id()) {
            return refuse("an open file cannot be shared with a forked process; pass its path");
        }
        let mut position = self.position.lock()?;
        if *position != Some(offset) {
            let Some(start) = self.start else {
                return refuse("a file object that cannot seek can be read only once");
            };
            in_python(|py| self.file.call_method1(py, "seek", (start + offset,)).map(drop))?;
        }
        let count = self.read(buffer);
        *position = count.as_ref().ok().map(|&count| offset + count as u64);
        count
    }
}

impl FileObject {
    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        in_python(|py| {
            let file = self.file.bind(py);
            // `read1` gives what has come, where `read` would wait for all that was asked for.
            let mut data = file.call_method1("read1", (buffer.len(),));
            if data.as_ref().is_err_and(|error| is_unsupported(py, error)) {
                data = file.call_method1("read", (buffer.len(),));
            }
            let data = data?;
            let lent = Lent::new(&data).ok().filter(|lent| lent.len() <= buffer.len()).ok_or_else(
                || PyTypeError::new_err("a file object's read(n) must give at most n bytes"),
            )?;
            buffer[..lent.len()].copy_from_slice(&lent);
            Ok(lent.len())
        })
    }
}

fn is_unsupported(py: Python, error: &PyErr) -> bool {
    let unsupported = py.import("io").and_then(|io| io.getattr("UnsupportedOperation"));
    error.is_instance_of::<pyo3::exceptions::PyAttributeError>(py)
        || unsupported.is_ok_and(|class| error.is_instance(py, &class))
}
