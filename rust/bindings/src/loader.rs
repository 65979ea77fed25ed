//! The loader and its loops.

use std::sync::Arc;

use bytemuck::pod_collect_to_vec;
use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyIterator};
use shardline_core::array::DType;
use shardline_core::loader::{
    self, Allocator, Batch, Config, Consumer, Figure, Finisher, Grouping, Heads, LoaderOptions,
    LoopId, Next, Outputs, Ranks, Upcoming,
};
use shardline_core::options;
use shardline_core::runtime::process::ForkAwareMutex;
use shardline_core::sampler::Last;

use crate::batch::Presenter;
use crate::buffers::LentMut;
use crate::dataset::Data;
use crate::error::{OrRaise, flush_log, warn};
use crate::field::OutputSpec;
use crate::interpreter::{Held, in_python, in_user_code, signals};

/// The rule, the output that is measured and whether it is a size, each source's measures, and the
/// weights as float64.
type GroupingSpec<'py> =
    (String, Option<(Bound<'py, PyAny>, bool)>, Vec<PyBackedBytes>, Option<Bound<'py, PyBytes>>);

#[pyclass(frozen, module = "shardline._native")]
pub struct Loader {
    /// Locked only without the GIL, since the loader's threads may need that.
    core: ForkAwareMutex<loader::Loader>,
    presenter: Arc<Presenter>,
    /// What lists of indices count in.
    first_source: Py<Data>,
}

#[pymethods]
impl Loader {
    /// Each condition is an output and its comparison. `finish` takes a batch and a seed.
    #[new]
    #[pyo3(signature = (
        sources, outputs, options, ranks, *,
        conditions = Vec::new(), grouping = None, finish = None, allocator = None, bfloat16_as_bits = false,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python names them")]
    fn new(
        py: Python,
        sources: Vec<(Py<Data>, f64)>,
        outputs: Vec<Bound<PyAny>>,
        options: &str,
        ranks: (u64, u64),
        conditions: Vec<(Bound<PyAny>, String)>,
        grouping: Option<GroupingSpec>,
        finish: Option<Py<PyAny>>,
        allocator: Option<Py<PyAny>>,
        bfloat16_as_bits: bool,
    ) -> PyResult<Self> {
        let options: LoaderOptions = options::parse(options).or_raise(py)?;
        let presenter = Arc::new(Presenter {
            outputs: outputs.iter().map(OutputSpec::new).collect::<PyResult<_>>()?,
            has_mask: options.last == Last::Pad || options.masks_failures,
            bfloat16: if bfloat16_as_bits { DType::Uint16 } else { DType::Bfloat16 },
        });
        let first_source = sources[0].0.clone_ref(py);
        let sources =
            sources.iter().map(|(data, weight)| (data.get().0.clone(), *weight)).collect();
        let output = |(number, spec): (usize, &OutputSpec)| {
            Ok(loader::Output {
                apply: presenter.apply(py, number, |own| Ok(Arc::new(own.unbind()))),
                ..spec.output(py)?
            })
        };
        let bound = presenter.outputs.iter().enumerate().map(output).collect::<PyResult<_>>()?;
        let ranks = Ranks { rank: ranks.0, world_size: ranks.1 };
        let finisher = finish.map(|finish| finish_with(finish, presenter.clone()));
        let mut bound = Outputs::new(bound, crate::field::conditions(&conditions)?).or_raise(py)?;
        if let Some((_, Some((output, is_size)), ..)) = &grouping {
            bound =
                bound.with_measure(OutputSpec::new(output)?.output(py)?, *is_size).or_raise(py)?;
        }
        let grouping = grouping.map(|(rule, _, measures, weights)| {
            let measures = measures.into_iter().map(Bytes::from_owner).collect();
            let weights = weights.map(|own| pod_collect_to_vec(own.as_bytes()));
            Grouping::new(options::parse(&rule)?, measures, weights)
        });
        let grouping = grouping.transpose().or_raise(py)?;
        let allocator = allocator.map(allocate_with);
        // Checking the fields may read.
        let config = py
            .detach(|| Config::new(sources, bound, options, ranks, grouping, allocator, finisher));
        Ok(Loader {
            core: ForkAwareMutex::new(loader::Loader::new(config.or_raise(py)?)),
            presenter,
            first_source,
        })
    }

    /// A float32 for each sample, or none for a stream.
    #[staticmethod]
    fn measure<'py>(
        py: Python<'py>,
        data: &Data,
        output: &Bound<PyAny>,
        options: &str,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let output = OutputSpec::new(output)?.output(py)?;
        let all = py.detach(|| match data.0.indexed() {
            Some(data) => {
                loader::measure_all(&**data, output, options::parse(options)?, &signals())
            }
            None => Ok(Vec::new()),
        });
        Ok(PyBytes::new(py, bytemuck::cast_slice(&all.or_raise(py)?)))
    }

    #[staticmethod]
    fn check_options(py: Python, options: &str) -> PyResult<()> {
        options::parse::<LoaderOptions>(options).and_then(|options| options.validate()).or_raise(py)
    }

    /// `lists` gives each step's indices, and whether it ends an epoch.
    #[pyo3(signature = (worker, workers, confirms, lists = None))]
    fn begin(
        this: Py<Self>,
        py: Python,
        worker: u64,
        workers: u64,
        confirms: bool,
        lists: Option<Py<PyIterator>>,
    ) -> PyResult<Loop> {
        let consumer = Consumer { worker, workers: workers.max(1), confirms };
        // The loop exists before any warning can be raised as an error, so that it is stopped then.
        let (id, notices) = py
            .detach(|| {
                this.get().core.lock().map(|mut core| (core.begin(consumer), core.take_notices()))
            })
            .or_raise(py)?;
        let begun = Loop { id: id.or_raise(py)?, loader: this, lists };
        notices.into_iter().try_for_each(|notice| warn(py, notice)).map(|()| begun)
    }

    fn save_state(&self, py: Python, upcoming: bool) -> PyResult<String> {
        self.with(py, |core| core.save_state(upcoming, &signals()))?.or_raise(py)
    }

    fn identity(&self, py: Python) -> PyResult<String> {
        self.with(py, |core| core.identity(&signals()))?.or_raise(py)
    }

    fn load_state(&self, py: Python, state: &str) -> PyResult<()> {
        self.with(py, |core| core.load_state(state, &signals()))?.or_raise(py)
    }

    fn snapshot(&self, py: Python) -> PyResult<String> {
        self.with(py, |core| core.snapshot())
    }

    fn restore(&self, py: Python, snapshot: &str) -> PyResult<()> {
        self.with(py, |core| core.restore(snapshot))?.or_raise(py)
    }

    fn upcoming(&self, py: Python) -> PyResult<(u64, u64, u64, bool)> {
        let Upcoming { first_epoch, epoch, step, is_loaded } =
            self.with(py, |core| core.upcoming())?;
        Ok((first_epoch, epoch, step, is_loaded))
    }

    fn stream_heads(&self, py: Python) -> PyResult<String> {
        self.with(py, |core| core.stream_heads().to_json())
    }

    #[staticmethod]
    fn heads_differ(py: Python, one: &str, other: &str) -> PyResult<bool> {
        let parse = |json| options::parse::<Heads>(json).or_raise(py);
        Ok(parse(one)?.differ_from(&parse(other)?))
    }

    fn planned_ids(&self, py: Python, epoch: u32, step: u32) -> PyResult<Vec<u64>> {
        self.with(py, |core| core.planned_ids(epoch.into(), step.into()))?.or_raise(py)
    }

    fn steps(&self, py: Python) -> PyResult<u64> {
        self.with(py, |core| core.steps(&signals()))?.or_raise(py)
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

    fn report(&self, py: Python) -> PyResult<String> {
        self.with(py, |core| core.report())
    }

    fn describe_data(&self, py: Python) -> PyResult<String> {
        self.with(py, |core| core.describe_data())
    }

    fn slowest_stage(&self, py: Python) -> PyResult<&'static str> {
        self.with(py, |core| core.slowest_stage())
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
        let (result, notices) = py
            .detach(|| self.core.lock().map(|mut core| (action(&mut core), core.take_notices())))
            .or_raise(py)?;
        notices.into_iter().try_for_each(|notice| warn(py, notice))?;
        flush_log(py).map(|()| result)
    }
}

fn finish_with(finish: Py<PyAny>, presenter: Arc<Presenter>) -> Finisher {
    Arc::new(move |batch, seed| {
        in_user_code(|py| Ok(Box::new(finish.call1(py, (presenter.dict(py, batch)?, seed))?) as _))
    })
}

/// `allocate` takes a size and gives a writable buffer.
fn allocate_with(allocate: Py<PyAny>) -> Allocator {
    Arc::new(move |bytes| {
        in_python(|py| {
            Ok(Box::new(Held::new(LentMut::new(&allocate.bind(py).call1((bytes,))?, &[])?)) as _)
        })
    })
}

/// One `for` loop. Its threads stop when it ends or is dropped.
#[pyclass(frozen, module = "shardline._native")]
pub struct Loop {
    loader: Py<Loader>,
    id: LoopId,
    lists: Option<Py<PyIterator>>,
}

#[pymethods]
impl Loop {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn confirm(&self, py: Python) -> PyResult<()> {
        self.loader.get().with(py, |core| core.confirm(self.id))
    }

    fn ended_epoch(&self, py: Python) -> PyResult<bool> {
        self.loader.get().with(py, |core| core.ended_epoch(self.id))
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let loader = self.loader.get();
        loop {
            self.feed(py)?;
            match loader.with(py, |core| core.next(self.id))?.or_raise(py)? {
                Next::Batch(Batch { finished: Some(finished), .. }) => {
                    let finished = finished.downcast::<Py<PyAny>>().expect("finish_with made it");
                    return Ok(Some(finished.into_bound(py)));
                }
                Next::Batch(batch) => return loader.presenter.dict(py, batch).map(Some),
                Next::Pending => py.check_signals()?,
                Next::End => return Ok(None),
            }
        }
    }
}

impl Loop {
    /// Hands over as many lists of indices as are wanted. An error ends the loop.
    fn feed(&self, py: Python) -> PyResult<()> {
        let (Some(lists), loader) = (&self.lists, self.loader.get()) else { return Ok(()) };
        let wanted = loader.with(py, |core| core.lists_wanted(self.id))?;
        let fed = lists.bind(py).clone().take(wanted as usize).try_for_each(|list| {
            let (ids, ends_epoch) = list?.extract()?;
            let ids = loader.first_source.get().within(ids)?;
            loader.with(py, |core| core.give(self.id, ids, ends_epoch))
        });
        fed.inspect_err(|_| _ = loader.with(py, |core| core.abandon(self.id)))
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        let core = &self.loader.get().core;
        Python::try_attach(|py| py.detach(|| core.lock().map(|mut core| core.abandon(self.id))));
    }
}
