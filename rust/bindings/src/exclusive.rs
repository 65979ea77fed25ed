//! State that one thread at a time works on without the GIL, while Python code may interrupt it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use shardline_core::runtime::process::lock;

pub struct Exclusive<T> {
    state: Mutex<T>,
    /// The thread that holds the state while Python code, such as a signal handler, may run on it.
    holder: Mutex<Option<ThreadId>>,
}

impl<T> Exclusive<T> {
    pub fn new(state: T) -> Self {
        Exclusive { state: Mutex::new(state), holder: Mutex::default() }
    }

    /// Raises `refusal` where the thread would wait for itself.
    #[inline]
    pub fn lock(&self, py: Python, refusal: &'static str) -> PyResult<MutexGuard<'_, T>> {
        if let Ok(state) = self.state.try_lock() {
            return Ok(state);
        }
        if *lock(&self.holder) == Some(thread::current().id()) {
            return Err(PyRuntimeError::new_err(refusal));
        }
        Ok(self.state.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }

    /// For work on the locked state.
    pub fn detached<R: Send>(&self, py: Python, work: impl FnOnce() -> R + Send) -> R {
        *lock(&self.holder) = Some(thread::current().id());
        let outcome = py.detach(work);
        *lock(&self.holder) = None;
        outcome
    }
}
