//! `Folder`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use shardline_core::source;
use shardline_core::source::folder::{Folder, Listing};
use shardline_core::storage::{Source, SourceKind};

use crate::dataset::Data;
use crate::error::{OrRaise, warn_of_usage};
use crate::interpreter::signals;
use crate::sources::Sources;

/// The data, and the names of its classes.
type Opened = (Data, Vec<OsString>);

fn opened(py: Python, listing: Listing) -> Opened {
    let classes = listing.classes.clone();
    (Data(source::Data::Indexed(Arc::new(py.detach(|| Folder::new(listing))))), classes)
}

#[pyfunction]
pub fn open_folder(
    py: Python,
    root: PathBuf,
    split: Option<OsString>,
    classes: Option<Vec<OsString>>,
    extensions: Option<Vec<String>>,
    quiet: bool,
) -> PyResult<Opened> {
    let listing = py
        .detach(|| Listing::of_folder(&root, split.as_deref(), classes, extensions, &signals()))
        .or_raise(py)?;
    warn_of_usage(py, listing.notices.iter().filter(|_| !quiet).cloned())?;
    Ok(opened(py, listing))
}

#[pyfunction]
pub fn open_files(
    py: Python,
    sources: &Sources,
    labels: Option<Vec<i64>>,
    classes: Option<Vec<OsString>>,
) -> PyResult<Opened> {
    let path = |Source { url, kind, .. }: &Source| match kind {
        SourceKind::File(path) => Ok(path.clone()),
        _ => Err(PyValueError::new_err(format!("a Folder takes local files, not {url:?}"))),
    };
    let files = sources.0.iter().map(path).collect::<PyResult<_>>()?;
    Ok(opened(py, Listing::of_files(files, labels, classes).or_raise(py)?))
}

/// Exactly these files, with no pattern expanded and none ignored.
#[pyfunction]
pub fn open_paths(py: Python, files: Vec<PathBuf>) -> PyResult<Opened> {
    let labels = vec![0; files.len()];
    Ok(opened(py, Listing::of_files(files, Some(labels), None).or_raise(py)?))
}
