//! Encoders into bytes. None of them does I/O, and each gives the same bytes for the same values.

pub mod example;
pub mod npy;
pub mod tar;

/// The suffixes under which webdataset keeps an integer as decimal text.
pub const INTEGER_SUFFIXES: [&[u8]; 7] =
    [b"cls", b"cls2", b"class", b"count", b"index", b"inx", b"id"];

/// What follows the last dot or slash of a field's name.
pub fn suffix(name: &[u8]) -> &[u8] {
    name.rsplit(|byte| b"./".contains(byte)).next().unwrap_or(name)
}

pub fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 128 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    bytes.push(value as u8);
}
