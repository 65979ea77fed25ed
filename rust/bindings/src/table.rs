//! Tables: from another library through Arrow's C stream interface, and a file's rows in turn.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use shardline_core::Error;
use shardline_core::error::Notice;
use shardline_core::runtime::process::lock;
use shardline_core::source::arrow::{Batches, RecordBatchStreamReader};
use shardline_core::source::table::{self, Table};
use shardline_core::source::{self, Names, SampleStream, or_error};

use crate::dataset::Data;
use crate::error::{OrRaise, warn};
use crate::interpreter::signals;
use crate::samples::Strings;
use crate::sources::Sources;

/// `capsule` is what `__arrow_c_stream__` returns.
#[pyfunction]
#[expect(unsafe_code)]
pub fn open_arrow(py: Python, capsule: &Bound<PyCapsule>) -> PyResult<Data> {
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: By Arrow's PyCapsule interface, a capsule of this name holds an initialized
    // ArrowArrayStream, and it lives through this call. `from_raw` moves the stream out and marks it
    // as released, so that the capsule does not release it again.
    let stream = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) };
    let stream =
        stream.map_err(|error| Error::invalid(format!("the Arrow stream failed: {error}")));
    let batches = py.detach(|| Batches::new(stream?)).or_raise(py)?;
    Ok(Data(source::Data::Indexed(Arc::new(Table::in_memory(Arc::new(batches))))))
}

/// That of the first source, if it is a table.
#[pyfunction]
pub fn table_format(py: Python, sources: &Sources) -> Option<String> {
    py.detach(|| table::format_of(&sources.0[0])).map(|own| format!("{own:?}").to_lowercase())
}

/// The rows of the first source, each with its size. Corruption gives one warning for each page.
#[pyclass(frozen, module = "shardline._native")]
pub struct RowReader(Mutex<(SampleStream, Option<Option<u64>>)>);

#[pymethods]
impl RowReader {
    #[new]
    fn new(py: Python, sources: &Sources) -> RowReader {
        let rows = py.detach(|| table::stream(&sources.0[0], 1, Names::stored(None), &signals()));
        RowReader(Mutex::new((or_error(rows), None)))
    }

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<(u64, Bound<'py, PyAny>)>> {
        loop {
            let next = py.detach(|| {
                let (rows, latest_loss) = &mut *lock(&self.0);
                rows.find(|row| match row {
                    Err(Error::Data(loss)) => {
                        latest_loss.replace(loss.place.offset) != Some(loss.place.offset)
                    }
                    _ => true,
                })
            });
            match next.transpose() {
                Err(Error::Data(loss)) => warn(py, Notice::Loss(*loss))?,
                row => {
                    let Some(row) = row.or_raise(py)? else { return Ok(None) };
                    let stored = row.stored().map_err(Error::from).or_raise(py)?;
                    return Ok(Some((
                        row.stored_bytes(),
                        Strings::default().object(py, stored, true)?,
                    )));
                }
            }
        }
    }
}
