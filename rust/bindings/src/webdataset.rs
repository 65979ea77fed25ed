//! What `shardline.webdataset` reads with: a tar's files, and a URL's bytes.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyString};
use shardline_core::format::tar::{Role, role};
use shardline_core::source::tar::{self, Content, File, Runs};
use shardline_core::source::{Format, Shard};
use shardline_core::storage::{Input, IoMode};

use crate::buffers::copy_of;
use crate::error::OrRaise;
use crate::interpreter::signals;
use crate::reader::{Reader, reader_methods};
use crate::samples::Strings;
use crate::sources::Sources;
use crate::strings::text;

/// A file's field, or else its name, and its bytes, which a link lacks.
type Named<'py> = (Bound<'py, PyString>, Option<Bound<'py, PyBytes>>);
type Run<'py> = (Option<Bound<'py, PyString>>, Vec<Named<'py>>, Option<PyErr>);

/// An iterator over runs of a tar's files. Each is its key and its files by field, or with
/// `by_name`, None and its files by name. Last comes an error if it is half a sample.
#[pyclass(frozen, module = "shardline._native")]
pub struct RunReader {
    reader: Reader<Runs>,
    by_name: bool,
    strings: Mutex<Strings>,
}

reader_methods!(RunReader {
    #[new]
    fn new(py: Python, sources: &Sources, by_name: bool) -> PyResult<Self> {
        let walk = |opened: Shard, _| Runs::new(opened.input);
        let mut reader = Reader::new(py, sources, Some(Format::Tar), "raise", "read", walk)?;
        reader.has_on_error = false;
        Ok(RunReader { reader, by_name, strings: Mutex::default() })
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Run<'py>>> {
        let Some(tar::Run { files, half }) = self.reader.next(py)? else { return Ok(None) };
        let (mut own_key, mut named) = (None, Vec::with_capacity(files.len()));
        let (mut kept, mut fresh) = (self.strings.try_lock(), Strings::default());
        let strings = kept.as_deref_mut().unwrap_or(&mut fresh);
        for File { name, data } in &files {
            let name = match role(name) {
                _ if self.by_name => text(py, name)?,
                Role::Field { key, field } => {
                    own_key = Some(own_key.map_or_else(|| text(py, key), Ok)?);
                    strings.field(py, &field)?
                }
                _ => continue,
            };
            named.push((name, data.as_ref().map(|data| bytes_of(py, data)).transpose()?));
        }
        let half = half.and_then(|half| Err::<(), _>(half.into()).or_raise(py).err());
        Ok(Some((own_key, named, half)))
    }
});

fn bytes_of<'py>(py: Python<'py>, content: &Content) -> PyResult<Bound<'py, PyBytes>> {
    match content {
        Content::Read(bytes) => copy_of(py, bytes),
        Content::Unread(extent) => {
            PyBytes::new_with(py, extent.length, |out| py.detach(|| extent.read(out)).or_raise(py))
        }
    }
}

/// The bytes of the first of some sources, as they are stored.
#[pyclass(frozen, module = "shardline._native")]
pub struct ByteStream(Mutex<Input>);

#[pymethods]
impl ByteStream {
    #[new]
    fn new(py: Python, sources: &Sources) -> PyResult<Self> {
        let input = py.detach(|| sources.0[0].open(IoMode::Read, &signals()));
        Ok(ByteStream(Mutex::new(input.or_raise(py)?)))
    }

    /// At most `size` bytes, and none only at the end.
    fn read<'py>(&self, py: Python<'py>, size: usize) -> PyResult<Bound<'py, PyBytes>> {
        let input =
            &mut *self.0.lock_py_attached(py).unwrap_or_else(|poisoned| poisoned.into_inner());
        let taken = py.detach(|| {
            let count = input.peek(1)?.len().min(size);
            input.take(count as u64)
        });
        copy_of(py, &taken.or_raise(py)?.unwrap_or_default())
    }
}
