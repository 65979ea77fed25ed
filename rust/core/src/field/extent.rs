//! The shape that the caller asks of an array, and how one of another shape is brought to it.

use std::borrow::Cow;

use super::{Context, FieldError, Item, Number, Slot, bad};
use crate::array::{DType, Layout, copy_padded};
use crate::runtime::memory::zeroed;
use crate::{Error, Result};

pub struct Extent {
    /// A sample's, or if it is ragged a row's. An axis that is `None` keeps its length.
    pub shape: Option<Vec<Option<usize>>>,
    pub pad: Option<Number>,
    pub is_ragged: bool,
}

/// As text, which can also be a NaN.
pub fn pad_of(text: Option<String>) -> Result<Option<Number>> {
    let not_a_number = || Error::Mistyped("pad must be a number".into());
    text.map(|pad| Number::parse(&pad).ok_or_else(not_a_number)).transpose()
}

/// `pad` as one element.
pub fn stored_pad(pad: Number, dtype: DType) -> Result<Vec<u8>> {
    let (mut bytes, real) = (vec![0; dtype.size()], dtype.real());
    match pad.store(real, &mut bytes[..real.size()]) {
        Ok(()) => Ok(bytes),
        Err(_) => Err(Error::invalid(format!("pad does not fit the dtype {}", dtype.name()))),
    }
}

impl Extent {
    pub fn new(
        shape: Option<Vec<Option<usize>>>,
        pad: Option<Number>,
        is_ragged: bool,
    ) -> Result<Self> {
        let extent = Extent { shape, pad, is_ragged };
        let has_open_axis = extent.shape.iter().flatten().any(Option::is_none);
        let lengths = extent.shape.iter().flatten().flatten().copied();
        Err(Error::invalid(if Layout::new(DType::Complex128, lengths.collect()).is_none() {
            "shape is too large"
        } else if has_open_axis && is_ragged {
            "with ragged=True, shape is that of one row, and has no None"
        } else if has_open_axis && pad.is_none() {
            "None in shape needs pad=, the number with which to pad to a batch's longest"
        } else if is_ragged && extent.fixed_row().is_some_and(|row| row.contains(&0)) {
            "with ragged=True, shape is that of one row, which cannot be empty"
        } else {
            return Ok(extent);
        }))
    }

    /// The lengths, if all are given.
    pub fn fixed_row(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().copied().collect()
    }

    /// Whether only its batch tells the shape.
    pub fn is_uneven(&self) -> bool {
        self.is_ragged || self.pad.is_some() && self.fixed_row().is_none()
    }

    /// What an array of shape `own` becomes, before it meets the rest of its batch.
    pub fn shape_of(&self, own: &[usize]) -> Result<Vec<usize>, FieldError> {
        let Some(wanted) = &self.shape else {
            return match own.is_empty() && self.is_ragged {
                true => Ok(vec![1]),
                false => Ok(own.into()),
            };
        };
        let axes = Vec::from_iter(self.is_ragged.then_some(&None).into_iter().chain(wanted));
        // An empty list says nothing of its rows.
        if own == [0] && axes.len() > 1 && (self.pad.is_some() || self.is_ragged) {
            return Ok(axes.iter().map(|axis| axis.unwrap_or(0)).collect());
        }
        let shape = Vec::from_iter(axes.iter().zip(own).map(|(axis, &own)| axis.unwrap_or(own)));
        if axes.len() != own.len() {
            let (found, needed) = (own.len(), axes.len());
            Err(bad(format!("its shape {own:?} has {found} axes, but shape= needs {needed}")))
        } else if shape != own && self.pad.is_none() {
            Err(FieldError::Misfit(format!(
                "its shape is {own:?}, not {shape:?}; where shapes vary, pass pad= or ragged=True"
            )))
        } else {
            Ok(shape)
        }
    }

    /// Writes the array into the slot, or if the field has none, gives it as an item.
    pub fn write(
        &self,
        (layout, data): (Layout, Cow<[u8]>),
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let fitted = Layout::new(layout.dtype, self.shape_of(&layout.shape)?);
        let fitted = fitted.ok_or_else(|| bad("it is too large"))?;
        context.note_shape(|| {
            let own = layout.shape.iter().chain(std::iter::repeat(&usize::MAX));
            fitted.shape.iter().zip(own).map(|(a, b)| *a.min(b)).collect()
        });
        let is_padded = fitted.shape != layout.shape && !layout.shape.is_empty();
        let pad = self.pad.filter(|_| is_padded).map(|pad| stored_pad(pad, layout.dtype));
        let pad = pad.transpose().map_err(|error| FieldError::Other(error.into()))?;
        let copy = |out: &mut [u8]| match &pad {
            Some(pad) => copy_padded((&layout.shape, &data), (&fitted.shape, out), pad),
            None => out.copy_from_slice(&data),
        };
        match slot.layout {
            Some(batch) if *batch != fitted => Err(misfit(&fitted, batch)),
            Some(_) => {
                copy(slot.bytes);
                Ok(None)
            }
            None => {
                let mut bytes = zeroed(fitted.bytes())?;
                copy(&mut bytes);
                Ok(Some(Item::Array(fitted, bytes)))
            }
        }
    }
}

/// For an array that cannot share a batch with one of the layout `usual`.
pub fn misfit(own: &Layout, usual: &Layout) -> FieldError {
    let advice = match own.dtype == usual.dtype {
        false => "; pass dtype=",
        true if own.shape.len() != usual.shape.len() => "; give them the same axes with apply=",
        true => "; where shapes vary, pass pad=, or if only the first axis does, ragged=True",
    };
    FieldError::Misfit(format!("its dtype and shape are {own}, but its batch has {usual}{advice}"))
}
