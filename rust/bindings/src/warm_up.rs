//! Makes a fork safe for PyO3 and rust-numpy.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyRange};
use shardline_core::array::{DType, Layout};

/// Fills the cells that PyO3 and rust-numpy fill at first use. A child forked while another thread
/// was filling one would wait for it forever.
pub fn warm_up(py: Python) -> PyResult<()> {
    PyList::new(py, [0])?.extract::<Vec<u64>>()?;
    "".into_pyobject(py)?.extract::<std::path::PathBuf>()?;
    PyRange::new(py, 0, 1)?.extract::<Vec<u64>>()?;
    PyArray1::from_vec(py, vec![0u64]).try_readonly()?;
    crate::values::array(
        py,
        vec![0].into(),
        None,
        &Layout { dtype: DType::Uint8, shape: vec![1] },
    )?;
    crate::samples::reserved_keys(py);
    Ok(())
}
