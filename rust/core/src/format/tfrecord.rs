//! TFRecord framing: u64 length, its masked CRC32C, the data, its masked CRC32C.

/// The instructions that compute CRCs on this CPU.
pub fn crc_kernels() -> String {
    crc_fast::get_calculator_target(crc_fast::CrcAlgorithm::Crc32Iscsi)
}

pub const HEADER: usize = 12;
pub const FOOTER: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TfRecordError {
    #[error("a record's length fails its CRC")]
    Length,
    #[error("the record's data fails its CRC")]
    Data,
}

#[inline]
pub fn masked_crc(data: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(data).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length of the data that follows `header`.
#[inline]
pub fn length(header: &[u8; HEADER]) -> Result<u64, TfRecordError> {
    let [length @ .., a, b, c, d] = *header;
    if masked_crc(&length) == [a, b, c, d] {
        Ok(u64::from_le_bytes(length))
    } else {
        Err(TfRecordError::Length)
    }
}

pub fn is_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|header| length(header).is_ok())
}

/// Where the first valid header in `bytes` begins.
pub fn find_header(bytes: &[u8]) -> Option<usize> {
    // No real length reaches 2^40, which spares nearly every CRC.
    bytes.windows(HEADER).position(|window| window[5..8] == [0; 3] && is_header(window))
}

/// The data of `body`, which is a record without its header.
#[inline]
pub fn data(body: &[u8]) -> Result<&[u8], TfRecordError> {
    match body.split_last_chunk() {
        Some((data, crc)) if masked_crc(data) == *crc => Ok(data),
        _ => Err(TfRecordError::Data),
    }
}
