//! The iterator that `read_tfrecord` gives.

use pyo3::prelude::*;
use shardline_core::source::index::check_end;
use shardline_core::source::tfrecord::{Checked, Records};
use shardline_core::source::{Format, Shard};

use crate::buffers::share;
use crate::reader::{Reader, reader_methods};
use crate::sources::Sources;

/// An iterator over the records of TFRecord shards.
#[pyclass(frozen, module = "shardline._native")]
pub struct TFRecordReader {
    reader: Reader<Checked>,
    copy: bool,
}

reader_methods!(TFRecordReader {
    #[new]
    fn new(py: Python, sources: &Sources, copy: bool, on_error: &str, io: &str) -> PyResult<Self> {
        let walk = |opened: Shard, on_corruption| Checked(Records::new(opened.input, on_corruption).with_end_check(check_end));
        Ok(TFRecordReader { reader: Reader::new(py, sources, Some(Format::TfRecord), on_error, io, walk)?, copy })
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.reader.next(py)?.map(|record| share(py, record, self.copy)).transpose()
    }
});
