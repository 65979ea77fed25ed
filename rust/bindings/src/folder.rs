//! `Folder`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use shardline_core::source::folder::{self, By, Folder, Labels, Listing};
use shardline_core::storage::{Location, Source};
use shardline_core::{Interrupt, Result, source};

use crate::dataset::Data;
use crate::error::{OrRaise, warn_of_usage};
use crate::interpreter::signals;
use crate::remote::Remote;
use crate::sources::Sources;

/// The data, and the names of its classes.
type Opened = (Data, Vec<OsString>);

#[derive(FromPyObject)]
pub enum GivenLabels {
    Numbers(Vec<i64>),
    Names(Vec<OsString>),
}

fn by(by_stem: bool) -> By {
    if by_stem { By::Stem } else { By::File }
}

fn open(
    py: Python,
    quiet: bool,
    list: impl FnOnce(&Interrupt) -> Result<Listing> + Send,
) -> PyResult<Opened> {
    let listing = py.detach(|| list(&signals())).or_raise(py)?;
    warn_of_usage(py, listing.notices.iter().filter(|_| !quiet).cloned())?;
    let classes = listing.classes.clone();
    let folder = py.detach(|| Folder::new(listing, &signals())).or_raise(py)?;
    Ok((Data(source::Data::Indexed(Arc::new(folder))), classes))
}

#[pyfunction]
pub fn is_remote_folder(url: OsString) -> bool {
    url.to_str().is_some_and(folder::is_remote_folder)
}

#[pyfunction]
pub fn open_folder(
    root: PathBuf,
    remote: &Bound<Remote>,
    split: Option<OsString>,
    classes: Option<Vec<OsString>>,
    extensions: Option<Vec<String>>,
    by_stem: bool,
    quiet: bool,
) -> PyResult<Opened> {
    let client = &remote.get().0;
    open(remote.py(), quiet, |interrupt| {
        let root = Location::at(&root, client)?;
        Listing::of_folder(&root, split.as_deref(), classes, extensions, by(by_stem), interrupt)
    })
}

#[pyfunction]
pub fn open_files(
    py: Python,
    sources: &Sources,
    labels: Option<GivenLabels>,
    classes: Option<Vec<OsString>>,
    by_stem: bool,
    quiet: bool,
) -> PyResult<Opened> {
    let location = |source: &Source| {
        source.location().ok_or_else(|| {
            PyValueError::new_err(format!("a Folder takes files or URLs, not {:?}", source.url))
        })
    };
    let files = sources.0.iter().map(location).collect::<PyResult<_>>()?;
    let labels = labels.map(|labels| match labels {
        GivenLabels::Numbers(numbers) => Labels::Numbers(numbers),
        GivenLabels::Names(names) => Labels::Names(names),
    });
    open(py, quiet, |interrupt| Listing::of_files(files, labels, classes, by(by_stem), interrupt))
}

/// Exactly these files, with no pattern expanded and none ignored.
#[pyfunction]
pub fn open_paths(py: Python, files: Vec<PathBuf>) -> PyResult<Opened> {
    let labels = Labels::Numbers(vec![0; files.len()]);
    let files = files.into_iter().map(Location::Local).collect();
    open(py, true, |interrupt| Listing::of_files(files, Some(labels), None, By::File, interrupt))
}
