//! The TurboJPEG functions that take a `size_t`, which turbojpeg-sys makes 32 bits wide on Windows.

#![allow(unsafe_code)]

use std::ffi::c_int;

use turbojpeg_sys::{tjhandle, tjtransform};

// SAFETY: these are the signatures in turbojpeg.h of version 3.
unsafe extern "C" {
    pub fn tj3DecompressHeader(handle: tjhandle, jpeg: *const u8, length: usize) -> c_int;

    pub fn tj3Decompress8(
        handle: tjhandle,
        jpeg: *const u8,
        length: usize,
        out: *mut u8,
        pitch: c_int,
        format: c_int,
    ) -> c_int;

    pub fn tj3Transform(
        handle: tjhandle,
        jpeg: *const u8,
        length: usize,
        count: c_int,
        outputs: *mut *mut u8,
        lengths: *mut usize,
        transforms: *const tjtransform,
    ) -> c_int;

    pub fn tj3Compress8(
        handle: tjhandle,
        pixels: *const u8,
        width: c_int,
        pitch: c_int,
        height: c_int,
        format: c_int,
        jpeg: *mut *mut u8,
        length: *mut usize,
    ) -> c_int;
}
