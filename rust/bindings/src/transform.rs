//! `transform`.

use pyo3::prelude::*;
use shardline_core::error::Notice;
use shardline_core::export::transform::{Job, Product, Report};
use shardline_core::options;

use crate::destination::destination;
use crate::error::{OrRaise, warn};
use crate::field::OutputSpec;
use crate::interpreter::{in_python, signals};
use crate::remote::Remote;
use crate::sources::Sources;
use crate::values::strings;

#[pyclass(frozen, module = "shardline._native")]
pub struct Transform(Job);

#[pymethods]
impl Transform {
    /// Each output comes with the bytes of its default, and whether its input stays.
    #[new]
    fn new(
        sources: &Sources,
        target: &Bound<PyAny>,
        outputs: Vec<(Bound<PyAny>, Option<Vec<u8>>, bool)>,
        options: &str,
        remote: &Remote,
    ) -> PyResult<Self> {
        let (py, target) = (target.py(), destination(target, remote)?);
        let products = outputs.into_iter().map(|(output, default, keeps_input)| {
            Ok(Product { output: OutputSpec::new(&output)?.output(py)?, default, keeps_input })
        });
        let products = products.collect::<PyResult<_>>()?;
        let job = options::parse(options)
            .and_then(|options| Job::new(sources.0.clone(), target, products, options));
        job.map(Transform).or_raise(py)
    }

    fn has_a_shard_for_each_source(&self) -> bool {
        self.0.has_a_shard_for_each_source()
    }

    fn delete_stale(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.0.delete_stale(&signals())).or_raise(py)
    }

    /// The samples written and skipped, and the shards written and kept.
    fn run(&self, py: Python) -> PyResult<(u64, u64, Vec<String>, Vec<String>)> {
        let report = py
            .detach(|| self.0.run(&signals(), |loss| in_python(|py| warn(py, Notice::Loss(loss)))));
        let Report { samples, skipped, written, kept, .. } = report.or_raise(py)?;
        Ok((samples, skipped, strings(&written.names), strings(&kept)))
    }
}

/// The format that a file's name tells.
#[pyfunction]
pub fn format_in(name: &str) -> Option<&'static str> {
    shardline_core::export::transform::format_in(name).map(|(_, format)| match format {
        shardline_core::source::Format::Tar => "tar",
        shardline_core::source::Format::TfRecord => "tfrecord",
    })
}
