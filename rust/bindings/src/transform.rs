//! `transform`, whole or in parts.

use std::sync::{Arc, OnceLock};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use shardline_core::array::DType;
use shardline_core::error::Notice;
use shardline_core::export::transform::{self, Edits, Job, Map, Named, Product, Report, Span};
use shardline_core::loader::Output;
use shardline_core::source::Indexed;
use shardline_core::{Error, options};

use crate::batch::Presenter;
use crate::dataset::Data;
use crate::destination::destination;
use crate::error::{OrRaise, cause_of_bad_sample, data_error, warn};
use crate::field::{self, OutputSpec};
use crate::interpreter::{in_python, in_user_code, signals};
use crate::objects::owned;
use crate::remote::Remote;
use crate::samples::Strings;
use crate::sources::Sources;
use crate::strings::text;
use crate::values::strings;

/// A span's first shard, its numbers of shards and of written samples, and its first and end position.
type PlainSpan = (u64, Option<u64>, Option<u64>, u64, u64);

#[pyclass(frozen, module = "shardline._native")]
pub struct Transform {
    job: Arc<Job>,
    /// What its parts read, once one has.
    data: OnceLock<Arc<dyn Indexed>>,
}

#[pymethods]
impl Transform {
    /// Each output comes with the bytes of its default, and whether its input stays. `map` takes a key
    /// and a stored sample. It gives `None`, or like each `apply` a list of names and values.
    #[new]
    fn new(
        input: (Vec<Py<Sources>>, Option<Py<Data>>),
        target: &Bound<PyAny>,
        outputs: Vec<(Bound<PyAny>, Option<Vec<u8>>, bool)>,
        conditions: Vec<(Bound<PyAny>, String)>,
        map: Option<Py<PyAny>>,
        options: &str,
        remote: &Remote,
    ) -> PyResult<Self> {
        let (py, target) = (target.py(), destination(target, remote)?);
        let specs =
            outputs.iter().map(|(output, ..)| OutputSpec::new(output)).collect::<PyResult<_>>()?;
        let presenter =
            Arc::new(Presenter { outputs: specs, has_mask: false, bfloat16: DType::Bfloat16 });
        let products =
            outputs.into_iter().enumerate().map(|(number, (_, default, keeps_input))| {
                let apply = presenter.apply(py, number, |result| Ok(Arc::new(named(&result)?)));
                let output = Output { apply, ..presenter.outputs[number].output(py)? };
                Ok(Product { output, default, keeps_input })
            });
        let edits = Edits {
            conditions: field::conditions(&conditions)?,
            map: map.map(map_with),
            products: products.collect::<PyResult<_>>()?,
        };
        let sources = input.0.iter().flat_map(|own| own.get().0.clone()).collect();
        let data = input.1.map(|data| data.get().indexed().cloned()).transpose()?;
        let job = options::parse(options)
            .and_then(|options| Job::new(sources, data, (target, &remote.0), edits, options));
        Ok(Transform { job: job.or_raise(py)?.into(), data: OnceLock::new() })
    }

    fn next_shards(&self) -> Option<Vec<u64>> {
        self.job.next_shards()
    }

    fn would_write(&self, py: Python, name: &str) -> PyResult<bool> {
        self.job.would_write(name).or_raise(py)
    }

    fn begin_by_source(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.job.begin_by_source(&signals(), &mut warn_in_python)).or_raise(py)
    }

    fn run<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        report(py, py.detach(|| self.job.run(&signals(), &mut warn_in_python)).or_raise(py)?)
    }

    /// `None` if its sources can only be read in one pass.
    fn begin_parts<'py>(&self, py: Python<'py>) -> PyResult<Option<(Parts, Bound<'py, PyDict>)>> {
        let begun =
            py.detach(|| transform::Parts::begin(&self.job, &signals(), &mut warn_in_python));
        begun.or_raise(py)?.map(|(parts, done)| Ok((Parts(parts), report(py, done)?))).transpose()
    }

    fn measure<'py>(
        &self,
        outline: &str,
        ids: PyReadonlyArray1<'py, u64>,
    ) -> PyResult<Bound<'py, PyArray1<u64>>> {
        let (py, ids) = (ids.py(), ids.as_array().to_vec());
        let sizes =
            py.detach(|| self.job.measure(self.data()?, options::parse(outline)?, ids, &signals()));
        Ok(PyArray1::from_vec(py, sizes.or_raise(py)?))
    }

    fn write_part<'py>(
        &self,
        outline: &str,
        own: PlainSpan,
        ids: PyReadonlyArray1<'py, u64>,
    ) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyArray1<u64>>)> {
        let (py, ids) = (ids.py(), ids.as_array().to_vec());
        let write = || {
            let part = (options::parse(outline)?, span(own));
            self.job.write_part(self.data()?, part, ids, &signals(), &mut warn_in_python)
        };
        let (done, gaps) = py.detach(write).or_raise(py)?;
        Ok((report(py, done)?, PyArray1::from_vec(py, gaps)))
    }
}

impl Transform {
    fn data(&self) -> Result<Arc<dyn Indexed>, Error> {
        let data = self.data.get().cloned().map_or_else(|| self.job.open(&signals()), Ok)?;
        Ok(self.data.get_or_init(|| data).clone())
    }
}

#[pyclass(frozen, module = "shardline._native")]
pub struct Parts(transform::Parts);

#[pymethods]
impl Parts {
    fn outline(&self) -> String {
        self.0.outline()
    }

    fn left(&self) -> Vec<PlainSpan> {
        self.0.left.iter().map(plain).collect()
    }

    fn needs_sizes(&self, own: PlainSpan) -> bool {
        self.0.needs_sizes(&span(own))
    }

    fn ids<'py>(&self, py: Python<'py>, start: u64, end: u64) -> Bound<'py, PyArray1<u64>> {
        PyArray1::from_vec(py, self.0.ids(start..end))
    }

    fn cut(&self, own: PlainSpan, sizes: PyReadonlyArray1<u64>) -> PyResult<Vec<PlainSpan>> {
        Ok(self
            .0
            .cut(&span(own), sizes.as_slice()?)
            .or_raise(sizes.py())?
            .iter()
            .map(plain)
            .collect())
    }

    fn cut_again(
        &self,
        gaps: PyReadonlyArray1<u64>,
    ) -> PyResult<Option<(Vec<PlainSpan>, Vec<String>)>> {
        let (py, gaps) = (gaps.py(), gaps.as_array().to_vec());
        let cut = py.detach(|| self.0.cut_again(&gaps, &signals())).or_raise(py)?;
        Ok(cut.map(|(left, kept)| (left.iter().map(plain).collect(), kept)))
    }

    fn finish(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.0.finish(&signals())).or_raise(py)
    }
}

fn span((first_shard, shards, written, start, end): PlainSpan) -> Span {
    Span { first_shard, shards, written, positions: start..end }
}

fn plain(span: &Span) -> PlainSpan {
    (span.first_shard, span.shards, span.written, span.positions.start, span.positions.end)
}

fn warn_in_python(notice: Notice) -> Result<(), Error> {
    in_python(|py| warn(py, notice))
}

fn report(py: Python<'_>, done: Report) -> PyResult<Bound<'_, PyDict>> {
    let errors = done.skipped.iter().map(|loss| data_error(py, loss));
    let dict = PyDict::new(py);
    dict.set_item("samples", done.samples)?;
    dict.set_item("filtered", done.filtered)?;
    dict.set_item("renamed", done.renamed)?;
    dict.set_item("typo", done.typo)?;
    dict.set_item("errors", errors.collect::<PyResult<Vec<_>>>()?)?;
    dict.set_item("written", strings(&done.written.names))?;
    dict.set_item("kept", strings(&done.kept))?;
    Ok(dict)
}

/// From a list of names and values, of which `None` is left out.
fn named(entries: &Bound<PyAny>) -> PyResult<Named> {
    let simplify = entries.py().import("shardline._objects")?.getattr("simplify")?;
    let mut all = Named::new();
    for (name, value) in entries.extract::<Vec<(Vec<u8>, Bound<PyAny>)>>()? {
        all.extend(owned(&value, &simplify)?.map(|value| (name, value)));
    }
    Ok(all)
}

fn map_with(function: Py<PyAny>) -> Map {
    Arc::new(move |samples, interrupt| {
        let results = in_user_code(|py| {
            let mut strings = Strings::default();
            let call = |(key, stored): (Vec<u8>, _)| match function
                .bind(py)
                .call1((text(py, &key)?, strings.object(py, stored, true)?))
            {
                Ok(result) => (!result.is_none()).then(|| named(&result)).transpose().map(Ok),
                Err(error) => cause_of_bad_sample(py, error).map(Err),
            };
            samples.into_iter().take_while(|_| interrupt.check().is_ok()).map(call).collect()
        });
        interrupt.check().and(results)
    })
}

/// The bytes of one of Hugging Face's images, as a copy stores them.
#[pyfunction]
pub fn marked_upright<'py>(image: &Bound<'py, PyBytes>) -> Bound<'py, PyBytes> {
    let mut bytes = image.as_bytes().into();
    transform::marked_upright(&mut bytes);
    if bytes.len() == image.as_bytes().len() {
        image.clone()
    } else {
        PyBytes::new(image.py(), &bytes)
    }
}

/// The format that a file's name tells.
#[pyfunction]
pub fn format_in(name: &str) -> Option<&'static str> {
    transform::format_in(name).map(|(_, format)| match format {
        shardline_core::source::Format::Tar => "tar",
        shardline_core::source::Format::TfRecord => "tfrecord",
    })
}
