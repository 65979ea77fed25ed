//! `decode_images`.

use pyo3::prelude::*;
use shardline_core::image::{Crop, Size, Transform};
use shardline_core::runtime::process::cores;
use shardline_core::{loader, options};

use crate::buffers::{Lent, LentMut};
use crate::error::OrRaise;
use crate::field::crop_function;
use crate::interpreter::signals;
use crate::values::array;

/// Fills `out`, or without one gives an array for each image.
#[pyfunction]
pub fn decode_images<'py>(
    py: Python<'py>,
    buffers: Vec<Bound<'py, PyAny>>,
    options: &str,
    out: Option<Bound<'py, PyAny>>,
    seed: u64,
    threads: Option<usize>,
    function: Option<Py<PyAny>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let transform = options::parse(options)
        .and_then(|options| Transform::new(options, function.map(crop_function)))
        .or_raise(py)?;
    let buffers = buffers.iter().map(Lent::new).collect::<PyResult<Vec<_>>>()?;
    let mut out = out.map(|out| LentMut::new(&out, &buffers)).transpose()?;
    let images: Vec<&[u8]> = buffers.iter().map(|buffer| &**buffer).collect();
    let out = out.as_deref_mut().unwrap_or_default();
    let arrays = py.detach(|| {
        loader::decode_images(
            &images,
            &transform,
            out,
            seed,
            threads.unwrap_or_else(cores),
            &signals(),
        )
    });
    arrays
        .or_raise(py)?
        .into_iter()
        .map(|(layout, bytes)| array(py, bytes.into(), None, &layout))
        .collect()
}

/// The boxes, as (top, left, height, width), that `decode_images` would crop.
#[pyfunction]
pub fn crop_boxes(
    scale: [f64; 2],
    ratio: [f64; 2],
    height: usize,
    width: usize,
    count: usize,
    seed: u64,
) -> Vec<(usize, usize, usize, usize)> {
    let (crop, size) = (Crop::RandomResizedCrop { scale, ratio }, Size { height, width });
    let views = (0..count).map(|n| crop.view(size, size, &mut loader::image_rng(seed, n)));
    views
        .map(|view| (view.rows.start, view.columns.start, view.rows.length, view.columns.length))
        .collect()
}
