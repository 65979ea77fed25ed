//! Python's samples, as the core's writers take them. The common kinds need no Python code.

use std::borrow::Cow;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMemoryView, PyString, PyTuple,
};
use shardline_core::format::write::example::List;
use shardline_core::format::write::given::{self, Given, Plain};
use shardline_core::source::Format;
use shardline_core::{Error, Result, runtime::memory};

use crate::buffers::Lent;
use crate::error::OrRaise;
use crate::interpreter::raised;
use crate::strings::text_bytes;

/// `None` unless it is text or bytes.
fn string<'a>(value: &'a Bound<PyAny>) -> PyResult<Option<Cow<'a, [u8]>>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(Some(bytes.as_bytes().into()))
    } else if let Ok(text) = value.cast::<PyString>() {
        text_bytes(text).map(Some)
    } else if value.is_instance_of::<PyMemoryView>() || value.is_instance_of::<PyByteArray>() {
        copied(value).map(|bytes| Some(bytes.into()))
    } else {
        Ok(None)
    }
}

fn copied(buffer: &Bound<PyAny>) -> PyResult<Vec<u8>> {
    let lent = Lent::new(buffer).or_else(|_| Lent::new(&buffer.call_method0("tobytes")?))?;
    memory::copied(&lent).map_err(Into::into).or_raise(buffer.py())
}

/// Appends `sample` to `out`, and for a tar gives its key and whether that was changed. `fallback` takes a name and a value
/// of any other kind. For a tar it gives bytes, and otherwise a flat list, or an array of int64,
/// float32 or float64.
pub fn encode<'py>(
    sample: &Bound<'py, PyAny>,
    format: Format,
    fallback: &Bound<'py, PyAny>,
    out: &mut Vec<u8>,
) -> PyResult<(Vec<u8>, bool)> {
    let key = if format == Format::Tar {
        given::tar_sample(out, &items(sample, fallback)?)
    } else if !sample.is_instance_of::<PyString>()
        && let Some(data) = string(sample)?
    {
        given::record(out, &data).map(|()| Default::default())
    } else {
        given::example(out, &items(sample, fallback)?).map(|()| Default::default())
    };
    key.or_raise(sample.py())
}

struct Item<'a, 'py> {
    name: Bound<'py, PyAny>,
    value: Bound<'py, PyAny>,
    fallback: &'a Bound<'py, PyAny>,
}

fn items<'a, 'py>(
    sample: &Bound<'py, PyAny>,
    fallback: &'a Bound<'py, PyAny>,
) -> PyResult<Vec<Item<'a, 'py>>> {
    let item = |(name, value)| Item { name, value, fallback };
    match sample.cast::<PyDict>() {
        Ok(dict) => Ok(dict.iter().map(item).collect()),
        Err(_) if sample.hasattr("items")? => {
            sample.call_method0("items")?.try_iter()?.map(|one| one?.extract().map(item)).collect()
        }
        Err(_) => Err(PyTypeError::new_err(format!(
            "a sample is a dict, not {}",
            sample.get_type().name()?
        ))),
    }
}

impl Given for Item<'_, '_> {
    fn name(&self) -> Result<Cow<'_, [u8]>> {
        let Item { name, .. } = self;
        let mistyped =
            |_| Error::Mistyped(format!("the names in a sample are strings, not {name:?}"));
        text_bytes(name.cast().map_err(mistyped)?).map_err(raised)
    }

    fn plain(&self) -> Result<Plain<'_>> {
        let Item { value, .. } = self;
        if value.is_exact_instance_of::<PyInt>() {
            return Ok(value.extract().map_or(Plain::Other, Plain::Int));
        }
        Ok(match string(value).map_err(raised)? {
            Some(text) if value.is_instance_of::<PyString>() => Plain::Text(text),
            Some(bytes) => Plain::Bytes(bytes),
            None => Plain::Other,
        })
    }

    fn encoded(&self) -> Result<Vec<u8>> {
        let bytes = self.fallback.call1((&self.name, &self.value));
        bytes.and_then(|bytes| copied(&bytes)).map_err(raised)
    }

    fn flattened(&self) -> Result<Option<List<'_>>> {
        let any = || list_of_any(&self.fallback.call1((&self.name, &self.value))?);
        list(&self.value).transpose().map_or_else(any, |list| list.map(Some)).map_err(raised)
    }
}

fn list_of_any<'a>(flat: &Bound<PyAny>) -> PyResult<Option<List<'a>>> {
    use numpy::PyReadonlyArray1 as Array;
    if let Ok(ints) = flat.extract::<Array<i64>>() {
        Ok(Some(List::Ints(ints.as_array().iter().copied().collect())))
    } else if let Ok(floats) = flat.extract::<Array<f32>>() {
        Ok(Some(List::Floats(floats.as_array().to_vec())))
    } else if let Ok(floats) = flat.extract::<Array<f64>>() {
        narrowed(floats.as_array().iter().copied().map(Ok)).map(Some)
    } else {
        list(flat)
    }
}

/// Of one of Python's own numbers, or a flat list of one kind.
fn list<'a>(value: &Bound<PyAny>) -> PyResult<Option<List<'a>>> {
    let is_sequence = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    let many = is_sequence.then(|| value.try_iter()?.collect::<PyResult<Vec<_>>>()).transpose()?;
    let values = many.as_deref().unwrap_or(std::slice::from_ref(value));
    let is_int =
        |value: &Bound<PyAny>| value.is_instance_of::<PyInt>() || value.is_instance_of::<PyBool>();
    Ok(if values.is_empty() {
        Some(List::Unset)
    } else if values.iter().all(is_int) {
        let ints = values.iter().map(|int| {
            int.extract::<i64>()
                .map_err(|_| PyValueError::new_err(format!("{int} is out of the range of int64")))
        });
        Some(List::Ints(ints.collect::<PyResult<_>>()?))
    } else if values.iter().all(|value| is_int(value) || value.is_instance_of::<PyFloat>()) {
        Some(narrowed(values.iter().map(|float| float.extract()))?)
    } else {
        let strings =
            values.iter().map(|value| Ok(string(value)?.map(|string| string.into_owned().into())));
        strings.collect::<PyResult<Option<_>>>()?.map(List::Strings)
    })
}

fn narrowed<'a>(floats: impl Iterator<Item = PyResult<f64>>) -> PyResult<List<'a>> {
    let floats = floats.map(|float| given::narrowed(float?).map_err(PyValueError::new_err));
    floats.collect::<PyResult<_>>().map(List::Floats)
}
