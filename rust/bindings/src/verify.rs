//! What `shardline verify` compares.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyString;
use shardline_core::error::{DataError, Place};
use shardline_core::export::verify;
use shardline_core::format::npy::{Npy, NpyError};
use shardline_core::runtime::process::lock;
use shardline_core::storage::Location;

use crate::buffers::Lent;
use crate::error::{OrRaise, data_error};
use crate::interpreter::signals;
use crate::remote::Remote;
use crate::sources::Sources;
use crate::strings::text_bytes;

type Faults<'py> = Vec<Bound<'py, PyAny>>;

fn faults<'py>(py: Python<'py>, all: &[DataError]) -> PyResult<Faults<'py>> {
    all.iter().map(|fault| data_error(py, fault)).collect()
}

/// Its shards as `Sources.from_files` takes them, and its faults.
#[pyfunction]
pub fn list_shards<'py>(
    py: Python<'py>,
    folder: PathBuf,
    remote: &Remote,
) -> PyResult<(Vec<(OsString, String)>, Faults<'py>)> {
    let listed = py.detach(|| verify::list(&Location::at(&folder, &remote.0)?, &signals()));
    let (shards, found) = listed.or_raise(py)?;
    Ok((
        shards.iter().map(|own| (own.whole(), own.shown().to_string())).collect(),
        faults(py, &found)?,
    ))
}

#[pyfunction]
pub fn shard_names(py: Python, folder: PathBuf, remote: &Remote) -> PyResult<Vec<String>> {
    py.detach(|| verify::shard_names(&Location::at(&folder, &remote.0)?, &signals())).or_raise(py)
}

#[pyfunction]
pub fn accept_shards(py: Python, sources: &Sources) -> PyResult<()> {
    py.detach(|| verify::accept(&sources.0, &signals())).or_raise(py)
}

/// An array of a type that `Array` does not read, such as text, passes.
#[pyfunction]
pub fn check_npy(data: &Bound<PyAny>) -> PyResult<()> {
    match Npy::parse(&Lent::new(data)?) {
        Ok(_) | Err(NpyError::DType(_)) => Ok(()),
        Err(fault) => Err(Place::default().blame(fault).into()).or_raise(data.py()),
    }
}

#[pyclass(frozen, module = "shardline._native")]
pub struct Checksums(pub Arc<verify::Checksums>);

#[pymethods]
impl Checksums {
    #[new]
    fn new(py: Python, sources: &Sources) -> PyResult<Self> {
        Ok(Checksums(
            py.detach(|| verify::Checksums::new(&sources.0, &signals())).or_raise(py)?.into(),
        ))
    }

    fn count(&self) -> usize {
        self.0.count()
    }

    fn unchecked(&self) -> usize {
        self.0.unchecked()
    }

    fn changed<'py>(&self, py: Python<'py>, is_strict: bool) -> PyResult<Faults<'py>> {
        faults(py, &self.0.changed(is_strict))
    }
}

#[pyclass(frozen, module = "shardline._native")]
pub struct KeySet(Mutex<verify::KeySet>);

#[pymethods]
impl KeySet {
    #[new]
    fn new() -> Self {
        KeySet(Mutex::default())
    }

    fn add(&self, key: &Bound<PyString>, shard: u32) -> PyResult<Option<u32>> {
        let key = text_bytes(key)?;
        Ok(lock(&self.0).add(&key, shard))
    }
}
