//! netCDF's conventions for packed and missing values, with the types and rounding of xarray.

use std::ops::{AddAssign, MulAssign};

use shardline_core::array::{DType, Number};
use shardline_core::runtime::memory::{OutOfMemory, zeroed};

/// A variable's attributes.
#[derive(Clone, Default)]
pub struct Packing {
    /// Each with whether it is a float32.
    pub scale: Option<(f64, bool)>,
    pub offset: Option<(f64, bool)>,
    /// Without NaN.
    pub fills: Vec<f64>,
    /// What `_Unsigned` says.
    pub is_unsigned: Option<bool>,
}

impl Packing {
    fn as_meant(&self, stored: DType) -> DType {
        use DType::*;
        let pairs = [(Int8, Uint8), (Int16, Uint16), (Int32, Uint32), (Int64, Uint64)];
        let pair = pairs.into_iter().find(|&(a, b)| a == stored || b == stored);
        pair.zip(self.is_unsigned).map_or(stored, |((a, b), is_b)| if is_b { b } else { a })
    }

    /// Whether the stored numbers would be wrong, and not only where they are missing.
    pub fn changes_numbers(&self, stored: DType) -> bool {
        self.scale.is_some_and(|(scale, _)| scale != 1.0)
            || self.offset.is_some_and(|(offset, _)| offset != 0.0)
            || self.as_meant(stored) != stored
    }

    pub fn dtype(&self, stored: DType) -> DType {
        let is_single = match (self.scale, self.offset) {
            _ if stored.real() != stored || stored == DType::Bool => return stored,
            (None, None) if self.fills.is_empty() || stored.is_float() => {
                return self.as_meant(stored);
            }
            (None, None) => stored.size() <= 2,
            (Some((_, is_single)), None) => is_single,
            (Some((_, true)), Some((_, true))) => stored.is_float() || stored.size() != 4,
            _ => false,
        };
        if is_single { DType::Float32 } else { DType::Float64 }
    }

    /// From elements of `stored` to those of [`Packing::dtype`].
    pub fn decode(&self, stored: DType, bytes: Vec<u8>) -> Result<Vec<u8>, OutOfMemory> {
        let is_plain = self.scale.is_none() && self.offset.is_none() && self.fills.is_empty();
        match self.dtype(stored) {
            DType::Float32 if !is_plain => self.to_floats(stored, &bytes, |x| x as f32),
            DType::Float64 if !is_plain => self.to_floats(stored, &bytes, |x| x),
            _ => Ok(bytes),
        }
    }

    fn to_floats<F: bytemuck::Pod + PartialEq + MulAssign + AddAssign>(
        &self,
        stored: DType,
        bytes: &[u8],
        float: impl Fn(f64) -> F,
    ) -> Result<Vec<u8>, OutOfMemory> {
        let (meant, size) = (self.as_meant(stored), stored.size());
        // A fill value is stored as the variable is.
        let fill_as_meant = |&fill: &f64| match meant == stored {
            true => float(fill),
            false => float(Number::load(meant, &(fill as i64).to_le_bytes()[..size]).float()),
        };
        let fills = Vec::from_iter(self.fills.iter().map(fill_as_meant));
        let (scale, offset) = (self.scale.map(|own| own.0), self.offset.map(|own| own.0));
        let (scale, offset) = (float(scale.unwrap_or(1.0)), float(offset.unwrap_or(-0.0)));
        let mut out = zeroed(bytes.len() / size * size_of::<F>())?;
        let put = |out: &mut [u8], number: f64| {
            let mut number = float(number);
            if fills.contains(&number) {
                number = float(f64::NAN);
            }
            number *= scale;
            number += offset;
            out.copy_from_slice(bytemuck::bytes_of(&number));
        };
        let places = out.chunks_exact_mut(size_of::<F>());
        match meant {
            DType::Int16 => places
                .zip(bytes.as_chunks().0)
                .for_each(|(out, &x)| put(out, i16::from_le_bytes(x).into())),
            DType::Float32 => places
                .zip(bytes.as_chunks().0)
                .for_each(|(out, &x)| put(out, f32::from_le_bytes(x).into())),
            _ => (places.zip(bytes.chunks_exact(size)))
                .for_each(|(out, x)| put(out, Number::load(meant, x).float())),
        }
        Ok(out)
    }
}
