//! Parsers over bytes. None of them does I/O.

pub mod column;
pub(crate) mod csv;
pub mod example;
pub mod foreign;
pub(crate) mod guarded;
pub(crate) mod ipc;
pub(crate) mod json;
pub mod npy;
pub mod numerals;
pub(crate) mod parquet;
pub mod signature;
pub mod tar;
pub mod tensors;
pub mod tfrecord;
pub mod write;

/// Strips the byte order mark that some editors put before UTF-8 text.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}
