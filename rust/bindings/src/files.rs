//! `Dataset.with_files`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use shardline_core::source;
use shardline_core::source::files::{PathColumn, WithFiles};
use shardline_core::storage::Root;

use crate::dataset::Data;
use crate::error::OrRaise;
use crate::interpreter::signals;
use crate::remote::Remote;

/// The data, and the `file_bytes` that make the same again without probes.
#[pyfunction]
pub fn with_files(
    rows: &Bound<Data>,
    name: Vec<u8>,
    has_lines: bool,
    root: PathBuf,
    follow_links: bool,
    remote: &Remote,
    file_bytes: Option<u64>,
) -> PyResult<(Data, u64)> {
    let (py, rows) = (rows.py(), rows.get().indexed()?.clone());
    let open = || {
        let root = Root::new(&root, follow_links, &remote.0)?;
        WithFiles::new(rows, PathColumn::new(name, has_lines), root, file_bytes, &signals())
    };
    let data = py.detach(open).or_raise(py)?;
    let file_bytes = data.file_bytes();
    Ok((Data(source::Data::Indexed(Arc::new(data))), file_bytes))
}
