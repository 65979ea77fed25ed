//! DMR++: OPeNDAP's XML description of a file, with the place of every chunk.
//!
//! What it cannot say stands in elements and attributes of our own namespace, `sl`.

mod checksum;
mod read;
mod variable;
mod write;
mod xml;

pub use checksum::Checksum;
pub use read::{Document, is_dmrpp, parse};
pub use write::write;

/// DAP4's numbers, and NumPy's names for them without the byte order.
const NUMBERS: [(&str, &str); 12] = [
    ("Int8", "i1"),
    ("UInt8", "u1"),
    ("Int16", "i2"),
    ("UInt16", "u2"),
    ("Int32", "i4"),
    ("UInt32", "u4"),
    ("Int64", "i8"),
    ("UInt64", "u8"),
    ("Float32", "f4"),
    ("Float64", "f8"),
    ("Byte", "u1"),
    ("Char", "S1"),
];
