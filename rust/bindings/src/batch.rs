//! A batch as a dict.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use shardline_core::array::{DType, Layout};
use shardline_core::field::Item;
use shardline_core::loader::{Apply, Argument, Batch, Column};

use crate::buffers::copy_of;
use crate::error::cause_of_bad_sample;
use crate::field::OutputSpec;
use crate::interpreter::in_user_code;
use crate::strings::text;
use crate::values::{array, json};

/// What the core holds of a result of `apply`.
pub type Keep = fn(Bound<PyAny>) -> PyResult<Arc<dyn std::any::Any + Send + Sync>>;

pub struct Presenter {
    pub outputs: Vec<OutputSpec>,
    pub has_mask: bool,
    /// The type that bfloat16 is shown as.
    pub bfloat16: DType,
}

impl Presenter {
    pub fn dict<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyAny>> {
        let dict = PyDict::new(py);
        for (output, column) in self.outputs.iter().zip(batch.columns) {
            dict.set_item(&output.name, self.column(py, output, column, batch.size)?)?;
        }
        if self.has_mask {
            dict.set_item("__mask__", PyArray1::from_slice(py, &batch.mask))?;
        }
        Ok(dict.into_any())
    }

    /// The function of output `number`, as the core calls it.
    pub fn apply(self: &Arc<Self>, py: Python, number: usize, keep: Keep) -> Option<Apply> {
        let (this, function) = (self.clone(), self.outputs[number].apply.as_ref()?.clone_ref(py));
        Some(Arc::new(move |arguments, interrupt| {
            let results = in_user_code(|py| {
                let call = |Argument { value, key, seed }| {
                    let value = this.item(value, this.outputs[number].default.bind(py))?;
                    match function.call1(py, (value, text(py, &key)?, seed)) {
                        Ok(result) => Ok(Ok(Item::Object(keep(result.into_bound(py))?))),
                        Err(error) => cause_of_bad_sample(py, error).map(Err),
                    }
                };
                arguments.into_iter().take_while(|_| interrupt.check().is_ok()).map(call).collect()
            });
            interrupt.check().and(results)
        }))
    }

    fn column<'py>(
        &self,
        py: Python<'py>,
        output: &OutputSpec,
        column: Column,
        size: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        match column {
            Column::Array { layout, buffer } => {
                array(py, buffer.into(), Some(size), &self.shown(layout))
            }
            Column::Ragged { layout, rows } => {
                let (values, offsets) = rows.finish(layout.bytes());
                let count = Some(values.len() / layout.bytes().max(1));
                let values = array(py, values.into(), count, &self.shown(layout))?;
                (values, PyArray1::from_vec(py, offsets)).into_bound_py_any(py)
            }
            Column::List(items) => {
                let default = output.default.bind(py);
                let items =
                    items.into_iter().map(|item| self.item(item.unwrap_or(Item::Default), default));
                let items = items.collect::<PyResult<Vec<_>>>()?;
                if output.is_ragged_list() {
                    flattened(py, items)
                } else {
                    items.into_bound_py_any(py)
                }
            }
        }
    }

    /// `default` is what the item's field gives for samples that lack it.
    fn item<'py>(&self, item: Item, default: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = default.py();
        match item {
            Item::Text(bytes) => text(py, &bytes).map(Bound::into_any),
            Item::Bytes(bytes) => copy_of(py, &bytes).map(Bound::into_any),
            Item::Json(value) => json(py, &value),
            Item::JsonText(source) => {
                py.import("json")?.call_method1("loads", (text(py, &source)?,))
            }
            Item::Array(layout, bytes) => array(py, bytes.into(), None, &self.shown(layout)),
            Item::List(items) => {
                let items = items.into_iter().map(|item| self.item(item, default));
                items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            }
            Item::Dict(entries) => {
                let dict = PyDict::new(py);
                entries
                    .into_iter()
                    .try_for_each(|(key, own)| dict.set_item(key, self.item(own, default)?))?;
                Ok(dict.into_any())
            }
            Item::Object(object) => {
                Ok(object.downcast_ref::<Py<PyAny>>().expect("apply made it").bind(py).clone())
            }
            // Each sample gets its own, in case the consumer changes it.
            Item::Default
                if default.is_instance_of::<PyDict>() || default.is_instance_of::<PyList>() =>
            {
                py.import("copy")?.call_method1("deepcopy", (default,))
            }
            Item::Default => Ok(default.clone()),
        }
    }

    fn shown(&self, layout: Layout) -> Layout {
        match layout.dtype {
            DType::Bfloat16 => Layout { dtype: self.bfloat16, ..layout },
            _ => layout,
        }
    }
}

/// The values of all `lists`, and how many come before each and before the end.
fn flattened<'py>(py: Python<'py>, lists: Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    let (values, mut offsets) = (PyList::empty(py), vec![0i64]);
    for list in lists {
        list.try_iter()?.try_for_each(|value| values.append(value?))?;
        offsets.push(values.len() as i64);
    }
    (values, PyArray1::from_vec(py, offsets)).into_bound_py_any(py)
}
