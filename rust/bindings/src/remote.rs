//! The options for remote sources.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::prelude::*;
use shardline_core::options;
use shardline_core::storage::admit;
use shardline_core::storage::remote::{Client, Credentials, Sdk};

use crate::error::OrRaise;
use crate::interpreter::in_python;

#[pyclass(frozen, module = "shardline._native")]
pub struct Remote(pub Arc<Client>);

#[pymethods]
impl Remote {
    /// Each of `callbacks` gives credentials as JSON. `find` is `_credentials.from_sdk`.
    #[new]
    fn new(
        py: Python,
        options: &str,
        callbacks: HashMap<String, Py<PyAny>>,
        find: Py<PyAny>,
    ) -> PyResult<Self> {
        let callbacks = callbacks.into_iter().map(|(scheme, one)| (scheme, credentials(one)));
        let sdk: Sdk = Arc::new(move |scheme, about| {
            let found: Option<(String, Py<PyAny>)> =
                in_python(|py| find.call1(py, (scheme, about))?.extract(py))?;
            found.map(|(json, one)| Ok((options::parse(&json)?, credentials(one)))).transpose()
        });
        let client = options::parse(options)
            .and_then(|options| Client::new(options, callbacks.collect(), sdk));
        client.map(|client| Remote(Arc::new(client))).or_raise(py)
    }

    fn admit(&self, py: Python, sources: Vec<String>) -> PyResult<()> {
        sources.iter().try_for_each(|text| admit(text, &self.0)).or_raise(py)
    }
}

fn credentials(function: Py<PyAny>) -> Credentials {
    Arc::new(move || options::parse(&in_python(|py| function.call0(py)?.extract::<String>(py))?))
}
