//! What the command line asks about a stored value.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use shardline_core::Error;
use shardline_core::audio::{AudioError, Clip, wav};
use shardline_core::error::Place;
use shardline_core::field::{self, FieldError, Unpacking};
use shardline_core::format::example;
use shardline_core::format::tensors::{Container, is_pickle};
use shardline_core::source::Value;

use crate::buffers::{Lent, copy_of};
use crate::error::OrRaise;

#[pyfunction]
pub fn is_example(record: &Bound<PyAny>) -> PyResult<bool> {
    Ok(example::is_example(&Lent::new(record)?))
}

/// The kind of file, if it holds arrays, and their names.
#[pyfunction]
pub fn saved_arrays(file: &Bound<PyAny>) -> PyResult<Option<(&'static str, Vec<String>)>> {
    let file = Lent::new(file)?;
    Ok(match Container::of(&file) {
        _ if is_pickle(&file) => Some(("pickle", Vec::new())),
        Some(own @ Container::Npz) => Some(("npz", own.names(&file))),
        Some(own @ Container::Safetensors) => Some(("safetensors", own.names(&file))),
        Some(own @ Container::TensorProto) if own.read(&file, None).is_ok() => {
            Some(("tensor", Vec::new()))
        }
        _ => None,
    })
}

/// What a field would read, if the value `name` is compressed by itself.
#[pyfunction]
pub fn unpacked<'py>(
    name: &str,
    data: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let (py, data) = (data.py(), Lent::new(data)?);
    let content = field::unpacked(name.as_bytes(), Value::Bytes(&data), Unpacking::ByContent);
    content.map_err(blamed).or_raise(py)?.map(|bytes| copy_of(py, &bytes)).transpose()
}

/// The dtype and shape of a saved array, if it can be read.
#[pyfunction]
pub fn array_layout<'py>(
    file: &Bound<'py, PyAny>,
    name: Option<&str>,
) -> PyResult<Option<(String, Bound<'py, PyTuple>)>> {
    let (py, file) = (file.py(), Lent::new(file)?);
    let found = Container::of(&file).and_then(|container| container.read(&file, name).ok());
    found.map(|(layout, _)| Ok((layout.dtype.name(), PyTuple::new(py, layout.shape)?))).transpose()
}

/// The rate, channels and frames of an audio clip, or `None` for a codec that is not built in.
/// With `checks`, all of it is decoded.
#[pyfunction]
pub fn audio_info(file: &Bound<PyAny>, checks: bool) -> PyResult<Option<(u32, usize, u64)>> {
    let (py, file) = (file.py(), Lent::new(file)?);
    let info = py.detach(|| {
        let mut clip = Clip::open(&file)?;
        if checks { clip.check() } else { Ok(()) }.map(|()| clip.info)
    });
    match info {
        Err(AudioError::Unsupported(..)) => Ok(None),
        info => {
            info.map(|own| Some((own.rate, own.channels, own.frames))).map_err(blamed).or_raise(py)
        }
    }
}

#[pyfunction]
pub fn audio_suffixes() -> Vec<&'static str> {
    shardline_core::format::signature::AUDIO_SUFFIXES.into()
}

#[pyfunction]
pub fn encode_wav<'py>(
    samples: PyReadonlyArray2<'py, f32>,
    rate: u32,
) -> PyResult<Bound<'py, PyBytes>> {
    let (py, rows) = (samples.py(), samples.as_array());
    let file = wav::encode(&Vec::from_iter(rows.iter().copied()), rows.nrows(), rate, false);
    copy_of(py, &file.map_err(blamed).or_raise(py)?)
}

fn blamed(fault: impl Into<FieldError>) -> Error {
    match fault.into() {
        FieldError::Bad(cause) | FieldError::Missing(cause) | FieldError::Misfit(cause) => {
            Place::default().blame(cause).into()
        }
        FieldError::Other(error) => *error,
    }
}
