//! Pillow, for the images that the core does not decode.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardline_core::image::fallback::{Described, Wanted};
use shardline_core::image::{Depth, PixelFormat, Size};

use crate::error::cause_of_bad_sample;
use crate::interpreter::in_user_code;

pub fn decode(
    data: &[u8],
    name: &str,
    wanted: Wanted,
) -> shardline_core::Result<Result<Described, String>> {
    in_user_code(|py| {
        let arguments =
            (PyBytes::new(py, data), name, wanted != Wanted::Header, wanted == Wanted::Remains);
        let described =
            match py.import("shardline._fields._pillow")?.call_method1("describe", arguments) {
                Ok(described) => described,
                Err(error) => return cause_of_bad_sample(py, error).map(Err),
            };
        let (height, width, channels, (bits, stored_bits), orientation, pixels) =
            described.extract::<(_, _, _, (u32, u32), _, Bound<PyBytes>)>()?;
        let depth = if bits > 8 { Depth::LittleEndian } else { Depth::Byte };
        Ok(Ok(Described {
            size: Size { height, width },
            format: PixelFormat { channels, depth },
            loses_depth: stored_bits > bits,
            orientation,
            pixels: pixels.as_bytes().to_vec(),
        }))
    })
}
