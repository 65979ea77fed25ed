//! libjpeg-turbo as the oracle, and as an encoder.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use turbojpeg_sys as tj;

use super::Image;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    Grey,
    S444,
    S422,
    S420,
    S440,
    S411,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Standard,
    Optimized,
    Progressive,
    Arithmetic,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub sampling: Sampling,
    pub quality: usize,
    pub coding: Coding,
    /// In MCUs; zero for none.
    pub restart_interval: usize,
}

#[derive(Debug)]
pub enum Failure {
    /// It went on after a warning that may have cost pixels.
    Corrupt(String),
    Fatal(String),
}

/// The accurate decode of a whole image, in grey or RGB.
pub fn decode(data: &[u8]) -> Result<Image, Failure> {
    let (image, last) = run(data, false).map_err(Failure::Fatal)?;
    let Some(last) = last else { return Ok(image) };
    // An error after a warning counts as a warning, but replaces its message.
    let (_, first) = run(data, true).map_err(Failure::Fatal)?;
    if first.as_ref() != Some(&last) {
        return Err(Failure::Fatal(last));
    }
    let harmless = ["extraneous bytes before marker", "unknown JFIF revision"];
    if harmless.iter().any(|text| last.contains(text)) {
        Ok(image)
    } else {
        Err(Failure::Corrupt(last))
    }
}

/// Gives the pixels and the message of any warning, or the message of an error.
fn run(data: &[u8], stop_on_warning: bool) -> Result<(Image, Option<String>), String> {
    let handle = Handle::new(tj::TJINIT_TJINIT_DECOMPRESS);
    // SAFETY: the handle is live, and the pointer and length are those of one slice.
    handle.outcome(unsafe { tj::tj3DecompressHeader(handle.0, data.as_ptr(), data.len() as _) })?;
    let side = |parameter| usize::try_from(handle.get(parameter)).map_err(|_| handle.message());
    let width = side(tj::TJPARAM_TJPARAM_JPEGWIDTH)?;
    let height = side(tj::TJPARAM_TJPARAM_JPEGHEIGHT)?;
    let (channels, format) = match handle.get(tj::TJPARAM_TJPARAM_COLORSPACE) as tj::TJCS {
        tj::TJCS_TJCS_GRAY => (1, tj::TJPF_TJPF_GRAY),
        _ => (3, tj::TJPF_TJPF_RGB),
    };
    let mut samples = vec![0; width * height * channels];
    // A used handle keeps its warnings and tables.
    let handle = Handle::new(tj::TJINIT_TJINIT_DECOMPRESS);
    handle.set(tj::TJPARAM_TJPARAM_STOPONWARNING, stop_on_warning.into());
    // SAFETY: `samples` holds unpadded rows of the size that the header of these same bytes gave.
    let warning = handle.outcome(unsafe {
        tj::tj3Decompress8(
            handle.0,
            data.as_ptr(),
            data.len() as _,
            samples.as_mut_ptr(),
            0,
            format,
        )
    })?;
    Ok((Image { width, height, channels, samples }, warning))
}

/// `image` is RGB, or has four channels for CMYK.
pub fn encode(image: &Image, settings: Settings) -> Vec<u8> {
    assert!(matches!(image.channels, 3 | 4));
    assert_eq!(image.samples.len(), image.width * image.height * image.channels);
    let format = if image.channels == 3 { tj::TJPF_TJPF_RGB } else { tj::TJPF_TJPF_CMYK };
    let sampling = match settings.sampling {
        Sampling::Grey => tj::TJSAMP_TJSAMP_GRAY,
        Sampling::S444 => tj::TJSAMP_TJSAMP_444,
        Sampling::S422 => tj::TJSAMP_TJSAMP_422,
        Sampling::S420 => tj::TJSAMP_TJSAMP_420,
        Sampling::S440 => tj::TJSAMP_TJSAMP_440,
        Sampling::S411 => tj::TJSAMP_TJSAMP_411,
    };
    let handle = Handle::new(tj::TJINIT_TJINIT_COMPRESS);
    handle.set(tj::TJPARAM_TJPARAM_SUBSAMP, sampling as c_int);
    handle.set(tj::TJPARAM_TJPARAM_QUALITY, settings.quality as c_int);
    handle.set(tj::TJPARAM_TJPARAM_RESTARTBLOCKS, settings.restart_interval as c_int);
    match settings.coding {
        Coding::Standard => {}
        Coding::Optimized => handle.set(tj::TJPARAM_TJPARAM_OPTIMIZE, 1),
        Coding::Progressive => handle.set(tj::TJPARAM_TJPARAM_PROGRESSIVE, 1),
        Coding::Arithmetic => handle.set(tj::TJPARAM_TJPARAM_ARITHMETIC, 1),
    }
    let [width, height] = [image.width, image.height].map(|side| side.try_into().unwrap());
    let (mut buffer, mut length) = (std::ptr::null_mut(), 0_usize);
    // SAFETY: the samples have the size that is passed. The library allocates `buffer`, which
    // holds `length` bytes on success, and is copied before it is freed.
    unsafe {
        let pixels = image.samples.as_ptr();
        let status = tj::tj3Compress8(
            handle.0,
            pixels,
            width,
            0,
            height,
            format,
            &mut buffer,
            (&raw mut length).cast(),
        );
        assert_eq!(handle.outcome(status), Ok(None));
        let data = std::slice::from_raw_parts(buffer, length).to_vec();
        tj::tj3Free(buffer.cast());
        data
    }
}

struct Handle(tj::tjhandle);

impl Handle {
    fn new(kind: tj::TJINIT) -> Handle {
        // SAFETY: takes no pointers.
        let raw = unsafe { tj::tj3Init(kind as c_int) };
        assert!(!raw.is_null());
        Handle(raw)
    }

    fn set(&self, parameter: tj::TJPARAM, value: c_int) {
        // SAFETY: the handle is live.
        assert_eq!(unsafe { tj::tj3Set(self.0, parameter as c_int, value) }, 0);
    }

    fn get(&self, parameter: tj::TJPARAM) -> c_int {
        // SAFETY: the handle is live.
        unsafe { tj::tj3Get(self.0, parameter as c_int) }
    }

    fn outcome(&self, status: c_int) -> Result<Option<String>, String> {
        // SAFETY: the handle is live.
        let severity = unsafe { tj::tj3GetErrorCode(self.0) } as tj::TJERR;
        match (status, severity) {
            (0, _) => Ok(None),
            (_, tj::TJERR_TJERR_WARNING) => Ok(Some(self.message())),
            _ => Err(self.message()),
        }
    }

    fn message(&self) -> String {
        // SAFETY: the library gives a NUL-terminated string, which is copied before any other call.
        unsafe { CStr::from_ptr(tj::tj3GetErrorStr(self.0)) }.to_string_lossy().into_owned()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is never used again.
        unsafe { tj::tj3Destroy(self.0) }
    }
}
