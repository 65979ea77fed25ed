//! Which samples a subset has.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use shardline_core::source;

#[derive(FromPyObject)]
enum Chosen<'py> {
    Mask(PyReadonlyArray1<'py, bool>),
    Numbers(PyReadonlyArray1<'py, u64>),
}

#[pyclass(frozen, module = "shardline._native")]
pub struct Ids(pub Arc<source::Ids>);

#[pymethods]
impl Ids {
    /// With `within`, `chosen` counts within that subset.
    #[new]
    #[pyo3(signature = (chosen, within=None))]
    fn new(chosen: Chosen, within: Option<&Ids>) -> PyResult<Self> {
        match chosen {
            Chosen::Mask(mask) => {
                let mask = mask.as_array();
                Ids::of((0..).zip(&mask).filter_map(|(id, &is_in)| is_in.then_some(id)), within)
            }
            Chosen::Numbers(ids) => Ids::of(ids.as_array().iter().copied(), within),
        }
    }

    fn get(&self, place: u64) -> PyResult<u64> {
        self.has(place).map(|()| self.0.get(place))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> (Bound<'py, PyType>, (Bound<'py, PyArray1<u64>>,)) {
        (py.get_type::<Ids>(), (PyArray1::from_iter(py, self.0.iter()),))
    }
}

impl Ids {
    fn of(places: impl Iterator<Item = u64> + Clone, within: Option<&Ids>) -> PyResult<Ids> {
        let Some(within) = within else { return Ok(Ids(source::Ids::new(places).into())) };
        places.clone().try_for_each(|place| within.has(place))?;
        Ok(Ids(source::Ids::new(places.map(|place| within.0.get(place))).into()))
    }

    fn has(&self, place: u64) -> PyResult<()> {
        let missing = || PyIndexError::new_err(format!("there is no sample {place}"));
        (place < self.0.count()).then_some(()).ok_or_else(missing)
    }
}
