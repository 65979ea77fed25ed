//! A safe wrapper of one TurboJPEG decompressor.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use turbojpeg_sys as tj;

use super::sized;
use crate::image::{Rect, Size};

/// For one image only: a reused handle keeps the last image's errors, tables and crop.
pub struct Handle<'a> {
    raw: tj::tjhandle,
    data: &'a [u8],
    /// The size that `decompress` writes, once the header is read.
    output: Option<Size>,
}

pub struct Header {
    pub size: Size,
    pub channels: usize,
    /// The width of an MCU, if the image can be cropped.
    pub mcu_width: Option<usize>,
    /// The pixels of an MCU, for the samplings that our own decoder takes.
    pub mcu_area: Option<usize>,
}

/// The library's message, which may be a warning's.
pub type Failure = String;

impl<'a> Handle<'a> {
    pub fn new(data: &'a [u8], stop_on_warning: bool, scan_limit: u64) -> Result<Self, Failure> {
        // SAFETY: takes no pointers.
        let raw = unsafe { tj::tj3Init(tj::TJINIT_TJINIT_DECOMPRESS as c_int) };
        if raw.is_null() {
            return Err("out of memory".into());
        }
        let handle = Handle { raw, data, output: None };
        handle.set(tj::TJPARAM_TJPARAM_STOPONWARNING, stop_on_warning.into())?;
        handle.set(tj::TJPARAM_TJPARAM_SCANLIMIT, scan_limit.try_into().unwrap_or(c_int::MAX))?;
        handle.set(tj::TJPARAM_TJPARAM_SAVEMARKERS, 0)?;
        Ok(handle)
    }

    /// A failure for which `tolerate` holds is skipped.
    pub fn read_header(&mut self, tolerate: impl Fn(&str) -> bool) -> Result<Header, Failure> {
        // SAFETY: the handle is live, and the pointer and length are those of one slice.
        let status =
            unsafe { sized::tj3DecompressHeader(self.raw, self.data.as_ptr(), self.data.len()) };
        self.check(status)
            .or_else(|failure| if tolerate(&failure) { Ok(()) } else { Err(failure) })?;
        let side =
            |parameter| usize::try_from(self.get(parameter)).map_err(|_| "it holds no image");
        let size = Size {
            height: side(tj::TJPARAM_TJPARAM_JPEGHEIGHT)?,
            width: side(tj::TJPARAM_TJPARAM_JPEGWIDTH)?,
        };
        let precision = self.get(tj::TJPARAM_TJPARAM_PRECISION);
        if precision != 8 {
            return Err(format!("{precision}-bit samples are unsupported"));
        }
        let channels = match self.get(tj::TJPARAM_TJPARAM_COLORSPACE) as tj::TJCS {
            tj::TJCS_TJCS_GRAY => 1,
            tj::TJCS_TJCS_CMYK | tj::TJCS_TJCS_YCCK => 4,
            _ => 3,
        };
        let mcu_width = match self.get(tj::TJPARAM_TJPARAM_SUBSAMP) {
            _ if self.get(tj::TJPARAM_TJPARAM_LOSSLESS) == 1 => None,
            tj::TJSAMP_TJSAMP_444 | tj::TJSAMP_TJSAMP_GRAY | tj::TJSAMP_TJSAMP_440 => Some(8),
            tj::TJSAMP_TJSAMP_422 | tj::TJSAMP_TJSAMP_420 => Some(16),
            _ => None,
        };
        let mcu_area = match self.get(tj::TJPARAM_TJPARAM_SUBSAMP) {
            tj::TJSAMP_TJSAMP_440 => None,
            tj::TJSAMP_TJSAMP_420 => Some(16 * 16),
            _ => mcu_width.map(|width| 8 * width),
        };
        self.output = Some(size);
        Ok(Header { size, channels, mcu_width, mcu_area })
    }

    /// `rect` must not be empty, and its left edge must lie on an MCU.
    pub fn crop(&mut self, rect: Rect) -> Result<(), Failure> {
        assert!(rect.size().area() > 0);
        let [x, y, w, h] =
            [rect.left, rect.top, rect.width, rect.height].map(|n| n.min(1 << 20) as c_int);
        // SAFETY: the handle is live, and the library checks the region against the header.
        self.check(unsafe { tj::tj3SetCroppingRegion(self.raw, tj::tjregion { x, y, w, h }) })?;
        self.output = Some(rect.size());
        Ok(())
    }

    pub fn decompress(self, channels: usize, out: &mut [u8]) -> Result<(), Failure> {
        let format = match channels {
            1 => tj::TJPF_TJPF_GRAY,
            3 => tj::TJPF_TJPF_RGB,
            4 => tj::TJPF_TJPF_CMYK,
            _ => unreachable!("no JPEG has {channels} channels"),
        };
        assert_eq!(Some(out.len()), self.output.map(|size| size.area() * channels));
        // SAFETY: `out` holds the rows, unpadded, of the size that the header and crop gave, and
        // the library parses the same immutable bytes again.
        self.check(unsafe {
            sized::tj3Decompress8(
                self.raw,
                self.data.as_ptr(),
                self.data.len(),
                out.as_mut_ptr(),
                0,
                format,
            )
        })
    }

    fn set(&self, parameter: tj::TJPARAM, value: c_int) -> Result<(), Failure> {
        // SAFETY: the handle is live.
        self.check(unsafe { tj::tj3Set(self.raw, parameter as c_int, value) })
    }

    fn get(&self, parameter: tj::TJPARAM) -> c_int {
        // SAFETY: the handle is live.
        unsafe { tj::tj3Get(self.raw, parameter as c_int) }
    }

    fn check(&self, status: c_int) -> Result<(), Failure> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the library gives a NUL-terminated string that belongs to this handle or this
        // thread, and it is copied before any other call.
        Err(unsafe { CStr::from_ptr(tj::tj3GetErrorStr(self.raw)) }.to_string_lossy().into_owned())
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is never used again.
        unsafe { tj::tj3Destroy(self.raw) }
    }
}
