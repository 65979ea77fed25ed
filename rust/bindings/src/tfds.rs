//! `Tfds`.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use shardline_core::source::{self, tfds};
use shardline_core::storage::Location;

use crate::dataset::Data;
use crate::error::{OrRaise, warn_of_usage};
use crate::interpreter::signals;
use crate::remote::Remote;

/// The absolute path or whole URL of the one prepared version at or below `folder`.
#[pyfunction]
pub fn find_tfds(py: Python, folder: PathBuf, remote: &Remote) -> PyResult<OsString> {
    Ok(py.detach(|| tfds::find(&folder, &remote.0, &signals())).or_raise(py)?.whole())
}

/// The data, whose corruption is yet to be settled, and the names of its classes.
#[pyfunction]
pub fn open_tfds(
    py: Python,
    folder: PathBuf,
    split: Option<String>,
    index: Option<PathBuf>,
    remote: &Remote,
    quiet: bool,
) -> PyResult<(Data, Vec<String>)> {
    let open = || {
        let (client, folder) = (&remote.0, Location::at(&folder, &remote.0)?);
        let index = index.map(|index| Location::at(&index, client)).transpose()?;
        tfds::open(&folder, split.as_deref(), index, client, &signals())
    };
    let tfds::Tfds { data, classes, notice } = py.detach(open).or_raise(py)?;
    warn_of_usage(py, notice.filter(|_| !quiet))?;
    Ok((Data(source::Data::Indexed(data)), classes))
}
