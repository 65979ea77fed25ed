//! The iterator that `read_tar` gives.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardline_core::source::tar::{Keep, TarSamples};
use shardline_core::source::{Format, Shard};

use crate::reader::{Reader, reader_methods};
use crate::samples::Strings;
use crate::sources::Sources;

/// An iterator over the samples of tar shards.
#[pyclass(frozen, module = "shardline._native")]
pub struct TarReader {
    reader: Reader<TarSamples>,
    copy: bool,
    strings: Mutex<Strings>,
}

reader_methods!(TarReader {
    #[new]
    fn new(py: Python, sources: &Sources, fields: Option<Vec<Vec<u8>>>, copy: bool, on_error: &str, io: &str) -> PyResult<Self> {
        let keep = fields.map_or(Keep::All, |fields| Keep::only(fields.iter().map(Vec::as_slice)));
        let walk = move |opened: Shard, on_corruption| TarSamples::new(opened.input, keep.clone(), on_corruption);
        let reader = Reader::new(py, sources, Some(Format::Tar), on_error, io, walk)?;
        Ok(TarReader { reader, copy, strings: Mutex::default() })
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(mut sample) = self.reader.next(py)? else { return Ok(None) };
        // Making objects can run the garbage collector, and so another thread.
        match self.strings.try_lock() {
            Ok(mut strings) => strings.dict(py, &mut sample, self.copy).map(Some),
            Err(_) => Strings::default().dict(py, &mut sample, self.copy).map(Some),
        }
    }
});
