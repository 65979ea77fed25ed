//! Iterables of dicts as a streamed data set.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyMapping, PyString};
use shardline_core::error::Place;
use shardline_core::source::{
    self, Loose, Names, Sample, SampleStream, ShardStreams, StreamOptions, Streamed,
};
use shardline_core::{Error, Interrupt, Result};

use crate::dataset::Data;
use crate::interpreter::in_user_code;
use crate::objects::owned;
use crate::strings::text;
use crate::strings::text_bytes;

/// Each of `begins` is a shard, and gives an iterator of dicts for each pass. `order` has their
/// places, sorted by what tells them apart.
#[pyfunction]
pub fn open_iterables(begins: Vec<Py<PyAny>>, order: Vec<u64>, simplify: Py<PyAny>) -> Data {
    Data(source::Data::Streamed(Arc::new(Iterables(Arc::new(Functions {
        begins,
        order,
        simplify,
    })))))
}

struct Iterables(Arc<Functions>);

struct Functions {
    begins: Vec<Py<PyAny>>,
    order: Vec<u64>,
    simplify: Py<PyAny>,
}

impl Streamed for Iterables {
    fn shards(&self) -> usize {
        self.0.begins.len()
    }

    fn fingerprint(&self) -> u64 {
        self.shards() as u64 - 1
    }

    fn content_hash(&self, _: usize, _: &Interrupt) -> Result<u64> {
        Ok(source::hash_words(&self.0.order))
    }

    fn readers(&self, threads: usize) -> usize {
        threads
    }

    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams {
        let (functions, names, shards) = (self.0.clone(), options.names.clone(), shards.to_vec());
        Box::new(shards.into_iter().map(move |shard| {
            let begin = &functions.begins[shard];
            let iterator =
                Some(in_user_code(|py| Ok(begin.bind(py).call0()?.try_iter()?.unbind()))?);
            let (functions, names, ready) = (functions.clone(), names.clone(), VecDeque::new());
            Ok(Box::new(Pass { functions, shard, iterator, names, taken: 0, ready })
                as SampleStream)
        }))
    }
}

struct Pass {
    functions: Arc<Functions>,
    shard: usize,
    /// `None` once it has ended.
    iterator: Option<Py<PyIterator>>,
    names: Arc<Names>,
    taken: u64,
    ready: VecDeque<Result<Box<dyn Sample>>>,
}

impl Pass {
    /// That of the next sample, which is its key unless it has one.
    fn number(&self) -> String {
        match self.functions.begins.len() {
            1 => self.taken.to_string(),
            _ => format!("{}/{}", self.shard, self.taken),
        }
    }

    /// Several at once, since getting the GIL can take milliseconds.
    fn take_some(&mut self, py: Python) -> PyResult<()> {
        const MAX_SAMPLES: usize = 256;
        const MAX_TIME: Duration = Duration::from_millis(5);
        let Some(mut iterator) = self.iterator.take().map(|own| own.into_bound(py)) else {
            return Ok(());
        };
        let names = self.names.exact().into_iter().map(|name| text(py, name));
        let (names, started) = (names.collect::<PyResult<Vec<_>>>()?, Instant::now());
        while self.ready.is_empty()
            || self.ready.len() < MAX_SAMPLES && started.elapsed() < MAX_TIME
        {
            let Some(item) = iterator.next() else { return Ok(()) };
            self.ready.push_back(Ok(Box::new(self.sample(&item?, &names)?)));
            self.taken += 1;
        }
        self.iterator = Some(iterator.unbind());
        Ok(())
    }

    fn sample<'py>(
        &self,
        item: &Bound<'py, PyAny>,
        names: &[Bound<'py, PyString>],
    ) -> PyResult<Loose> {
        let py = item.py();
        let Ok(item) = item.cast::<PyMapping>() else {
            let (number, kind) = (self.number(), item.get_type().name()?);
            return Err(PyTypeError::new_err(format!(
                "sample {number} of the iterable is no dict but {kind}"
            )));
        };
        let get = |name: &Bound<'py, PyString>| match item.get_item(name) {
            Err(error) if error.is_instance_of::<PyKeyError>(py) => Ok(None),
            found => found.map(Some),
        };
        let value = |name| {
            get(name)?.map_or(Ok(None), |object| owned(&object, self.functions.simplify.bind(py)))
        };
        let values = names.iter().map(value).collect::<PyResult<Vec<_>>>()?;
        let shown =
            |object: &Bound<PyAny>| Ok::<_, PyErr>(text_bytes(&object.str()?)?.into_owned());
        let mut names = Vec::new();
        if values.iter().any(Option::is_none) {
            for pair in item.items()? {
                let (name, value): (Bound<PyAny>, Bound<PyAny>) = pair.extract()?;
                names.extend((!value.is_none()).then(|| shown(&name)).transpose()?);
            }
        }
        let key = get(crate::samples::reserved_keys(py)[0])?.as_ref().map(shown).transpose()?;
        let key = Some(key.unwrap_or_else(|| self.number().into()));
        Ok(Loose { place: Place { key, ..Place::default() }, values, names })
    }
}

impl Iterator for Pass {
    type Item = Result<Box<dyn Sample>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && self.iterator.is_some()
            && let Err(error) = in_user_code(|py| self.take_some(py))
        {
            self.ready.push_back(Err(error));
        }
        self.ready.pop_front()
    }
}
