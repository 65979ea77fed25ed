//! The loader and its loops.

use std::sync::Mutex;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardline_core::loader::{self, Batch, Figure, LoopId, Next, Options, Outputs, Ranks, Setup};
use shardline_core::options;
use shardline_core::plan::Last;
use shardline_core::process::lock;

use crate::error::{OrRaise, warn};
use crate::field::OutputSpec;
use crate::sources::Data;
use crate::values::column;

#[pyclass(frozen, module = "shardline._native")]
pub struct Loader {
    /// Locked only without the GIL, since the loader's threads may need that.
    core: Mutex<loader::Loader>,
    outputs: Vec<OutputSpec>,
    has_mask: bool,
}

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python, data: &Data, outputs: Vec<OutputSpec>, options: &str) -> PyResult<Self> {
        let options: Options = options::parse(options).or_raise(py)?;
        let has_mask = options.last == Last::Pad;
        let bound =
            Outputs::new(outputs.iter().map(|spec| spec.output(py)).collect::<PyResult<_>>()?)
                .or_raise(py)?;
        let ranks = Ranks { rank: 0, world_size: 1 };
        let setup = Setup::new(data.0.clone(), bound, options, ranks, None).or_raise(py)?;
        Ok(Loader { core: Mutex::new(loader::Loader::new(setup)), outputs, has_mask })
    }

    #[staticmethod]
    fn check_options(py: Python, options: &str) -> PyResult<()> {
        options::parse::<Options>(options).and_then(|options| options.validate()).or_raise(py)
    }

    fn begin(this: Py<Self>, py: Python) -> PyResult<Loop> {
        let id = this.get().with(py, loader::Loader::begin)?.or_raise(py)?;
        Ok(Loop { loader: this, id })
    }

    fn steps(&self, py: Python) -> PyResult<u64> {
        self.with(py, |core| core.steps())?.or_raise(py)
    }

    fn set_epoch(&self, py: Python, epoch: u32) -> PyResult<()> {
        self.with(py, |core| core.set_epoch(epoch.into()))
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let stats = PyDict::new(py);
        for (name, figure) in self.with(py, |core| core.stats())? {
            match figure {
                Figure::Count(count) => stats.set_item(name, count)?,
                Figure::Seconds(seconds) => stats.set_item(name, seconds)?,
            }
        }
        Ok(stats)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.with(py, loader::Loader::close)
    }
}

impl Loader {
    /// Runs `action` without the GIL, then gives the warnings that it left.
    fn with<T: Send>(
        &self,
        py: Python,
        action: impl FnOnce(&mut loader::Loader) -> T + Send,
    ) -> PyResult<T> {
        let (result, notices) = py.detach(|| {
            let mut core = lock(&self.core);
            (action(&mut core), core.take_notices())
        });
        notices.into_iter().try_for_each(|notice| warn(py, notice))?;
        Ok(result)
    }

    fn dict<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (output, values) in self.outputs.iter().zip(batch.columns) {
            dict.set_item(&output.name, column(values, batch.size, output.default.bind(py))?)?;
        }
        if self.has_mask {
            dict.set_item("__mask__", PyArray1::from_slice(py, &batch.mask))?;
        }
        Ok(dict)
    }
}

/// One `for` loop. Its threads stop when it ends or is dropped.
#[pyclass(frozen, module = "shardline._native")]
pub struct Loop {
    loader: Py<Loader>,
    id: LoopId,
}

#[pymethods]
impl Loop {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let loader = self.loader.get();
        loop {
            match loader.with(py, |core| core.next(self.id))?.or_raise(py)? {
                Next::Batch(batch) => return loader.dict(py, batch).map(Some),
                Next::Pending => py.check_signals()?,
                Next::End => return Ok(None),
            }
        }
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        let core = &self.loader.get().core;
        Python::try_attach(|py| py.detach(|| lock(core).abandon(self.id)));
    }
}
