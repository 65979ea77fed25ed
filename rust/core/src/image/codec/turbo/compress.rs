//! JPEG encoding through TurboJPEG.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use turbojpeg_sys as tj;

use super::sized;
use crate::image::Size;

/// From this quality on, chroma keeps its full resolution.
const FULL_CHROMA: u8 = 95;

/// `pixels` has `size` and 1 or 3 `channels`, interleaved.
pub fn compress(
    pixels: &[u8],
    size: Size,
    channels: usize,
    quality: u8,
) -> Result<Vec<u8>, String> {
    assert!(matches!(channels, 1 | 3) && pixels.len() == size.area() * channels);
    let (Ok(width), Ok(height)) = (u16::try_from(size.width), u16::try_from(size.height)) else {
        return Err("a JPEG's sides are limited to 65,500 pixels".into());
    };
    let (format, sampling) = match (channels, quality) {
        (1, _) => (tj::TJPF_TJPF_GRAY, tj::TJSAMP_TJSAMP_GRAY),
        (_, FULL_CHROMA..) => (tj::TJPF_TJPF_RGB, tj::TJSAMP_TJSAMP_444),
        _ => (tj::TJPF_TJPF_RGB, tj::TJSAMP_TJSAMP_420),
    };
    // SAFETY: the handle is checked before use and destroyed once. `pixels` holds the rows, unpadded,
    // of the size that is passed. The library allocates the output, which is read within the length
    // that it gave and then freed by it, as is the error text before the handle goes.
    unsafe {
        let handle = tj::tj3Init(tj::TJINIT_TJINIT_COMPRESS as c_int);
        if handle.is_null() {
            return Err("out of memory".into());
        }
        let (mut output, mut length) = (std::ptr::null_mut(), 0);
        let is_done = tj::tj3Set(handle, tj::TJPARAM_TJPARAM_QUALITY as c_int, quality.into()) == 0
            && tj::tj3Set(handle, tj::TJPARAM_TJPARAM_SUBSAMP as c_int, sampling) == 0
            && sized::tj3Compress8(
                handle,
                pixels.as_ptr(),
                width.into(),
                0,
                height.into(),
                format,
                &mut output,
                &mut length,
            ) == 0;
        let result = match is_done {
            true => Ok(std::slice::from_raw_parts(output, length).to_vec()),
            false => Err(CStr::from_ptr(tj::tj3GetErrorStr(handle)).to_string_lossy().into()),
        };
        tj::tj3Free(output.cast());
        tj::tj3Destroy(handle);
        result
    }
}
