//! Python's values as tar members and Example features. The common kinds need no Python code.

use std::borrow::Cow;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMemoryView, PyString, PyTuple,
};
use shardline_core::error::Quoted;
use shardline_core::format::write::example::{self, List};
use shardline_core::format::write::{INTEGER_SUFFIXES, suffix, tar};
use shardline_core::memory::{self, OutOfMemory};

use crate::buffers::Lent;
use crate::error::OrRaise;

/// Surrogate escapes become the bytes that they stand for.
pub fn text_bytes<'a>(text: &'a Bound<PyString>) -> PyResult<Cow<'a, [u8]>> {
    match text.to_str() {
        Ok(text) => Ok(text.as_bytes().into()),
        Err(_) => text
            .call_method1("encode", ("utf-8", "surrogateescape"))?
            .extract::<Vec<u8>>()
            .map(Cow::Owned),
    }
}

/// `None` unless it is text or bytes.
fn string<'a>(value: &'a Bound<PyAny>) -> PyResult<Option<Cow<'a, [u8]>>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(Some(bytes.as_bytes().into()))
    } else if let Ok(text) = value.cast::<PyString>() {
        text_bytes(text).map(Some)
    } else if value.is_instance_of::<PyMemoryView>() || value.is_instance_of::<PyByteArray>() {
        copied(value).map(Some)
    } else {
        Ok(None)
    }
}

fn copied<'a>(buffer: &Bound<PyAny>) -> PyResult<Cow<'a, [u8]>> {
    let lent = Lent::new(buffer).or_else(|_| Lent::new(&buffer.call_method0("tobytes")?))?;
    memory::copied(&lent).map(Cow::Owned).map_err(Into::into).or_raise(buffer.py())
}

/// Makes sure that the encoder, which would abort, finds memory for so many bytes.
fn make_room(py: Python, out: &mut Vec<u8>, bytes: usize) -> PyResult<()> {
    out.try_reserve(bytes).map_err(|_| OutOfMemory(Some(bytes)).into()).or_raise(py)
}

type Items<'py> = Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>;

fn items<'py>(sample: &Bound<'py, PyAny>) -> PyResult<Items<'py>> {
    match sample.cast::<PyDict>() {
        Ok(dict) => Ok(dict.iter().collect()),
        Err(_) if sample.hasattr("items")? => {
            sample.call_method0("items")?.try_iter()?.map(|item| item?.extract()).collect()
        }
        Err(_) => Err(PyTypeError::new_err(format!(
            "a sample is a dict, not {}",
            sample.get_type().name()?
        ))),
    }
}

fn name<'a>(name: &'a Bound<PyAny>) -> PyResult<Cow<'a, [u8]>> {
    text_bytes(name.cast().map_err(|_| {
        PyTypeError::new_err(format!("the names in a sample are strings, not {name:?}"))
    })?)
}

/// Appends `sample` to `out`, and gives its key. `encode` makes bytes of any other field and value.
pub fn tar_sample(
    sample: &Bound<PyAny>,
    encode: &Bound<PyAny>,
    out: &mut Vec<u8>,
) -> PyResult<Vec<u8>> {
    let items = items(sample)?;
    let (mut key, mut members) = (None, Vec::with_capacity(items.len()));
    for (given, value) in &items {
        let field = name(given)?;
        if *field == *b"__key__" {
            key = Some(
                string(value)?.ok_or_else(|| PyTypeError::new_err("__key__ must be a string"))?,
            );
        } else if !(field.len() > 4 && field.starts_with(b"__") && field.ends_with(b"__")) {
            let is_integer =
                value.is_exact_instance_of::<PyInt>() && INTEGER_SUFFIXES.contains(&suffix(&field));
            let data = match string(value)? {
                Some(data) if !(field.ends_with(b".gz") && value.is_instance_of::<PyString>()) => {
                    data
                }
                None if is_integer && let Ok(int) = value.extract::<i64>() => {
                    int.to_string().into_bytes().into()
                }
                _ => copied(&encode.call1((given, value))?)?,
            };
            members.push((field, data));
        }
    }
    let key = key.ok_or_else(|| PyValueError::new_err("a tar sample needs a __key__"))?;
    make_room(sample.py(), out, members.iter().map(|(_, data)| data.len() + 2048).sum())?;
    tar::sample(out, &key, &mut members).map_err(PyValueError::new_err)?;
    Ok(key.into())
}

/// Appends `sample` to `out`. `flatten` makes a flat list, or an array of int64 or float32, of any
/// other name and value.
pub fn record(sample: &Bound<PyAny>, flatten: &Bound<PyAny>, out: &mut Vec<u8>) -> PyResult<()> {
    if !sample.is_instance_of::<PyString>()
        && let Some(bytes) = string(sample)?
    {
        make_room(sample.py(), out, bytes.len() + 64)?;
        example::record(out, &bytes);
        return Ok(());
    }
    let items = items(sample)?;
    let mut features = Vec::with_capacity(items.len());
    for (given, value) in &items {
        let name = name(given)?;
        if *name == *b"__url__" {
            continue;
        }
        let list = match string(value)? {
            Some(string) => Some(List::string(string)),
            None => list(value)?,
        };
        let list = match list {
            None => list_of_any(&flatten.call1((given, value))?)?,
            list => list,
        };
        let mixed = || {
            PyTypeError::new_err(format!(
                "feature {} must be bytes, text, int64 numbers or floats, not a mixture",
                Quoted(&name)
            ))
        };
        let list = list.ok_or_else(mixed)?;
        features.push((name, list));
    }
    make_room(
        sample.py(),
        out,
        features.iter().map(|(name, list)| name.len() + list.payload() + 64).sum(),
    )?;
    example::sample(out, &mut features).map_err(PyValueError::new_err)
}

fn list_of_any<'a>(flat: &Bound<PyAny>) -> PyResult<Option<List<'a>>> {
    use numpy::PyReadonlyArray1 as Array;
    if let Ok(ints) = flat.extract::<Array<i64>>() {
        Ok(Some(List::Ints(ints.as_array().iter().copied().collect())))
    } else if let Ok(floats) = flat.extract::<Array<f32>>() {
        Ok(Some(List::Floats(floats.as_array().to_vec())))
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
        Some(List::Floats(values.iter().map(|float| float.extract()).collect::<PyResult<_>>()?))
    } else {
        let strings =
            values.iter().map(|value| Ok(string(value)?.map(|string| string.into_owned().into())));
        strings.collect::<PyResult<Option<_>>>()?.map(List::Strings)
    })
}
