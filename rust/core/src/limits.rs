//! Bounds on what damaged or hostile data can make us allocate or compute.

/// Pixels in one image.
pub const PIXELS: u64 = 1 << 28;
/// Scans in one progressive JPEG.
pub const SCANS: u32 = 500;
/// Bytes in one PAX header or GNU long name.
pub const HEADER_BYTES: u64 = 16 << 20;
