//! One number, read from and stored as any element type without silent loss.

use half::{bf16, f16};

use super::{FieldError, bad};
use crate::array::DType;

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

    /// `out` is one element of the real type `dtype`.
    #[inline]
    pub fn store(self, dtype: DType, out: &mut [u8]) -> Result<(), FieldError> {
        let Some((least, most)) = dtype.range() else {
            match dtype {
                DType::Float16 => out.copy_from_slice(&f16::from_f64(self.float()).to_le_bytes()),
                DType::Bfloat16 => out.copy_from_slice(&bf16::from_f64(self.float()).to_le_bytes()),
                DType::Float32 => out.copy_from_slice(&(self.float() as f32).to_le_bytes()),
                _ => out.copy_from_slice(&self.float().to_le_bytes()),
            }
            if self.float().is_finite() && Number::load(dtype, out).float().is_infinite() {
                return Err(bad(format!(
                    "{} is out of the range of {}",
                    self.float(),
                    dtype.name()
                )));
            }
            return Ok(());
        };
        let int = match self {
            Number::Int(int) => int,
            Number::Float(float) if float.fract() == 0.0 => float as i128,
            Number::Float(float) => {
                return Err(bad(format!("{float} is not an integer; for such values use Float")));
            }
        };
        if !(least..=most).contains(&int) {
            return Err(bad(format!("{int} is out of the range of {}", dtype.name())));
        }
        out.copy_from_slice(&int.to_le_bytes()[..out.len()]);
        Ok(())
    }
}
