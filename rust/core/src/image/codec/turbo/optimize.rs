//! Rewrites a JPEG without loss, as one that our decoder can jump through.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::c_int;

use shardline_jpeg::Header;
use turbojpeg_sys as tj;

use super::markers::{self, Ending};
use super::{Jpeg, sized};
use crate::format::signature::Signature;
use crate::image::codec::{Codec, check_size};
use crate::limits;
use crate::runtime::memory::Lease;

/// A marker costs about 4 bytes, and a crop's row begins half an interval too early on average.
const INTERVAL_BYTES: usize = 256;

/// Gives `data` the same pixels and metadata as baseline, with optimal tables and restart markers. It
/// stays as it is if it is no JPEG, would not decode to the same pixels, or would decode no faster.
pub fn optimize(data: &mut Cow<[u8]>) {
    if let Some(new) = optimized(data) {
        *data = new.into();
    }
}

fn optimized(data: &[u8]) -> Option<Vec<u8>> {
    let is_jpeg = Signature::of(data) == Some(Signature::Jpeg);
    let Some(Ending::Whole(end)) = is_jpeg.then(|| markers::ending(data)) else { return None };
    let (image, trailer) = data.split_at(end);
    // Further images, as in MPO, are found by offsets that would no longer hold.
    if !trailer.is_empty() && memchr::memmem::find(image, b"MPF\0").is_some() {
        return None;
    }
    let (old, mut lease) = (Box::new(Jpeg::open(image, false).ok()?), Lease::default());
    let size = check_size(old.size()).ok()?;
    lease.grow(size.area() * 2 * old.bytes_per_pixel());
    let mcus = size.area().div_ceil(old.header.mcu_area?);
    let interval = (INTERVAL_BYTES * mcus).div_ceil(image.len()).clamp(2, 1024);
    let mut new = transformed(&old.data, interval)?;
    Header::parse(&new).ok()?;
    // libjpeg smooths a progressive image that lacks scans, and no baseline image can say so.
    let pixels = |jpeg: Box<Jpeg>| {
        let mut pixels = Vec::new();
        jpeg.decode(size.rect(), &mut pixels).ok().map(|_| pixels)
    };
    (pixels(old)? == pixels(Box::new(Jpeg::open(&new, false).ok()?))?).then_some(())?;
    new.extend(trailer);
    Some(new)
}

/// With a restart marker after every `interval` MCUs.
fn transformed(data: &[u8], interval: usize) -> Option<Vec<u8>> {
    const ALL_MARKERS: c_int = 2;
    let settings = [
        (tj::TJPARAM_TJPARAM_RESTARTBLOCKS, interval as c_int),
        (tj::TJPARAM_TJPARAM_OPTIMIZE, 1),
        (tj::TJPARAM_TJPARAM_SAVEMARKERS, ALL_MARKERS),
        (tj::TJPARAM_TJPARAM_SCANLIMIT, limits::SCANS.get().try_into().unwrap_or(c_int::MAX)),
    ];
    // SAFETY: the handle is checked before use and destroyed once. All zeros are the transform that
    // changes nothing, and has no filter. The library allocates the output, which is read within the
    // length that it gave and then freed by it.
    unsafe {
        let handle = tj::tj3Init(tj::TJINIT_TJINIT_TRANSFORM as c_int);
        if handle.is_null() {
            return None;
        }
        let (mut output, mut length, transform) = (std::ptr::null_mut(), 0, std::mem::zeroed());
        let is_done =
            settings.iter().all(|&(name, value)| tj::tj3Set(handle, name as c_int, value) == 0)
                && sized::tj3Transform(
                    handle,
                    data.as_ptr(),
                    data.len(),
                    1,
                    &mut output,
                    &mut length,
                    &transform,
                ) == 0;
        let result = is_done.then(|| std::slice::from_raw_parts(output, length).to_vec());
        tj::tj3Free(output.cast());
        tj::tj3Destroy(handle);
        result
    }
}
