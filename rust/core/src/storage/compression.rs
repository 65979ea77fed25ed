//! Tells compression by content, and undoes it.

use std::io::{self, BufRead, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use liblzma::bufread::XzDecoder;

use super::Input;
use super::stream::Stream;
use crate::Result;
use crate::format::signature::Signature;

/// Holds the function that starts its decoder.
#[derive(Clone, Copy)]
pub struct Compression(fn(Input) -> io::Result<Stream>);

impl Compression {
    /// By magic number. A plain shard can begin the same way, so rule that out first.
    pub fn detect(head: &[u8]) -> Option<Compression> {
        Some(Compression(match Signature::of(head)? {
            Signature::Gzip => |input| Ok(members(input, GzDecoder::new, GzDecoder::into_inner)),
            Signature::Zlib => {
                |input| Ok(members(input, ZlibDecoder::new, ZlibDecoder::into_inner))
            }
            Signature::Zstd => |input| {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                // What `zstd --long=31` writes.
                decoder.window_log_max(31)?;
                Ok(Box::new(decoder))
            },
            Signature::Bzip2 => |input| Ok(Box::new(MultiBzDecoder::new(input))),
            Signature::Xz => |input| Ok(Box::new(XzDecoder::new_multi_decoder(input))),
            _ => return None,
        }))
    }

    pub fn reader(self, input: Input) -> io::Result<Stream> {
        self.0(input)
    }

    /// The decompressed bytes of every member or frame in `input`.
    pub fn decode(self, input: Input) -> Result<Input> {
        input.decompressed(self.0)
    }
}

/// Deflate members one after another. Zeros may pad them, as tape-minded writers do.
struct Members<D> {
    decoder: Option<D>,
    open: fn(Input) -> D,
    close: fn(D) -> Input,
}

fn members<D: Read + Send + 'static>(
    input: Input,
    open: fn(Input) -> D,
    close: fn(D) -> Input,
) -> Stream {
    Box::new(Members { decoder: Some(open(input)), open, close })
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(mut input) = self.decoder.take().map(self.close) else { break };
            loop {
                let rest = input.fill_buf()?;
                match rest.iter().take_while(|&&byte| byte == 0).count() {
                    0 if rest.is_empty() => return Ok(0),
                    0 => break,
                    zeros => input.consume(zeros),
                }
            }
            self.decoder = Some((self.open)(input));
        }
        Ok(0)
    }
}
