//! A field, built and checked from its options.

use std::sync::Arc;

use pyo3::prelude::*;
use shardline_core::field::{self, Shape};
use shardline_core::image::Crop;
use shardline_core::loader::{Fallback, Output};
use shardline_core::options;

use crate::error::OrRaise;

#[pyclass(frozen, module = "shardline._native")]
pub struct Field(Arc<dyn field::Field>);

#[pymethods]
impl Field {
    #[new]
    fn new(py: Python, kind: &str, options: &str) -> PyResult<Self> {
        field::build(kind, options).map(Field).or_raise(py)
    }

    /// The dtype and shape of one sample, if they are fixed.
    fn layout(&self) -> Option<(String, Vec<usize>)> {
        match self.0.shape() {
            Shape::Fixed(layout) => Some((layout.dtype.name(), layout.shape)),
            _ => None,
        }
    }
}

#[pyfunction]
pub fn check_crop(py: Python, options: &str) -> PyResult<()> {
    options::parse::<Crop>(options).and_then(|crop| crop.validate()).or_raise(py)
}

/// `shardline._fields.Output`.
pub struct OutputSpec {
    pub name: String,
    sources: Vec<Vec<u8>>,
    field: Py<Field>,
    fallback: String,
    pub default: Py<PyAny>,
}

impl OutputSpec {
    /// As a tuple, since deriving this would intern names at first use (see `warm_up`).
    pub fn new(output: &Bound<PyAny>) -> PyResult<Self> {
        let (name, sources, field, fallback, default) = output.extract()?;
        Ok(OutputSpec { name, sources, field, fallback, default })
    }

    pub fn output(&self, py: Python) -> PyResult<Output> {
        let fallback = match self.fallback.as_str() {
            "stored" => Fallback::Stored(self.default.extract(py)?),
            "slot" => Fallback::Slot(self.default.extract(py)?),
            "object" => Fallback::Object,
            _ => Fallback::None,
        };
        Ok(Output {
            name: self.name.clone(),
            sources: self.sources.clone(),
            field: self.field.get().0.clone(),
            fallback,
        })
    }
}
