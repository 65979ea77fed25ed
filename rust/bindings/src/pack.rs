//! What `shardline pack` finds and writes.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use shardline_core::error::Printable;
use shardline_core::export::pack::{Found, Packed};
use shardline_core::options;
use shardline_core::progress_bar::ProgressBar;

use crate::destination::destination;
use crate::error::{OrRaise, warn_of_usage};
use crate::interpreter::{in_python, signals};
use crate::remote::Remote;

#[pyclass(frozen, module = "shardline._native")]
pub struct Pack {
    found: Found,
}

type FieldCounts = Vec<(String, u64)>;

#[pymethods]
impl Pack {
    /// Each of `labels` is a file's name, and a place among the `class_numbers` to come.
    #[new]
    fn new(
        py: Python,
        root: PathBuf,
        by: Option<&str>,
        labels: Option<Vec<(Vec<u8>, usize)>>,
        progress: bool,
    ) -> PyResult<Self> {
        let by = by.map(|by| options::choice("by", by)).transpose().or_raise(py)?;
        let bar = progress.then(|| ProgressBar::new("finding files", None));
        let found = py.detach(move || Found::new(&root, by, bar.as_ref(), &signals()));
        let mut found = found.or_raise(py)?;
        labels.map_or(Ok(()), |rows| py.detach(|| found.label(rows))).or_raise(py)?;
        warn_of_usage(py, found.notices.drain(..))?;
        Ok(Pack { found })
    }

    fn count(&self) -> usize {
        self.found.count()
    }

    fn classes(&self) -> &[OsString] {
        &self.found.classes
    }

    fn classes_of_all_splits(&self, py: Python) -> PyResult<Vec<OsString>> {
        self.found.classes_of_all_splits().or_raise(py)
    }

    /// Gives the names of the shards, how many samples earlier ones hold, and the fields' counts.
    fn write(
        &self,
        target: &Bound<PyAny>,
        options: &str,
        remote: &Remote,
        on_open: Py<PyAny>,
    ) -> PyResult<(Vec<String>, usize, FieldCounts)> {
        let (py, target) = (target.py(), destination(target, remote)?);
        let on_open = || in_python(|py| on_open.call0(py).map(drop));
        let write = move || self.found.pack(target, options::parse(options)?, on_open, &signals());
        let Packed { shards, kept, fields } = py.detach(write).or_raise(py)?;
        let fields = fields.into_iter().map(|(field, count)| (Printable(field).to_string(), count));
        Ok((crate::values::strings(&shards), kept, fields.collect()))
    }
}
