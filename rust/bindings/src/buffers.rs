//! The buffer protocol in both directions. All of this crate's `unsafe` is here, but for the
//! import of an Arrow stream.

#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_int;
use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};
use shardline_core::loader::Buffer;
use shardline_core::runtime::memory::ensure_room;

use crate::error::OrRaise;

/// Read-only bytes of a shard, behind a memoryview.
#[pyclass(frozen, module = "shardline._native")]
pub struct View(Bytes);

#[pymethods]
impl View {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = &this.get().0;
        // SAFETY: Python passes a valid `view`, and the bytes live, unchanged, as long as `this`.
        unsafe { export(this.as_any(), view, flags, bytes.as_ptr().cast_mut(), bytes.len(), true) }
    }
}

/// `bytes` as a read-only memoryview, or with `copy` as a bytes object.
#[inline]
pub fn share(py: Python<'_>, bytes: Bytes, copy: bool) -> PyResult<Bound<'_, PyAny>> {
    match copy {
        true => Ok(copy_of(py, &bytes)?.into_any()),
        false => Ok(PyMemoryView::from(Bound::new(py, View(bytes))?.as_any())?.into_any()),
    }
}

/// Raises MemoryError where `PyBytes::new` would panic.
#[inline]
pub fn copy_of<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    ensure_room(bytes.len()).map_err(Into::into).or_raise(py).map(|()| PyBytes::new(py, bytes))
}

/// Writable memory behind an array. It is freed, or pooled, when the last view of it is gone.
#[pyclass(frozen, module = "shardline._native")]
pub struct Memory {
    address: usize,
    length: usize,
    /// Owns the bytes on the heap, and is not touched again until it is dropped.
    _owner: Box<dyn Any + Send + Sync>,
}

impl From<Buffer> for Memory {
    fn from(mut buffer: Buffer) -> Memory {
        let bytes = buffer.bytes_mut();
        Memory {
            address: bytes.as_mut_ptr().expose_provenance(),
            length: bytes.len(),
            _owner: Box::new(buffer),
        }
    }
}

impl From<Vec<u8>> for Memory {
    fn from(mut bytes: Vec<u8>) -> Memory {
        Memory {
            address: bytes.as_mut_ptr().expose_provenance(),
            length: bytes.len(),
            _owner: Box::new(bytes),
        }
    }
}

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Memory { address, length, .. } = *this.get();
        // SAFETY: Python passes a valid `view`, and only Python reaches the bytes while `this` lives.
        unsafe {
            export(
                this.as_any(),
                view,
                flags,
                std::ptr::with_exposed_provenance_mut(address),
                length,
                false,
            )
        }
    }
}

/// # Safety
/// `view` must be valid, and `length` bytes at `start` must stay so for as long as `owner` lives.
unsafe fn export(
    owner: &Bound<PyAny>,
    view: *mut ffi::Py_buffer,
    flags: c_int,
    start: *mut u8,
    length: usize,
    read_only: bool,
) -> PyResult<()> {
    // SAFETY: by this function's contract; the call gives the view a reference to `owner`.
    let status = unsafe {
        ffi::PyBuffer_FillInfo(
            view,
            owner.as_ptr(),
            start.cast(),
            length as _,
            read_only.into(),
            flags,
        )
    };
    if status == 0 { Ok(()) } else { Err(PyErr::fetch(owner.py())) }
}

/// The bytes of a Python object, held so that they can be read without the GIL.
///
/// Python cannot move or free exported memory. It could still write to it from another thread; as
/// with NumPy's own functions, the caller must not do that during a call.
pub struct Lent(PyUntypedBuffer);

impl Lent {
    pub fn new(object: &Bound<PyAny>) -> PyResult<Lent> {
        let buffer = PyUntypedBuffer::get(object)?;
        if !buffer.is_c_contiguous() {
            return Err(PyValueError::new_err("the buffer is not C-contiguous"));
        }
        Ok(Lent(buffer))
    }

    pub fn overlaps(&self, other: &Lent) -> bool {
        let span =
            |lent: &Lent| lent.0.buf_ptr().addr()..lent.0.buf_ptr().addr() + lent.0.len_bytes();
        span(self).start < span(other).end && span(other).start < span(self).end
    }
}

impl Deref for Lent {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous and stays exported while `self` lives.
            length => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}

/// Like [`Lent`], for memory that we fill.
pub struct LentMut(Lent);

impl LentMut {
    /// `inputs` are read while this is written.
    pub fn new(object: &Bound<PyAny>, inputs: &[Lent]) -> PyResult<LentMut> {
        match Lent::new(object)? {
            lent if lent.0.readonly() => Err(PyValueError::new_err("the output is read-only")),
            lent if inputs.iter().any(|input| input.overlaps(&lent)) => {
                Err(PyValueError::new_err("the output shares memory with an input"))
            }
            lent => Ok(LentMut(lent)),
        }
    }
}

impl Deref for LentMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for LentMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self.0.0.len_bytes() {
            0 => &mut [],
            // SAFETY: as for `Lent`; it is also writable, and apart from the inputs.
            length => unsafe { std::slice::from_raw_parts_mut(self.0.0.buf_ptr().cast(), length) },
        }
    }
}
