//! `Arrays`.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use shardline_core::array::Layout;
use shardline_core::source;
use shardline_core::source::arrays::{Arrays, Column};

use crate::dataset::Data;
use crate::error::OrRaise;
use crate::interpreter::Held;
use crate::objects::{dense, owned};

/// Each column is a list of objects, or what `dense` takes.
#[pyfunction]
pub fn open_arrays(
    columns: Vec<(Vec<u8>, Bound<PyAny>)>,
    simplify: &Bound<PyAny>,
) -> PyResult<Data> {
    let columns = columns.into_iter().map(|(name, column)| {
        if let Ok(objects) = column.cast::<PyList>() {
            let values = objects.iter().map(|object| owned(&object, simplify));
            return Ok((name, Column::Objects(values.collect::<PyResult<_>>()?)));
        }
        let (bytes, Layout { dtype, shape }) = dense(&column)?;
        let (&count, row) =
            shape.split_first().ok_or_else(|| PyValueError::new_err("an array needs rows"))?;
        let (row, bytes) = (Layout { dtype, shape: row.into() }, Box::new(Held::new(bytes)));
        Ok((name, Column::Dense { row, count: count as u64, bytes }))
    });
    let arrays = Arrays::new(columns.collect::<PyResult<_>>()?).or_raise(simplify.py())?;
    Ok(Data(source::Data::Indexed(Arc::new(arrays))))
}
