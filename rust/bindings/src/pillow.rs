//! Pillow, for the images that the core does not decode.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardline_core::image::fallback::Described;
use shardline_core::image::{Depth, PixelFormat, Size};

use crate::error::cause_of_bad_sample;
use crate::interpreter::in_user_code;

pub fn decode(
    data: &[u8],
    name: &str,
    decodes: bool,
) -> shardline_core::Result<Result<Described, String>> {
    in_user_code(|py| {
        let arguments = (PyBytes::new(py, data), name, decodes);
        let described =
            match py.import("shardline._fields._pillow")?.call_method1("describe", arguments) {
                Ok(described) => described,
                Err(error) => return cause_of_bad_sample(py, error).map(Err),
            };
        let (height, width, channels, is_deep, orientation, pixels): (
            _,
            _,
            _,
            bool,
            _,
            Bound<PyBytes>,
        ) = described.extract()?;
        let format = PixelFormat {
            channels,
            depth: if is_deep { Depth::LittleEndian } else { Depth::Byte },
        };
        Ok(Ok(Described {
            size: Size { height, width },
            format,
            orientation,
            pixels: pixels.as_bytes().to_vec(),
        }))
    })
}
