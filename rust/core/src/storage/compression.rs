//! Tells compression by content, and undoes it.

use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};

use super::Input;
use super::stream::Stream;
use crate::format::signature::Signature;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    /// By magic number. A plain shard can begin the same way, so rule that out first.
    pub fn detect(head: &[u8]) -> Option<Compression> {
        Some(match Signature::of(head)? {
            Signature::Gzip => Compression::Gzip,
            Signature::Zlib => Compression::Zlib,
            Signature::Zstd => Compression::Zstd,
            Signature::Bzip2 => Compression::Bzip2,
            Signature::Xz => Compression::Xz,
            _ => return None,
        })
    }

    /// The decompressed bytes of every member or frame in `input`.
    pub fn decode(self, input: Input) -> Result<Input> {
        input.decompressed(|input| self.decoder(input))
    }

    fn decoder(self, input: Input) -> Result<Stream> {
        let url = input.url().clone();
        Ok(match self {
            Compression::Gzip => {
                Box::new(Members::new(input, GzDecoder::new, GzDecoder::into_inner))
            }
            Compression::Zlib => {
                Box::new(Members::new(input, ZlibDecoder::new, ZlibDecoder::into_inner))
            }
            Compression::Zstd => {
                let failed = |error| Error::read(&url, &error);
                let mut decoder = zstd::Decoder::with_buffer(input).map_err(failed)?;
                // What `zstd --long=31` writes.
                decoder.window_log_max(31).map_err(failed)?;
                Box::new(decoder)
            }
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Compression::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        })
    }
}

/// Deflate members one after another. Zeros may pad them, as tape-minded writers do.
struct Members<D> {
    decoder: Option<D>,
    open: fn(Input) -> D,
    close: fn(D) -> Input,
}

impl<D> Members<D> {
    fn new(input: Input, open: fn(Input) -> D, close: fn(D) -> Input) -> Self {
        Members { decoder: Some(open(input)), open, close }
    }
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
