//! A Python file object as a stream.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use shardline_core::runtime::process::ForkAwareMutex;
use shardline_core::storage::{CallerStream, Source, SourceKind};
use shardline_core::{Error, Result};

use crate::buffers::Lent;
use crate::interpreter::{Held, in_python};

pub struct FileObject {
    url: Arc<str>,
    file: Held<Py<PyAny>>,
    /// Where it stood when it was handed over, if it can seek.
    start: Option<u64>,
    /// How far it has come from there, or `None` after a failure. Locked only without the GIL.
    position: ForkAwareMutex<Option<u64>>,
    /// The process that it belongs to, if it has a descriptor, whose offset a fork would share.
    owner: Option<u32>,
}

impl FileObject {
    pub fn source(file: Bound<PyAny>) -> PyResult<Source> {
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
            file: Held::new(file.unbind()),
            start,
            position: ForkAwareMutex::new(Some(0)),
            owner,
        };
        Ok(Source::new(url, SourceKind::Caller(Arc::new(file))))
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
            in_python(|py| self.file(py).call_method1("seek", (start + offset,)).map(drop))?;
        }
        let count = self.read(buffer);
        *position = count.as_ref().ok().map(|&count| offset + count as u64);
        count
    }
}

impl FileObject {
    fn file<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.file.get().bind(py)
    }

    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        in_python(|py| {
            let file = self.file(py);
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
