//! What `shardline.hdf5` reads with. Tables cross as JSON.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardline_core::error::Notice;
use shardline_core::storage::Source;
use shardline_core::{Error, Interrupt, options, source};
use shardline_hdf5::format::cf::Packing;
use shardline_hdf5::format::selection::Axis;
use shardline_hdf5::format::table::{Kind, Node};
use shardline_hdf5::source::{self as hdf5, Array, File, Hdf5Options, Reading, Rows, TableMode};

use crate::buffers::{LentMut, copy_of};
use crate::dataset::Data;
use crate::error::{OrRaise, warn};
use crate::interpreter::signals;
use crate::sources::Sources;

#[pyclass(frozen, module = "shardline._native")]
pub struct Hdf5File(Arc<File>);

#[derive(FromPyObject)]
enum Table {
    IsWanted(bool),
    At(PathBuf),
}

#[pymethods]
impl Hdf5File {
    /// Opens the first of `sources`.
    #[new]
    fn new(
        py: Python,
        sources: &Sources,
        table: Table,
        allowed: Vec<String>,
        cache_bytes: u64,
    ) -> PyResult<Self> {
        let Sources(sources, client) = sources;
        let table = match table {
            Table::IsWanted(true) => TableMode::Auto,
            Table::IsWanted(false) => TableMode::Never,
            Table::At(name) => TableMode::At(Source::at(&name, client).or_raise(py)?),
        };
        let options = Hdf5Options { table, allowed, client: client.clone(), cache_bytes };
        let file = py.detach(|| File::open(&sources[0], options, &signals())).or_raise(py)?;
        Ok(Hdf5File(Arc::new(file)))
    }

    /// What is known of it, with the stored table but for its chunks.
    fn describe(&self) -> String {
        let file = &self.0;
        let known = serde_json::json!({
            "url": &**file.url(),
            "size": file.size(),
            "user_block": file.data.start,
            "is_remote": file.is_remote(),
            "origin": file.origin,
            "nodes": file.nodes,
        });
        known.to_string()
    }

    #[pyo3(signature = (offset, length, is_for_h5py=false))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        offset: u64,
        length: u64,
        is_for_h5py: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let read = if is_for_h5py { File::read_checked } else { File::read };
        let bytes = py.detach(|| read(&self.0, offset..offset.saturating_add(length), &signals()));
        copy_of(py, &bytes.or_raise(py)?)
    }

    /// Each of `reads` has its start and end.
    fn requests_for(&self, reads: Vec<(u64, u64)>) -> u32 {
        self.0.requests_for(&reads.into_iter().map(|(start, end)| start..end).collect::<Vec<_>>())
    }

    /// The dataset that is node `number` of the stored table.
    fn stored_array(&self, py: Python, number: usize) -> PyResult<Hdf5Array> {
        let Some(Node { path, kind: Kind::Dataset(variable), .. }) = self.0.nodes.get(number)
        else {
            return Err(PyIndexError::new_err(number));
        };
        self.bind(py, py.detach(|| self.0.array(path, variable, &signals())))
    }

    fn array(&self, py: Python, path: &str, variable: &str) -> PyResult<Hdf5Array> {
        self.bind(py, py.detach(|| self.0.array(path, &options::parse(variable)?, &signals())))
    }

    fn chunks_decoded(&self) -> u64 {
        self.0.cache.decoded.load(Relaxed)
    }

    fn clear_cache(&self) {
        self.0.cache.clear();
    }
}

impl Hdf5File {
    fn bind(&self, py: Python, array: Result<Array, Error>) -> PyResult<Hdf5Array> {
        Ok(Hdf5Array { array: Arc::new(array.or_raise(py)?), file: self.0.clone() })
    }
}

#[pyclass(frozen, module = "shardline._native")]
pub struct Hdf5Array {
    pub array: Arc<Array>,
    file: Arc<File>,
}

#[derive(FromPyObject)]
enum Indices<'py> {
    Range(u64, i64, u64),
    List(PyReadonlyArray1<'py, u64>),
}

#[pymethods]
impl Hdf5Array {
    fn read(&self, axes: Vec<Indices>, out: &Bound<PyAny>, threads: usize) -> PyResult<()> {
        let axes = axes.into_iter().map(|axis| match axis {
            Indices::Range(start, step, count) => Axis::Range { start, step, count },
            Indices::List(indices) => Axis::List(indices.as_array().to_vec()),
        });
        let (axes, py, mut out): (Vec<_>, _, _) =
            (axes.collect(), out.py(), LentMut::new(out, &[])?);
        let read = || self.array.read_all(&axes, &mut out, &self.reading(threads, &signals()));
        py.detach(read).or_raise(py)
    }

    /// Warns of each.
    fn find_corrupt_chunks(&self, py: Python, threads: usize) -> PyResult<()> {
        let found = py.detach(|| self.array.corrupt_chunks(&self.reading(threads, &signals())));
        found.or_raise(py)?.into_iter().try_for_each(|own| warn(py, Notice::Corruption(own)))
    }

    fn extended(&self, py: Python, shape: Vec<u64>) -> PyResult<Hdf5Array> {
        let array = Arc::new(self.array.extended(shape).or_raise(py)?);
        Ok(Hdf5Array { array, file: self.file.clone() })
    }

    fn agrees_with(&self, other: &Hdf5Array) -> bool {
        self.array.agrees_with(&other.array)
    }
}

impl Hdf5Array {
    pub fn reading<'a>(&'a self, threads: usize, interrupt: &'a Interrupt) -> Reading<'a> {
        Reading { cache: &self.file.cache, threads: threads.max(1), keeps_all: false, interrupt }
    }
}

/// Whether the first of `sources` is HDF5.
#[pyfunction]
pub fn is_hdf5(py: Python, sources: &Sources, wants_arrays: bool) -> PyResult<bool> {
    py.detach(|| hdf5::is_hdf5(&sources.0[0], wants_arrays, &signals())).or_raise(py)
}

/// The fields of a [`Packing`].
type Attributes = (Option<(f64, bool)>, Option<(f64, bool)>, Vec<f64>, Option<bool>);

/// Each of `files` has an array for each of `names`.
#[pyfunction]
pub fn open_hdf5_rows(
    py: Python,
    names: Vec<Vec<u8>>,
    files: Vec<Vec<(Py<Hdf5Array>, Attributes)>>,
    cache_bytes: u64,
    decode_cf: Option<bool>,
) -> PyResult<Data> {
    if names.is_empty() || files.is_empty() || files.iter().any(|file| file.len() != names.len()) {
        return Err(PyValueError::new_err("name at least one dataset, whose rows are the samples"));
    }
    let variable = |(array, (scale, offset, fills, is_unsigned)): (Py<Hdf5Array>, Attributes)| {
        let packing = Packing { scale, offset, fills, is_unsigned };
        hdf5::Variable { array: array.get().array.clone(), packing, decode_cf }
    };
    let files = files.into_iter().map(|file| file.into_iter().map(variable).collect()).collect();
    let rows = py.detach(|| Rows::new(names, files, cache_bytes, &signals())).or_raise(py)?;
    Ok(Data(source::Data::Indexed(Arc::new(rows))))
}
