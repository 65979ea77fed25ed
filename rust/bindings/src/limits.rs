//! Reading and setting the limits.

use std::collections::HashMap;

use pyo3::prelude::*;
use shardline_core::limits::ALL;

/// Applies `changes`, and gives the limits as they were.
#[pyfunction]
pub fn swap_limits(changes: HashMap<String, u64>) -> Vec<(&'static str, u64)> {
    let before = ALL.map(|limit| (limit.name, limit.get()));
    for limit in ALL {
        if let Some(&value) = changes.get(limit.name) {
            limit.set(value);
        }
    }
    before.into()
}
