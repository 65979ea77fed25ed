//! Stores a number as any element type without silent loss.

use half::{bf16, f16};

use super::{FieldError, bad};
use crate::array::{DType, Number};

impl Number {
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
                return Err(bad(format!(
                    "{float} is not an integer; for such values use Float, or a float dtype"
                )));
            }
        };
        if !(least..=most).contains(&int) {
            return Err(bad(format!("{int} is out of the range of {}", dtype.name())));
        }
        out.copy_from_slice(&int.to_le_bytes()[..out.len()]);
        Ok(())
    }
}
