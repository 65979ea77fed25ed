//! Calls into Python from any thread, and keeps them safe across a fork and at exit.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use shardline_core::runtime::process::lock;
use shardline_core::{Error, Interrupt};

static CALLS_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
static USER_CALLS_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
/// The thread that is shutting the interpreter down, once one is.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

static PID: AtomicU32 = AtomicU32::new(0);

/// The id of this process, without the system call.
pub fn pid() -> u32 {
    PID.load(SeqCst)
}

#[pyfunction]
fn begin_process() {
    PID.store(std::process::id(), SeqCst);
    // The threads that were making them are not here.
    USER_CALLS_IN_FLIGHT.store(0, SeqCst);
}

/// Keeps what is known of the process right in forked children.
pub fn follow_forks(py: Python) -> PyResult<()> {
    begin_process();
    if let Ok(register) = py.import("os")?.getattr("register_at_fork") {
        let hooks = [("after_in_child", wrap_pyfunction!(begin_process, py)?)].into_py_dict(py)?;
        register.call((), Some(&hooks))?;
    }
    Ok(())
}

/// Whether the interpreter is ending under this thread.
pub fn is_left_behind() -> bool {
    EXITING.get().is_some_and(|&exiting| exiting != thread::current().id())
}

/// Runs Python code, and carries its exception through the core.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    CALLS_IN_FLIGHT.fetch_add(1, SeqCst);
    let result = if is_left_behind() { None } else { Python::try_attach(call) };
    CALLS_IN_FLIGHT.fetch_sub(1, SeqCst);
    result.ok_or(Error::Cancelled)?.map_err(raised)
}

pub fn raised(error: PyErr) -> Error {
    Error::Caller(Box::new(error))
}

/// A Python object that any thread may drop. That takes the GIL, and so must not happen during
/// shutdown, when the object is left as it is.
pub struct Held<T>(Option<T>);

impl<T> Held<T> {
    pub fn new(object: T) -> Self {
        Held(Some(object))
    }

    pub fn get(&self) -> &T {
        self.0.as_ref().expect("it is not being dropped")
    }
}

impl<T: Deref> Deref for Held<T> {
    type Target = T::Target;

    fn deref(&self) -> &T::Target {
        self.get()
    }
}

impl<T: DerefMut> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T::Target {
        self.0.as_mut().expect("it is not being dropped")
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        _ = in_python(|_| {
            self.0 = None;
            Ok(())
        });
        std::mem::forget(self.0.take());
    }
}

/// Like [`in_python`], for a function of the user's, which may take long.
pub fn in_user_code<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    USER_CALLS_IN_FLIGHT.fetch_add(1, SeqCst);
    let result = in_python(call);
    // It is zero already if the function has forked, and this is the child.
    _ = USER_CALLS_IN_FLIGHT.fetch_update(SeqCst, SeqCst, |calls| calls.checked_sub(1));
    result
}

/// Lets Ctrl-C end a wait. It takes the GIL at most once in half a period.
pub fn signals() -> Interrupt {
    let checked = Mutex::new(Instant::now());
    Interrupt::new(move || {
        if lock(&checked).elapsed() < Interrupt::PERIOD / 2 {
            return Ok(());
        }
        *lock(&checked) = Instant::now();
        in_python(|py| py.check_signals())
    })
}

/// Python ends a thread that asks for the GIL during its shutdown, which aborts the process if Rust
/// code lies below. So from now on no call starts, and those in flight get a moment to end.
#[pyfunction]
pub fn prepare_exit(py: Python) -> PyResult<()> {
    _ = EXITING.set(thread::current().id());
    let started = Instant::now();
    let is_busy = |calls: &AtomicUsize, seconds| {
        calls.load(SeqCst) > 0 && started.elapsed() < Duration::from_secs(seconds)
    };
    while is_busy(&CALLS_IN_FLIGHT, 1) || is_busy(&USER_CALLS_IN_FLIGHT, 30) {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    Ok(())
}
