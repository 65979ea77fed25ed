//! Python's objects as the values of samples.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyList, PyString};
use shardline_core::array::{DType, Layout};
use shardline_core::options;
use shardline_core::source::{OwnedValue, Value};

use crate::buffers::Lent;
use crate::error::OrRaise;
use crate::strings::text_bytes;

/// An array's bytes, with its dtype and shape.
pub fn dense(array: &Bound<PyAny>) -> PyResult<(Lent, Layout)> {
    let (bytes, dtype, shape): (Bound<PyAny>, String, _) = array.extract()?;
    let (bytes, dtype) =
        (Lent::new(&bytes)?, options::choice("dtype", &dtype).or_raise(array.py())?);
    let layout = Layout::new(dtype, shape).filter(|layout| layout.bytes() == bytes.len());
    Ok((bytes, layout.ok_or_else(|| PyValueError::new_err("the shape does not fit the bytes"))?))
}

/// `simplify` makes None, bytes, a list of bytes, or what `dense` takes, of any other object.
pub fn owned(object: &Bound<PyAny>, simplify: &Bound<PyAny>) -> PyResult<Option<OwnedValue>> {
    let scalar =
        |dtype, bytes: [u8; 8]| Value::Array(&Layout { dtype, shape: Vec::new() }, &bytes).into();
    if let Ok(string) = object.cast::<PyString>() {
        return Ok(Some(Value::Bytes(&text_bytes(string)?).into()));
    } else if object.is_exact_instance_of::<PyInt>()
        && let Ok(int) = object.extract::<i64>()
    {
        return Ok(Some(scalar(DType::Int64, int.to_le_bytes())));
    } else if let Ok(float) = object.cast::<PyFloat>() {
        return Ok(Some(scalar(DType::Float64, float.value().to_le_bytes())));
    }
    let is_simple = object.is_none() || object.is_instance_of::<PyBytes>();
    let simple = if is_simple { object.clone() } else { simplify.call1((object,))? };
    Ok(Some(if simple.is_none() {
        return Ok(None);
    } else if let Ok(bytes) = simple.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes()).into()
    } else if simple.is_instance_of::<PyList>() {
        OwnedValue::strings(simple.extract()?)
    } else {
        let (bytes, layout) = dense(&simple)?;
        Value::Array(&layout, &bytes).into()
    }))
}
