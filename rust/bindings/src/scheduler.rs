//! The core's scheduler, for Python functions that release the GIL.

use pyo3::prelude::*;
use shardline_core::runtime::scheduler;

use crate::error::OrRaise;
use crate::interpreter::{in_python, in_user_code, signals};

/// Calls `work` for each of `items` on so many threads, and `consume` for each result in order.
#[pyfunction]
pub fn in_order(
    work: Py<PyAny>,
    items: &Bound<PyAny>,
    threads: usize,
    consume: Py<PyAny>,
) -> PyResult<()> {
    let (py, iterator) = (items.py(), items.try_iter()?.unbind());
    let next = || {
        in_python(|py| {
            iterator.bind(py).clone().next().map(|item| item.map(Bound::unbind)).transpose()
        })
    };
    let items = std::iter::from_fn(|| next().transpose());
    let work = |item: Py<PyAny>, _: &mut (), _: &_| in_user_code(|py| work.call1(py, (item,)));
    let consume = |result| in_python(|py| consume.call1(py, (result,)).map(drop));
    py.detach(|| scheduler::in_order(items, threads, &signals(), work, consume)).or_raise(py)
}
