//! `decode_images`, and the same for one image at a time.

use std::cell::Cell;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use shardline_core::array::{DType, Layout};
use shardline_core::error::guard;
use shardline_core::image::{Crop, Scratch, Size, Transform};
use shardline_core::loader::BufferPool;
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

/// Decodes on the caller's thread, and keeps its working memory and output buffers between calls.
#[pyclass(frozen, module = "shardline._native")]
pub struct ImageDecoder {
    transform: Transform,
    buffers: Arc<BufferPool>,
}

#[pymethods]
impl ImageDecoder {
    #[new]
    fn new(py: Python, options: &str) -> PyResult<Self> {
        /// A caller holds a batch of outputs and frees them together. Fresh pages cost a third of a photo.
        const MAX_IDLE_BYTES: usize = 256 << 20;
        let transform =
            options::parse(options).and_then(|own| Transform::new(own, None)).or_raise(py)?;
        let bytes = transform.layout().map_or(0, |layout| layout.bytes());
        Ok(ImageDecoder {
            transform,
            buffers: BufferPool::new(MAX_IDLE_BYTES / bytes.max(4096), None),
        })
    }

    /// With a `shape`, `data` is uint8 pixels.
    fn decode<'py>(
        &self,
        data: &Bound<'py, PyAny>,
        shape: Option<[usize; 3]>,
        seed: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });
        let (py, data, layout) = (data.py(), Lent::new(data)?, self.transform.layout());
        let raw = shape.map(|shape| Layout { dtype: DType::Uint8, shape: shape.into() });
        if raw.as_ref().is_some_and(|raw| raw.bytes() != data.len()) {
            return Err(PyValueError::new_err("the pixels do not have that shape"));
        }
        let decode = || {
            let bytes = layout.as_ref().map_or(0, Layout::bytes);
            let (mut scratch, mut buffer) =
                (SCRATCH.take().unwrap_or_default(), self.buffers.take(bytes)?);
            let (image, rng) = ((&*data, raw.as_ref()), loader::image_rng(seed, 0));
            let slot = &mut buffer.bytes_mut()[..bytes];
            let own =
                loader::decode_image(image, &self.transform, &Vec::new, &rng, &mut scratch, slot);
            SCRATCH.set(Some(scratch));
            Ok((own?, buffer))
        };
        match py.detach(|| guard(decode)).or_raise(py)? {
            (Some((layout, pixels)), _) => array(py, pixels.into(), None, &layout),
            (None, buffer) => array(py, buffer.into(), None, &layout.expect("it has a size")),
        }
    }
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
