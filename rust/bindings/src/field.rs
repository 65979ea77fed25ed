//! A field, built and checked from its options.

use std::sync::Arc;

use pyo3::prelude::*;
use shardline_core::error::Place;
use shardline_core::field::{self, Extras, Shape};
use shardline_core::image::{AugmentOptions, Crop, CropFunction};
use shardline_core::loader::{Condition, Fallback, Joining, Output, Parts, Steps};
use shardline_core::options;

use crate::buffers::Lent;
use crate::error::{OrRaise, cause_of_bad_sample};
use crate::interpreter::in_user_code;
use crate::objects::dense;
use crate::strings::text;
use crate::values::array;

#[pyclass(frozen, module = "shardline._native")]
pub struct Field(Arc<dyn field::Field>);

#[pymethods]
impl Field {
    /// `function` is an image's `apply`, and `leader` the image that the field follows.
    #[new]
    fn new(
        py: Python,
        kind: &str,
        options: &str,
        function: Option<Py<PyAny>>,
        leader: Option<&Field>,
    ) -> PyResult<Self> {
        let frame = leader.and_then(|leader| leader.0.frame());
        field::build(kind, options, Extras { function: function.map(crop_function), frame })
            .map(Field)
            .or_raise(py)
    }

    /// The field of an output that has these `axes` before its parts' own.
    fn stacked(&self, py: Python, axes: Vec<usize>) -> PyResult<Field> {
        field::stacked(self.0.clone(), &axes).map(Field).or_raise(py)
    }

    /// The field that takes those of this one's steps that belong to a clip's `frames`.
    fn per_step(&self, frames: usize) -> Field {
        Field(field::per_step(self.0.clone(), frames))
    }

    /// If each batch's bucket tells a sample's shape: its dtype, and that shape with 0 for the sides.
    fn bucket_layout(&self) -> Option<(String, Vec<usize>)> {
        self.0.layout_in_bucket(Default::default()).map(|own| (own.dtype.name(), own.shape))
    }

    /// The dtype and shape of one sample, if they are fixed.
    fn layout(&self) -> Option<(String, Vec<usize>)> {
        match self.0.shape() {
            Shape::Fixed(layout) => Some((layout.dtype.name(), layout.shape)),
            _ => None,
        }
    }

    /// Those of one row, if it is a ragged array.
    fn row_layout(&self) -> Option<(String, Vec<usize>)> {
        match self.0.shape() {
            Shape::Ragged(layout) => Some((layout.dtype.name(), layout.shape)),
            _ => None,
        }
    }
}

/// `function` takes the crop, a seed and the image's name, and gives a buffer of the same size.
pub fn crop_function(function: Py<PyAny>) -> CropFunction {
    Arc::new(move |layout, pixels, seed, name| {
        in_user_code(|py| {
            let crop = array(py, pixels.into(), None, layout)?;
            match function.bind(py).call1((crop, seed, text(py, name)?)) {
                Ok(changed) => Ok(Ok(Lent::new(&changed)?.to_vec())),
                Err(error) => cause_of_bad_sample(py, error).map(Err),
            }
        })?
        .map_err(|cause| Place::default().blame(cause).into())
    })
}

#[pyfunction]
pub fn check_augmentation(py: Python, options: &str) -> PyResult<()> {
    options::parse::<AugmentOptions>(options).and_then(|options| options.validate()).or_raise(py)
}

#[pyfunction]
pub fn check_crop(py: Python, options: &str) -> PyResult<()> {
    options::parse::<Crop>(options).and_then(|crop| crop.validate()).or_raise(py)
}

/// `shardline._fields._field.Output`.
pub struct OutputSpec {
    pub name: String,
    sources: Vec<Vec<u8>>,
    field: Py<Field>,
    fallback: String,
    pub default: Py<PyAny>,
    leader: Option<String>,
    joining: Option<String>,
    /// Takes a value, its sample's key and a seed.
    pub apply: Option<Py<PyAny>>,
    parts: Option<PartsSpec>,
}

/// The fields of [`Parts`].
type PartsSpec = (Vec<Py<PyAny>>, bool, Option<(usize, isize, usize)>);

impl OutputSpec {
    /// As a tuple, since deriving this would intern names at first use (see `warm_up`).
    pub fn new(output: &Bound<PyAny>) -> PyResult<Self> {
        let (name, sources, field, fallback, default, leader, apply, joining, parts) =
            output.extract()?;
        Ok(OutputSpec { name, sources, field, fallback, default, leader, apply, joining, parts })
    }

    pub fn is_ragged_list(&self) -> bool {
        self.apply.is_none() && self.field.get().0.shape() == Shape::RaggedList
    }

    pub fn output(&self, py: Python) -> PyResult<Output> {
        let fallback = match self.fallback.as_str() {
            "stored" => Fallback::Stored(self.default.extract(py)?),
            "slot" => Fallback::Slot(self.default.extract(py)?),
            "array" => {
                let (bytes, layout) = dense(self.default.bind(py))?;
                Fallback::Item(field::Item::Array(layout, bytes.to_vec()))
            }
            "object" => Fallback::Object,
            _ => Fallback::None,
        };
        let parts = self.parts.as_ref().map(|&(ref columns, is_vector, steps)| {
            let columns = columns.iter().map(|own| OutputSpec::new(own.bind(py))?.output(py));
            let steps = steps.map(|(first, by, count)| Steps { first, by, count });
            columns.collect::<PyResult<_>>().map(|columns| Parts { columns, is_vector, steps })
        });
        Ok(Output {
            parts: parts.transpose()?,
            name: self.name.clone(),
            sources: self.sources.clone(),
            field: self.field.get().0.clone(),
            fallback,
            leader: self.leader.clone(),
            joining: self.joining.as_deref().map(Joining::parse).transpose().or_raise(py)?,
            apply: None,
        })
    }
}

/// Each is an output and its comparison.
pub fn conditions(given: &[(Bound<PyAny>, String)]) -> PyResult<Vec<Condition>> {
    let each = given.iter().map(|(output, comparison)| {
        let comparison = options::parse(comparison).or_raise(output.py())?;
        Ok(Condition { output: OutputSpec::new(output)?.output(output.py())?, comparison })
    });
    each.collect()
}
