//! Compression by a name's suffix.
//!
//! Encoders write into memory: one that is dropped writes its trailer, which would make a stream
//! that was given up look whole.

use std::io::{self, Write};

use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};
use liblzma::write::XzEncoder;

pub trait Compressor: Write + Send {
    fn output(&mut self) -> &mut Vec<u8>;

    /// The rest of the output.
    fn end(self: Box<Self>) -> io::Result<Vec<u8>>;
}

macro_rules! compressors {
    ($($encoder:ty),*) => {$(
        impl Compressor for $encoder {
            fn output(&mut self) -> &mut Vec<u8> {
                self.get_mut()
            }

            fn end(self: Box<Self>) -> io::Result<Vec<u8>> {
                (*self).finish()
            }
        }
    )*};
}

compressors!(
    GzEncoder<Vec<u8>>,
    ZlibEncoder<Vec<u8>>,
    BzEncoder<Vec<u8>>,
    XzEncoder<Vec<u8>>,
    zstd::Encoder<'static, Vec<u8>>
);

type Start = fn(Vec<u8>) -> io::Result<Box<dyn Compressor>>;

pub fn for_name(name: &str) -> Option<Start> {
    Some(match &name.rsplit_once('.')?.1.to_ascii_lowercase()[..] {
        "gz" | "tgz" => |out| Ok(Box::new(GzEncoder::new(out, Default::default()))),
        "zlib" => |out| Ok(Box::new(ZlibEncoder::new(out, Default::default()))),
        "bz2" => |out| Ok(Box::new(BzEncoder::new(out, bzip2::Compression::best()))),
        "xz" => |out| Ok(Box::new(XzEncoder::new(out, 6))),
        "zst" | "zstd" => |out| {
            let mut encoder = zstd::Encoder::new(out, 0)?;
            encoder.include_checksum(true).map(|()| Box::new(encoder) as _)
        },
        _ => return None,
    })
}

/// All at once, as `name` says.
pub fn compress(name: &str, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let Some(start) = for_name(name) else { return Ok(bytes.into()) };
    let mut compressor = start(Vec::new())?;
    compressor.write_all(bytes).and_then(|()| compressor.end())
}

pub fn is_compressed(name: &str) -> bool {
    for_name(name).is_some()
}
