//! `Lines` and `Csv`.

use std::sync::Arc;

use pyo3::prelude::*;
use shardline_core::source::text::TextRows;
use shardline_core::{options, source};

use crate::dataset::Data;
use crate::error::OrRaise;
use crate::interpreter::signals;
use crate::sources::Sources;

/// The data, and the names of its columns.
#[pyfunction]
pub fn open_text(py: Python, sources: &Sources, options: &str) -> PyResult<(Data, Vec<String>)> {
    let options = options::parse(options).or_raise(py)?;
    let rows = py.detach(|| TextRows::open(&sources.0, options, &signals())).or_raise(py)?;
    let names = rows.names().iter().map(|name| String::from_utf8_lossy(name).into()).collect();
    Ok((Data(source::Data::Indexed(Arc::new(rows))), names))
}
