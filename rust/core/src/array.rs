//! Element types and array layouts, named as NumPy names them.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float16,
    Bfloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

impl DType {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn size(self) -> usize {
        use DType::*;
        match self {
            Bool | Int8 | Uint8 => 1,
            Int16 | Uint16 | Float16 | Bfloat16 => 2,
            Int32 | Uint32 | Float32 => 4,
            Int64 | Uint64 | Float64 | Complex64 => 8,
            Complex128 => 16,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, DType::Float16 | DType::Bfloat16 | DType::Float32 | DType::Float64)
    }

    /// Turns `elements` from one byte order into the other.
    pub fn swap_bytes(self, elements: &mut [u8]) {
        let parts = if matches!(self, DType::Complex64 | DType::Complex128) { 2 } else { 1 };
        elements.chunks_exact_mut(self.size() / parts).for_each(<[u8]>::reverse);
    }

    /// The least and greatest value of an integer or boolean type.
    pub fn range(self) -> Option<(i128, i128)> {
        use DType::*;
        let bits = 8 * self.size();
        match self {
            Bool => Some((0, 1)),
            Int8 | Int16 | Int32 | Int64 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Uint8 | Uint16 | Uint32 | Uint64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

/// The type and shape of a C-ordered, little-endian array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Layout {
    /// `None` if the array would be larger than memory can be.
    pub fn new(dtype: DType, shape: Vec<usize>) -> Option<Self> {
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &n| bytes.checked_mul(n.max(1)))?;
        isize::try_from(bytes).is_ok().then_some(Layout { dtype, shape })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.count() * self.dtype.size()
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.dtype.name(), self.shape)
    }
}

#[cfg(target_endian = "big")]
compile_error!("batches are written in little-endian order");
