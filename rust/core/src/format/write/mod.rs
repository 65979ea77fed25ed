//! Encoders into bytes. None of them does I/O, and each gives the same bytes for the same values.

pub mod example;
pub mod given;
pub mod keys;
pub mod npy;
pub mod tar;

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
