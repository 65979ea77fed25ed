//! Python's paths, strings and file objects as shards.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use shardline_core::storage::remote::Client;
use shardline_core::storage::{Source, expand, look_up, lost, unfinished};
use shardline_core::{Error, Result};

use crate::error::{OrRaise, warn_of_usage};
use crate::file_object::FileObject;
use crate::interpreter::{in_python, signals};
use crate::remote::Remote;

/// Other runs in a folder may keep finishing.
const MAX_EXPANSIONS: usize = 10;

#[pyclass(frozen, module = "shardline._native")]
pub struct Sources(pub Vec<Source>, pub Arc<Client>);

#[pymethods]
impl Sources {
    /// Unless `takes_gaps`, a shard that a glob should have found is an error.
    #[new]
    fn new(
        py: Python,
        items: Vec<Bound<PyAny>>,
        remote: &Remote,
        takes_gaps: bool,
    ) -> PyResult<Self> {
        let mut tries = 1..MAX_EXPANSIONS;
        let (sources, notices) = loop {
            let mut sources = expanded(py, &items, &remote.0)?;
            if takes_gaps {
                unfinished::take_markers(&mut sources);
                break (sources, Vec::new());
            }
            let checked = py.detach(|| unfinished::check(&mut sources, &signals())).or_raise(py)?;
            if !checked.is_outdated {
                py.detach(|| lost::check_globs(&sources, None, &signals())).or_raise(py)?;
                break (sources, checked.notices);
            }
            if tries.next().is_none() {
                let cause = "runs keep finishing in the folder while it is listed, so the glob may \
                    lack shards; try again when they are done";
                return Err(Error::NotFound(cause.into())).or_raise(py);
            }
        };
        if sources.is_empty() {
            return Err(PyValueError::new_err("sources is empty"));
        }
        warn_of_usage(py, notices).map(|()| Sources(sources, remote.0.clone()))
    }

    /// The absolute path or whole URL of each shard, and the name that it is shown by, if all have one.
    fn files(&self) -> Option<Vec<(OsString, &str)>> {
        self.0.iter().map(|source| Some((source.location()?.whole(), &*source.url))).collect()
    }

    fn each(&self) -> Vec<Sources> {
        let alone = |source: &Source| vec![Source { glob: None, ..source.clone() }];
        self.0.iter().map(|source| Sources(alone(source), self.1.clone())).collect()
    }

    /// Each shard's name to show, and its size where that can be had.
    fn describe(&self, py: Python) -> PyResult<Vec<(&str, Option<u64>)>> {
        py.detach(|| look_up(self.0.iter(), &signals())).or_raise(py)?;
        Ok(self.0.iter().map(|source| (&*source.url, source.size())).collect())
    }

    #[staticmethod]
    fn from_files(py: Python, files: Vec<(PathBuf, String)>, remote: &Remote) -> PyResult<Self> {
        let sources = files
            .into_iter()
            .map(|(name, url)| Ok(Source { url: url.into(), ..Source::at(&name, &remote.0)? }));
        Ok(Sources(sources.collect::<Result<_>>().or_raise(py)?, remote.0.clone()))
    }

    #[staticmethod]
    fn shown(text: &str) -> String {
        Source::shown(text)
    }
}

fn expanded(py: Python, items: &[Bound<PyAny>], client: &Client) -> PyResult<Vec<Source>> {
    let mut sources = Vec::new();
    for item in items {
        // A string that is not UTF-8 can only be the name of a file.
        if let Some(text) = item.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
            sources.extend(py.detach(|| expand(text, client, &signals())).or_raise(py)?);
        } else if item.is_instance_of::<PyString>() || item.hasattr("__fspath__")? {
            sources.push(Source::local(&item.extract::<PathBuf>()?).or_raise(py)?);
        } else if item.hasattr("read")? {
            sources.push(in_python(|_| FileObject::source(item.clone())).or_raise(py)?);
        } else {
            let kind = item.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "a source is a path, a string or a binary file object, not {kind}"
            )));
        }
    }
    Ok(sources)
}
