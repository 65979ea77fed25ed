//! `parse_example` and `parse_sequence_example`.

use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use shardline_core::error::Place;
use shardline_core::format::example::{self, ExampleError, Feature, Kind};
use shardline_core::runtime::memory::ensure_room;

use crate::buffers::{Lent, copy_of};
use crate::error::OrRaise;
use crate::strings::text;

/// Parse a serialized `tf.train.Example`.
///
/// Each feature becomes an int64 array, a float32 array or a list of bytes. One with no kind
/// becomes an empty list.
#[pyfunction]
pub fn parse_example<'py>(record: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    features(record.py(), &lent(record)?)
}

fn lent(record: &Bound<PyAny>) -> PyResult<Lent> {
    let py = record.py();
    Lent::new(record).map_err(|error| {
        PyErr::from_type(error.get_type(py), format!("record: {}", error.value(py)))
    })
}

/// Parse a serialized `tf.train.SequenceExample` into `(context, feature_lists)`.
///
/// The context is as `parse_example` gives it. Each feature list is a list with one such value for
/// each step.
#[pyfunction]
pub fn parse_sequence_example<'py>(
    record: &Bound<'py, PyAny>,
) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyDict>)> {
    let (py, record) = (record.py(), lent(record)?);
    let mut found = Vec::new();
    checked(
        py,
        example::feature_lists(&record, |name, list| {
            example::steps(list).map(|steps| found.push((name, steps)))
        }),
    )?;
    let lists = PyDict::new(py);
    for (name, steps) in found {
        lists.set_item(
            text(py, name)?,
            steps.iter().map(|step| value(py, step)).collect::<PyResult<Vec<_>>>()?,
        )?;
    }
    Ok((features(py, &record)?, lists))
}

fn features<'py>(py: Python<'py>, record: &[u8]) -> PyResult<Bound<'py, PyDict>> {
    let mut found = Vec::new();
    checked(
        py,
        example::features(record, |name, message| {
            Feature::parse(message).map(|feature| found.push((name, feature)))
        }),
    )?;
    let features = PyDict::new(py);
    found
        .iter()
        .try_for_each(|(name, feature)| features.set_item(text(py, name)?, value(py, feature)?))?;
    Ok(features)
}

pub fn value<'py>(py: Python<'py>, feature: &Feature) -> PyResult<Bound<'py, PyAny>> {
    match feature.kind {
        Kind::Int => numbers(py, |visit| feature.ints(visit)),
        Kind::Float => numbers(py, |visit| feature.floats(visit)),
        Kind::Bytes | Kind::Unset => {
            let (strings, mut done) = (PyList::empty(py), Ok(()));
            checked(
                py,
                feature.bytes(|bytes| {
                    if done.is_ok() {
                        done = copy_of(py, bytes).and_then(|bytes| strings.append(bytes))
                    }
                }),
            )?;
            done.map(|()| strings.into_any())
        }
    }
}

/// Counts the values first, so that the array is the only allocation.
fn numbers<T: Element>(
    py: Python<'_>,
    each: impl Fn(&mut dyn FnMut(T)) -> Result<(), ExampleError>,
) -> PyResult<Bound<'_, PyAny>> {
    let mut count = 0;
    checked(py, each(&mut |_| count += 1))?;
    ensure_room(count * size_of::<T>()).map_err(Into::into).or_raise(py)?;
    let mut values = Vec::with_capacity(count);
    checked(py, each(&mut |value| values.push(value)))?;
    Ok(PyArray1::from_vec(py, values).into_any())
}

fn checked(py: Python, parsed: Result<(), ExampleError>) -> PyResult<()> {
    parsed.map_err(|fault| Place::default().blame(fault).into()).or_raise(py)
}
