//! Shards as a data set, and their index files.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyBool;
use shardline_core::Error;
use shardline_core::error::Notice;
use shardline_core::runtime::process::cores;
use shardline_core::sampler;
use shardline_core::source::windows::{Geometry, Windows};
use shardline_core::source::{self, Concat, IndexMode, Indexed, Names, Opened, Subset, Value};
use shardline_core::storage::Location;

use crate::buffers::copy_of;
use crate::error::{OrRaise, warn, warn_of_usage};
use crate::ids::Ids;
use crate::interpreter::signals;
use crate::samples::Strings;
use crate::sources::Sources;

#[pyclass(frozen, module = "shardline._native")]
pub struct Data(pub source::Data);

#[pymethods]
impl Data {
    #[new]
    fn new(py: Python, sources: &Sources, index: Option<Bound<PyAny>>) -> PyResult<Self> {
        let mode = match index {
            None => IndexMode::Auto,
            Some(folder) if !folder.is_instance_of::<PyBool>() => IndexMode::Folder(
                Location::at(&folder.extract::<PathBuf>()?, &sources.1).or_raise(py)?,
            ),
            Some(wanted) if wanted.is_truthy()? => IndexMode::Always,
            Some(_) => IndexMode::Never,
        };
        let Opened { data, notice } =
            py.detach(|| source::open(sources.0.clone(), &mode, &signals())).or_raise(py)?;
        warn_of_usage(py, notice)?;
        Ok(Data(data))
    }

    fn is_indexed(&self) -> bool {
        self.0.indexed().is_some()
    }

    fn count(&self) -> PyResult<u64> {
        Ok(self.indexed()?.count())
    }

    fn fingerprint(&self) -> PyResult<u64> {
        Ok(self.indexed()?.fingerprint())
    }

    /// For each column of class numbers, its name and those of the classes.
    fn classes(&self) -> PyResult<Vec<(String, Vec<String>)>> {
        Ok(self.indexed()?.classes().clone())
    }

    /// Raises the first corruption that indexing found, or warns of all and gives the data without it.
    fn settled(&self, py: Python, skip: bool, quiet: bool) -> PyResult<Data> {
        for corruption in self.indexed()?.corruption().iter().filter(|_| !quiet).cloned() {
            match skip {
                true => warn(py, Notice::Loss(corruption))?,
                false => return Err(corruption.skippable()).or_raise(py),
            }
        }
        Ok(Data(source::Data::Indexed(Arc::new(Subset::all(self.indexed()?.clone())))))
    }

    fn select(&self, py: Python, ids: &Ids) -> PyResult<Data> {
        let subset = Subset::new(self.indexed()?.clone(), ids.0.clone()).or_raise(py)?;
        Ok(Data(source::Data::Indexed(Arc::new(subset))))
    }

    fn windows(&self, py: Python, size: u64, step: u64, dilation: u64) -> PyResult<Data> {
        let windows = Windows::new(self.indexed()?.clone(), Geometry { size, step, dilation });
        Ok(Data(source::Data::Indexed(Arc::new(windows.or_raise(py)?))))
    }

    /// For what `windows` gave.
    fn first_row(&self, id: u64) -> PyResult<u64> {
        let windows = (&**self.indexed()? as &dyn std::any::Any).downcast_ref::<Windows>();
        Ok(windows.expect("they are windows").first_row(id))
    }

    #[staticmethod]
    fn concat(parts: Vec<Py<Data>>) -> PyResult<Data> {
        let parts = parts.iter().map(|part| part.get().indexed().cloned());
        Ok(Data(source::Data::Indexed(Arc::new(Concat::new(parts.collect::<PyResult<_>>()?)))))
    }

    /// For each sample, the hash of its key; and of its own key or content if that differs.
    fn key_hashes<'py>(&self, py: Python<'py>) -> PyResult<[Bound<'py, PyArray1<u64>>; 2]> {
        let data = self.indexed()?;
        let all = py.detach(|| source::key_hashes(data, cores(), &signals())).or_raise(py)?;
        Ok([all.keys, all.identities].map(|hashes| PyArray1::from_vec(py, hashes)))
    }

    fn lasting_hashes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u64>>> {
        let data = self.indexed()?;
        let all = py.detach(|| source::lasting_hashes(data, cores(), &signals())).or_raise(py)?;
        Ok(PyArray1::from_vec(py, all))
    }

    /// Negative numbers count from the end.
    fn get<'py>(
        &self,
        py: Python<'py>,
        ids: Vec<i128>,
        fields: Option<Vec<Vec<u8>>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (data, names) = (self.indexed()?, Names::stored(fields));
        let ids = self.within(ids)?;
        let stored = py.detach(|| {
            let samples = data.fetch(&ids, &names, &signals())?.into_iter();
            samples
                .map(|sample| Ok(sample.map_err(Error::Data)?.stored()?))
                .collect::<Result<Vec<_>, Error>>()
        });
        let mut strings = Strings::default();
        stored.or_raise(py)?.into_iter().map(|sample| strings.object(py, sample, true)).collect()
    }

    /// Like `get`, for samples that have no stored form: each value as an array, or as bytes.
    fn values<'py>(
        &self,
        py: Python<'py>,
        ids: Vec<i128>,
        names: Vec<Vec<u8>>,
    ) -> PyResult<Vec<Vec<Option<Bound<'py, PyAny>>>>> {
        let (data, ids, names) = (self.indexed()?, self.within(ids)?, Names::new(names));
        let object = |value: Value| match value {
            Value::Array(..) => crate::values::value(py, value),
            other => copy_of(py, other.bytes()).map(Bound::into_any),
        };
        let samples = py.detach(|| data.fetch(&ids, &names, &signals())).or_raise(py)?;
        let rows = samples.into_iter().map(|sample| {
            let (sample, mut values) =
                (sample.map_err(Error::Data).or_raise(py)?, vec![None; names.count()]);
            sample.values(&names, &mut values).map_err(Error::from).or_raise(py)?;
            values.into_iter().map(|value| value.map(object).transpose()).collect()
        });
        rows.collect()
    }
}

impl Data {
    pub fn within(&self, ids: Vec<i128>) -> PyResult<Vec<u64>> {
        let count = i128::from(self.indexed()?.count());
        let ids = ids.into_iter().map(|id| match (-count..count).contains(&id) {
            true => Ok(id.rem_euclid(count) as u64),
            false => Err(PyIndexError::new_err(format!(
                "index {id} is out of range for {count} samples"
            ))),
        });
        ids.collect()
    }

    pub fn indexed(&self) -> PyResult<&Arc<dyn Indexed>> {
        self.0.indexed().ok_or_else(|| PyTypeError::new_err("the data is not indexed"))
    }
}

#[pyfunction]
pub fn held_out(py: Python<'_>, count: u64, held: u64, seed: u64) -> Bound<'_, PyArray1<bool>> {
    PyArray1::from_vec(py, py.detach(|| sampler::held_out(count, held, seed)))
}

#[pyfunction]
pub fn held_out_by_key<'py>(
    hashes: PyReadonlyArray1<'py, u64>,
    share: f64,
    seed: u64,
) -> Bound<'py, PyArray1<bool>> {
    let is_held = |&hash: &u64| sampler::is_held_out(hash, share, seed);
    PyArray1::from_iter(hashes.py(), hashes.as_array().iter().map(is_held))
}

/// As [`Data::key_hashes`] would give them.
#[pyfunction]
pub fn hash_keys(py: Python<'_>, keys: Vec<Vec<u8>>) -> Bound<'_, PyArray1<u64>> {
    PyArray1::from_iter(py, keys.iter().map(|key| source::key_hash(key)))
}

#[pyfunction]
pub fn write_index(py: Python, sources: &Sources, folder: Option<PathBuf>) -> PyResult<()> {
    let folder = folder.map(|folder| Location::at(&folder, &sources.1)).transpose().or_raise(py)?;
    let corruption =
        py.detach(|| source::write_index(&sources.0, folder, &signals())).or_raise(py)?;
    corruption.into_iter().try_for_each(|corruption| warn(py, Notice::Corruption(corruption)))
}

#[pyfunction]
pub fn write_dali_index(
    py: Python,
    sources: &Sources,
    folder: Option<PathBuf>,
    overwrite: bool,
) -> PyResult<Vec<String>> {
    let folder = folder.map(|folder| Location::at(&folder, &sources.1)).transpose().or_raise(py)?;
    let names = py.detach(|| source::write_dali_index(&sources.0, folder, overwrite, &signals()));
    Ok(crate::values::strings(&names.or_raise(py)?))
}
