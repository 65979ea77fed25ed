//! `Packed`: raw numbers of one type, as x * scale + bias.

use super::Number;
use super::extent::{Extent, pad_of, stored_pad};
use super::stored::as_array;
use super::{Context, Field, FieldError, Item, Shape, Slot, Unpacking, bad, one_string};
use crate::array::{DType, Layout};
use crate::error::require;
use crate::runtime::memory::zeroed;
use crate::source::Value;
use crate::{Error, Result};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackedOptions {
    stored: DType,
    big_endian: bool,
    shape: Vec<Option<usize>>,
    ragged: bool,
    pad: Option<String>,
    dtype: Option<DType>,
    scale: f64,
    bias: f64,
}

pub struct Packed {
    stored: DType,
    big_endian: bool,
    /// Without the axis that the count of bytes decides.
    layout: Layout,
    /// The place of that axis, if it has one.
    open_axis: Option<usize>,
    extent: Extent,
    /// Scale and bias, unless they change nothing.
    affine: Option<(f64, f64)>,
}

impl Packed {
    pub fn new(
        PackedOptions { stored, big_endian, shape, ragged, pad, dtype, scale, bias }: PackedOptions,
    ) -> Result<Self> {
        let affine = Some((scale, bias)).filter(|&affine| affine != (1.0, 0.0));
        let keeps_type = affine.is_none() || stored == DType::Float64;
        let dtype = dtype.unwrap_or(if keeps_type { stored } else { DType::Float32 });
        let is_real = |dtype: DType| dtype.is_float() || dtype.range().is_some();
        require(is_real(stored) && is_real(dtype), "Packed needs real numbers")?;
        let is_whole = scale.fract() == 0.0 && bias.fract() == 0.0;
        require(is_whole || dtype.is_float(), "a fractional scale or bias needs a float dtype")?;
        let extent = Extent::new(Some(shape.clone()), pad_of(pad)?, ragged)?;
        let open_axis = shape.iter().position(Option::is_none);
        let open_axis = open_axis.or((ragged || extent.pad.is_some()).then_some(0));
        require(
            extent.pad.is_none() || !ragged && !shape.is_empty(),
            "pad= needs shape=, and no ragged=True",
        )?;
        extent.pad.map(|pad| stored_pad(pad, dtype)).transpose()?;
        let others = shape.iter().enumerate().filter(|(at, _)| ragged || Some(*at) != open_axis);
        let shape = others.map(|(_, &length)| length).collect::<Option<Vec<_>>>();
        let shape = shape.ok_or_else(|| Error::invalid("only one axis of shape can be None"))?;
        let layout = Layout::new(stored, shape.clone()).and(Layout::new(dtype, shape));
        let layout = layout.ok_or_else(|| Error::invalid("shape is too large"))?;
        Ok(Packed { stored, big_endian, layout, open_axis, extent, affine })
    }

    /// A loop that vectorizes, for types whose every value a float32 holds.
    fn to_floats<const N: usize>(
        &self,
        data: &[u8],
        out: &mut [u8],
        load: impl Fn([u8; N]) -> f32,
    ) {
        let (scale, bias) =
            self.affine.map_or((1.0, 0.0), |(scale, bias)| (scale as f32, bias as f32));
        crate::runtime::cpu::vectorized(
            #[inline(always)]
            || {
                for (out, &stored) in out.as_chunks_mut().0.iter_mut().zip(data.as_chunks().0) {
                    *out = (load(stored) * scale + bias).to_le_bytes();
                }
            },
        );
    }

    fn convert_each(&self, data: &[u8], out: &mut [u8]) -> Result<(), FieldError> {
        let (size, dtype) = (self.stored.size(), self.layout.dtype);
        for (out, stored) in out.chunks_exact_mut(dtype.size()).zip(data.chunks_exact(size)) {
            let bytes = &mut [0; 8][..size];
            bytes.copy_from_slice(stored);
            if self.big_endian {
                bytes.reverse();
            }
            let number = match (Number::load(self.stored, bytes), self.affine) {
                (number, None) => number,
                (Number::Int(int), Some((scale, bias))) if !dtype.is_float() => {
                    Number::Int(int.saturating_mul(scale as i128).saturating_add(bias as i128))
                }
                (number, Some((scale, bias))) => Number::Float(number.float() * scale + bias),
            };
            number.store(dtype, out)?;
        }
        Ok(())
    }
}

impl Field for Packed {
    fn shape(&self) -> Shape {
        match self.extent.fixed_row() {
            Some(_) if self.extent.is_ragged => Shape::Ragged(self.layout.clone()),
            Some(shape) => Shape::Fixed(Layout { shape, ..self.layout }),
            None => Shape::List,
        }
    }

    fn unpacking(&self) -> Unpacking {
        Unpacking::ByName
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let data = match as_array(value) {
            Some((layout, bytes)) if layout.dtype == self.stored && !self.big_endian => bytes,
            _ => one_string(value)?,
        };
        let (found, needed) = (data.len(), self.layout.count() * self.stored.size());
        let (shape, stored) = (&self.layout.shape, self.stored.name());
        let Some(axis) = self.open_axis else {
            if found != needed {
                return Err(bad(format!(
                    "it has {found} bytes, but shape {shape:?} of {stored} needs {needed}; where \
                     the count varies, pass ragged=True or pad="
                )));
            }
            return self.convert(data, slot.bytes).map(|()| None);
        };
        if !found.is_multiple_of(needed) {
            return Err(bad(format!("its {found} bytes are no whole rows of {stored} {shape:?}")));
        }
        let mut layout = self.layout.clone();
        layout.shape.insert(axis, found / needed.max(1));
        let mut bytes = zeroed(layout.bytes())?;
        self.convert(data, &mut bytes)?;
        match slot.rows {
            Some(rows) => rows.extend_from_slice(&bytes),
            None => return self.extent.write((layout, bytes.into()), context, slot),
        }
        Ok(None)
    }
}

impl Packed {
    #[inline]
    fn convert(&self, data: &[u8], out: &mut [u8]) -> Result<(), FieldError> {
        match (self.stored, self.layout.dtype) {
            _ if self.big_endian => self.convert_each(data, out)?,
            (stored, dtype) if stored == dtype && self.affine.is_none() => {
                out.copy_from_slice(data)
            }
            (DType::Uint8, DType::Float32) => self.to_floats(data, out, |[x]| x.into()),
            (DType::Int8, DType::Float32) => self.to_floats(data, out, |[x]| (x as i8).into()),
            (DType::Uint16, DType::Float32) => {
                self.to_floats(data, out, |x| u16::from_le_bytes(x).into())
            }
            (DType::Int16, DType::Float32) => {
                self.to_floats(data, out, |x| i16::from_le_bytes(x).into())
            }
            (DType::Float32, DType::Float32) => self.to_floats(data, out, f32::from_le_bytes),
            _ => self.convert_each(data, out)?,
        }
        Ok(())
    }
}
