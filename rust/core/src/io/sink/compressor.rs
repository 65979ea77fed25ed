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

fn suffix(name: &str) -> String {
    name.rsplit_once('.').map_or("", |(_, suffix)| suffix).to_ascii_lowercase()
}

pub fn is_compressed(name: &str) -> bool {
    ["gz", "tgz", "zlib", "bz2", "xz", "zst", "zstd"].contains(&&suffix(name)[..])
}

pub fn for_name(name: &str) -> io::Result<Option<Box<dyn Compressor>>> {
    Ok(Some(match &suffix(name)[..] {
        "gz" | "tgz" => Box::new(GzEncoder::new(Vec::new(), Default::default())),
        "zlib" => Box::new(ZlibEncoder::new(Vec::new(), Default::default())),
        "bz2" => Box::new(BzEncoder::new(Vec::new(), bzip2::Compression::best())),
        "xz" => Box::new(XzEncoder::new(Vec::new(), 6)),
        "zst" | "zstd" => {
            let mut encoder = zstd::Encoder::new(Vec::new(), 0)?;
            encoder.include_checksum(true)?;
            Box::new(encoder)
        }
        _ => return Ok(None),
    }))
}
