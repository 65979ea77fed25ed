//! `Arrays`.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use shardline_core::array::Layout;
use shardline_core::source::arrays::{Arrays, Column};
use shardline_core::strided::Strided;
use shardline_core::{options, source};

use crate::buffers::Lent;
use crate::dataset::Data;
use crate::error::OrRaise;
use crate::interpreter::Held;
use crate::objects::owned;

/// Each column is a list of objects, or an array's memory, dtype, shape, strides and offset.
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
        let (memory, dtype, shape, strides, offset): (Bound<PyAny>, String, _, _, _) =
            column.extract()?;
        let layout = Layout::new(options::choice("dtype", &dtype).or_raise(column.py())?, shape);
        let memory = Arc::new(Held::new(Lent::new(&memory)?));
        let rows = layout.and_then(|layout| Strided::new(layout, strides, memory, offset));
        Ok((name, Column::Dense(rows.ok_or_else(|| PyValueError::new_err("an array needs rows"))?)))
    });
    let arrays = Arrays::new(columns.collect::<PyResult<_>>()?).or_raise(simplify.py())?;
    Ok(Data(source::Data::Indexed(Arc::new(arrays))))
}
