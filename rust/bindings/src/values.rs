//! The core's results as Python objects.

use jiter::JsonValue;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use shardline_core::array::{DType, Layout, Number};
use shardline_core::format::column::Element;
use shardline_core::source::Value;

use crate::buffers::{Memory, copy_of};
use crate::strings::text;

/// An array over `memory`, with `count` as a first axis if there is one.
pub fn array<'py>(
    py: Python<'py>,
    memory: Memory,
    count: Option<usize>,
    layout: &Layout,
) -> PyResult<Bound<'py, PyAny>> {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let shape = PyTuple::new(py, count.iter().chain(&layout.shape).collect::<Vec<_>>())?;
    let dtype = match layout.dtype {
        DType::Bfloat16 => py.import("shardline._dtypes")?.call_method0("bfloat16")?,
        dtype => dtype.name().into_bound_py_any(py)?,
    };
    NDARRAY.import(py, "numpy", "ndarray")?.call1((shape, dtype, memory))
}

/// An array, a list of strings, or else bytes.
pub fn value<'py>(py: Python<'py>, value: Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Array(layout, bytes) => array(py, bytes.to_vec().into(), None, layout),
        Value::List(feature) => crate::parse_example::value(py, &feature),
        other => copy_of(py, other.bytes()).map(Bound::into_any),
    }
}

pub fn json<'py>(py: Python<'py>, value: &JsonValue) -> PyResult<Bound<'py, PyAny>> {
    match value {
        JsonValue::Null => Ok(py.None().into_bound(py)),
        JsonValue::Bool(flag) => flag.into_bound_py_any(py),
        JsonValue::Int(int) => int.into_bound_py_any(py),
        JsonValue::BigInt(int) => int.into_bound_py_any(py),
        JsonValue::Float(float) => float.into_bound_py_any(py),
        JsonValue::Str(text) => text.into_bound_py_any(py),
        JsonValue::Array(items) => items
            .iter()
            .map(|item| json(py, item))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        JsonValue::Object(entries) => {
            let dict = PyDict::new(py);
            entries.iter().try_for_each(|(key, value)| dict.set_item(key, json(py, value)?))?;
            Ok(dict.into_any())
        }
    }
}

/// As pyarrow's `to_pylist` gives it.
pub fn element<'py>(py: Python<'py>, value: Option<Element>) -> PyResult<Bound<'py, PyAny>> {
    match value {
        None => Ok(py.None().into_bound(py)),
        Some(Element::Number(DType::Bool, bytes)) => (bytes != [0]).into_bound_py_any(py),
        Some(Element::Number(dtype, bytes)) => match Number::load(dtype, bytes) {
            Number::Int(int) => int.into_bound_py_any(py),
            Number::Float(float) => float.into_bound_py_any(py),
        },
        Some(Element::Bytes(bytes)) => copy_of(py, bytes).map(Bound::into_any),
        Some(Element::Text(bytes)) => text(py, bytes).map(Bound::into_any),
        Some(Element::Nested(nested)) => {
            if let Some((items, rows)) = nested.items() {
                let items = rows.map(|row| element(py, items.get(row)));
                return items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py);
            }
            let dict = PyDict::new(py);
            nested
                .fields()
                .try_for_each(|(name, field)| dict.set_item(name, element(py, field)?))?;
            Ok(dict.into_any())
        }
    }
}

pub fn strings(names: &[std::sync::Arc<str>]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}
