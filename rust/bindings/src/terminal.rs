//! What the command line shows: progress, and text from data without its control codes.

use pyo3::prelude::*;
use pyo3::types::PyString;
use shardline_core::error::Printable;
use shardline_core::{progress_bar, wording};

use crate::strings::text_bytes;

#[pyfunction]
pub fn set_command_line(is_on: bool) {
    wording::set_command_line(is_on);
}

/// What a message says in Python, or else on the command line.
#[pyfunction]
pub fn term(python: &str, command_line: &str) -> String {
    wording::Term(python, command_line).to_string()
}

#[pyclass(frozen, module = "shardline._native")]
pub struct ProgressBar(progress_bar::ProgressBar);

#[pymethods]
impl ProgressBar {
    #[new]
    fn new(what: &str, total: Option<u64>, in_bytes: bool) -> Self {
        let new = if in_bytes {
            progress_bar::ProgressBar::of_bytes
        } else {
            progress_bar::ProgressBar::new
        };
        ProgressBar(new(what, total))
    }

    fn advance(&self, count: u64) {
        self.0.advance(count);
    }

    fn println(&self, text: &str) {
        use std::io::Write;
        _ = progress_bar::ProgressBar::above(Some(&self.0), || {
            writeln!(std::io::stderr(), "{text}")
        });
    }

    fn close(&self) {
        self.0.close();
    }
}

#[pyfunction]
pub fn set_progress_lines(wanted: bool) {
    progress_bar::set_lines(wanted);
}

#[pyfunction]
pub fn printable(text: &Bound<PyString>) -> PyResult<String> {
    Ok(Printable(&text_bytes(text)?).to_string())
}
