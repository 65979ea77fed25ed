//! NumPy's .npy format, for arrays of numbers. Nothing is ever unpickled.

use crate::array::{DType, Layout};
use crate::error::Quoted;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NpyError {
    #[error("not a .npy file")]
    Magic,
    #[error("the .npy header is malformed or truncated")]
    Header,
    #[error("the .npy dtype {} is unsupported: only numbers and booleans are", Quoted(.0.as_bytes()))]
    DType(String),
    #[error("the .npy data has {found} bytes where its shape needs {needed}")]
    Length { found: usize, needed: usize },
}

pub struct Npy<'a> {
    pub layout: Layout,
    big_endian: bool,
    fortran_order: bool,
    data: &'a [u8],
}

impl<'a> Npy<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, NpyError> {
        let (length, rest) = match *file.strip_prefix(b"\x93NUMPY").ok_or(NpyError::Magic)? {
            [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
            _ => return Err(NpyError::Header),
        };
        let (header, data) = rest.split_at_checked(length as usize).ok_or(NpyError::Header)?;
        let header = std::str::from_utf8(header).map_err(|_| NpyError::Header)?;
        let descr = entry(header, "descr")?;
        let descr = descr.strip_prefix(['\'', '"']).ok_or(NpyError::DType("structured".into()))?;
        let descr = descr.split(['\'', '"']).next().unwrap_or(descr);
        let dtype = dtype(descr).ok_or_else(|| NpyError::DType(descr.into()))?;
        let layout = shape(entry(header, "shape")?).and_then(|shape| Layout::new(dtype, shape));
        let layout = layout.ok_or(NpyError::Header)?;
        if data.len() != layout.bytes() {
            return Err(NpyError::Length { found: data.len(), needed: layout.bytes() });
        }
        let fortran_order = match entry(header, "fortran_order")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => return Err(NpyError::Header),
        };
        Ok(Npy { layout, big_endian: descr.starts_with('>'), fortran_order, data })
    }

    /// Its layout and elements, in C order and little-endian.
    pub fn plain(self) -> (Layout, std::borrow::Cow<'a, [u8]>) {
        if !self.big_endian && !self.fortran_order {
            return (self.layout, self.data.into());
        }
        let mut bytes = vec![0; self.data.len()];
        self.copy_to(&mut bytes);
        (self.layout, bytes.into())
    }

    /// Writes the array in C order and little-endian. `out` has `layout.bytes()` bytes.
    pub fn copy_to(&self, out: &mut [u8]) {
        let Layout { dtype, shape } = &self.layout;
        let size = dtype.size();
        if self.fortran_order {
            for (index, element) in out.chunks_exact_mut(size).enumerate() {
                let (mut rest, mut from) = (index, 0);
                for &length in shape.iter().rev() {
                    (rest, from) = (rest / length, from * length + rest % length);
                }
                element.copy_from_slice(&self.data[from * size..][..size]);
            }
        } else {
            out.copy_from_slice(self.data);
        }
        if self.big_endian {
            dtype.swap_bytes(out);
        }
    }
}

/// The text that follows `key` in the header's dict literal.
fn entry<'a>(header: &'a str, key: &str) -> Result<&'a str, NpyError> {
    // Python would take the last of a repeated key.
    let after = header
        .split_once(key)
        .filter(|(_, after)| !after.contains(key))
        .and_then(|(_, after)| after.strip_prefix(['\'', '"']));
    let value = after.and_then(|after| after.trim_start().strip_prefix(':'));
    value.map(str::trim_start).ok_or(NpyError::Header)
}

fn shape(text: &str) -> Option<Vec<usize>> {
    let (lengths, _) = text.strip_prefix('(')?.split_once(')')?;
    let lengths = lengths.split(',').map(str::trim).filter(|length| !length.is_empty());
    // Python 2 wrote long integers as `3L`.
    let shape: Vec<_> =
        lengths.map(|n| n.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
    (shape.len() < 32).then_some(shape)
}

/// The type that a string such as "<f4" names, whatever its byte order.
pub fn dtype(descr: &str) -> Option<DType> {
    Some(match descr.trim_start_matches(['<', '>', '|', '=']) {
        "b1" | "?" => DType::Bool,
        "i1" => DType::Int8,
        "i2" => DType::Int16,
        "i4" => DType::Int32,
        "i8" => DType::Int64,
        "u1" => DType::Uint8,
        "u2" => DType::Uint16,
        "u4" => DType::Uint32,
        "u8" => DType::Uint64,
        "f2" => DType::Float16,
        "f4" => DType::Float32,
        "f8" => DType::Float64,
        "c8" => DType::Complex64,
        "c16" => DType::Complex128,
        _ => return None,
    })
}
