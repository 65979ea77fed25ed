//! Element types and array layouts, named as NumPy names them.

use half::{bf16, f16};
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

    /// That of one number of this type.
    #[inline]
    pub fn scalar(self) -> &'static Layout {
        macro_rules! layouts {
            ($($dtype:ident)*) => { [$(Layout { dtype: DType::$dtype, shape: Vec::new() }),*] };
        }
        static ALL: [Layout; 15] = layouts!(
            Bool Int8 Int16 Int32 Int64 Uint8 Uint16 Uint32 Uint64 Float16 Bfloat16 Float32 Float64
            Complex64 Complex128
        );
        &ALL[self as usize]
    }

    pub fn is_float(self) -> bool {
        matches!(self, DType::Float16 | DType::Bfloat16 | DType::Float32 | DType::Float64)
    }

    /// That of one part of a complex number, and otherwise itself.
    pub fn real(self) -> DType {
        match self {
            DType::Complex64 => DType::Float32,
            DType::Complex128 => DType::Float64,
            real => real,
        }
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

/// Copies the part of an array that lies within `to_shape`, and fills the rest with `pad`, which is
/// one element, or whole rows of them.
pub fn copy_padded(from: (&[usize], &[u8]), (to_shape, to): (&[usize], &mut [u8]), pad: &[u8]) {
    let (shape, data) = from;
    let copied = if data.is_empty() || to.is_empty() {
        0
    } else if shape.get(1..) == to_shape.get(1..) {
        let length = data.len().min(to.len());
        to[..length].copy_from_slice(&data[..length]);
        length
    } else {
        let row = to.len() / to_shape[0];
        for (own, out) in data.chunks_exact(data.len() / shape[0]).zip(to.chunks_exact_mut(row)) {
            copy_padded((&shape[1..], own), (&to_shape[1..], out), pad);
        }
        row * shape[0].min(to_shape[0])
    };
    match (&mut to[copied..], pad) {
        ([], _) => {}
        (rest, [first, ..]) if pad.iter().all(|byte| byte == first) => rest.fill(*first),
        (rest, _) => rest.chunks_exact_mut(pad.len()).for_each(|out| out.copy_from_slice(pad)),
    }
}

/// One element of any real type.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Number> {
        text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Float)).ok()
    }

    /// From little-endian `bytes` of a real type.
    pub fn load(dtype: DType, bytes: &[u8]) -> Number {
        let mut wide = [0; 8];
        wide[..bytes.len()].copy_from_slice(bytes);
        let (bits, spare) = (u64::from_le_bytes(wide), 64 - 8 * bytes.len());
        match dtype {
            DType::Float16 => Number::Float(f16::from_bits(bits as u16).into()),
            DType::Bfloat16 => Number::Float(bf16::from_bits(bits as u16).into()),
            DType::Float32 => Number::Float(f32::from_bits(bits as u32).into()),
            DType::Float64 => Number::Float(f64::from_bits(bits)),
            DType::Int8 | DType::Int16 | DType::Int32 | DType::Int64 => {
                Number::Int(((bits << spare) as i64 >> spare).into())
            }
            _ => Number::Int(bits.into()),
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Number::Int(int) => int as f64,
            Number::Float(float) => float,
        }
    }
}

#[cfg(target_endian = "big")]
compile_error!("batches are written in little-endian order");
