//! Decodes an output that has parts: each step of a window, and each column of a vector.

use std::any::Any;

use smallvec::smallvec;

use super::bound_field::BoundField;
use super::output::{Fallback, Parts, Steps};
use super::outputs::Values;
use crate::Result;
use crate::array::{DType, Layout, Number};
use crate::field::{Context, Item, Slot};
use crate::source::windows::{Column, Window};
use crate::source::{Names, Sample};

impl Steps {
    fn get(self, number: usize) -> usize {
        self.first.wrapping_add_signed(number as isize * self.by)
    }
}

fn as_window(sample: &dyn Sample) -> &Window {
    (sample as &dyn Any).downcast_ref().expect("only windows have steps")
}

impl BoundField {
    /// For a field that takes its layout from its values: that of the first step's.
    pub(super) fn stacked_layout(
        &self,
        parts: &Parts,
        sample: &dyn Sample,
        names: &Names,
    ) -> Option<Layout> {
        let (window, part) = (as_window(sample), &self.parts[0]);
        let of_array = |(column, _): (&Column, u64)| {
            let row = &column.values.row;
            Some(Layout {
                dtype: part.output.field.converts(row, column.parsed.is_some())?,
                shape: row.shape.clone(),
            })
        };
        let of_row = || {
            let (row, mut values): (_, Values) =
                (window.row(parts.steps?.first).ok()?, smallvec![None; names.count()]);
            row.values(names, &mut values).ok().and_then(|()| part.layout_in(&values))
        };
        let Layout { dtype, shape } =
            window.column(part.sources[0]).and_then(of_array).or_else(of_row)?;
        Layout::new(dtype, [parts.axes(), shape].concat())
    }

    pub(super) fn decode_parts(
        &self,
        parts: &Parts,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>> {
        let axes = usize::from(parts.steps.is_some()) + usize::from(parts.is_vector);
        // Without a layout for the batch, the first part says what is wrong.
        let layout = slot.layout.map(|own| Layout {
            dtype: own.dtype,
            shape: own.shape.get(axes..).unwrap_or(&[0]).into(),
        });
        let (size, mut items) = (layout.as_ref().map_or(0, Layout::bytes), Vec::new());
        let (count, width) = (parts.steps.map_or(1, |own| own.count), self.parts.len());
        let (mut left, mut copy) = (Vec::new(), Vec::new());
        for (number, part) in self.parts.iter().enumerate() {
            let out = slot.bytes.get_mut(number * size..).unwrap_or_default();
            let is_done = parts.steps.zip(layout.as_ref()).and_then(|(steps, layout)| {
                part.copy_steps(
                    as_window(context.sample),
                    steps,
                    layout,
                    (out, width * size),
                    &mut copy,
                )
            });
            left.extend(is_done.is_none().then_some((number, part)));
        }
        for step in (0..count).take_while(|_| !left.is_empty()) {
            let sample = parts
                .steps
                .map_or(Ok(context.sample), |own| as_window(context.sample).row(own.get(step)))?;
            let mut values: Values = smallvec![None; context.names.count()];
            sample.values(context.names, &mut values)?;
            for &(number, part) in &left {
                let (scratch, pictures) = (&mut *context.scratch, &mut *context.pictures);
                // Every step gets the same random numbers, and so an image's the same crop.
                let (rng, relations, names) = (context.rng.clone(), &part.relations, context.names);
                let mut own =
                    Context { sample, values: &values, names, rng, scratch, relations, pictures };
                let bytes = slot
                    .bytes
                    .get_mut((step * width + number) * size..)
                    .and_then(|own| own.get_mut(..size));
                let place =
                    Slot { layout: layout.as_ref(), bytes: bytes.unwrap_or_default(), rows: None };
                items.extend(part.decode(&values, &mut own, place)?);
            }
            context.scratch.end_sample();
        }
        Ok(layout.is_none().then_some(Item::List(items)))
    }

    /// The short way, from a window's array to places that are `stride` apart. With `None`, the steps
    /// must be decoded one by one, which also finds what is wrong with them.
    fn copy_steps(
        &self,
        window: &Window,
        steps: Steps,
        layout: &Layout,
        (out, stride): (&mut [u8], usize),
        copy: &mut Vec<u8>,
    ) -> Option<()> {
        let (Column { values, gaps, parsed }, first) = window.column(*self.sources.first()?)?;
        let dtype = self.output.field.converts(&values.row, parsed.is_some())?;
        let fits =
            (dtype, &values.row.shape) == (layout.dtype, &layout.shape) && layout.count() > 0;
        (fits && (dtype.is_float() || *parsed != Some(false))).then_some(())?;
        let dilation = window.geometry.dilation;
        let (first, by) =
            (first + steps.first as u64 * dilation, steps.by as i64 * dilation as i64);
        let (from, size) = (values.get(first, by, steps.count, copy), layout.bytes());
        convert((values.row.dtype, from), dtype, out, size, stride)?;
        let last = first.wrapping_add_signed(by * (steps.count as i64 - 1));
        let near = &gaps[gaps.partition_point(|gap| gap.row < first.min(last))..];
        for gap in near.iter().take_while(|gap| gap.row <= first.max(last)) {
            let distance = gap.row as i64 - first as i64;
            match &self.output.fallback {
                _ if distance % by != 0 => {}
                Fallback::Slot(default) if !gap.is_bad && self.sources.len() == 1 => {
                    out[(distance / by) as usize * stride..][..size].copy_from_slice(default)
                }
                _ => return None,
            }
        }
        self.presence.note_found();
        Some(())
    }
}

/// Writes runs of `size` bytes, `stride` apart. `None` if a number does not fit.
fn convert(
    (from, bytes): (DType, &[u8]),
    to: DType,
    out: &mut [u8],
    size: usize,
    stride: usize,
) -> Option<()> {
    let each = size / to.size() * from.size();
    let (each, size, stride) = match stride == size {
        true => (bytes.len(), bytes.len() / each * size, usize::MAX),
        false => (each, size, stride),
    };
    let runs = bytes.chunks_exact(each).zip(out.chunks_mut(stride));
    let mut runs = runs.map(|(bytes, out)| (bytes, &mut out[..size]));
    let narrowed = |bytes: &[u8; 8], out: &mut [u8]| {
        let wide = f64::from_le_bytes(*bytes);
        out[..4].copy_from_slice(&(wide as f32).to_le_bytes());
        (wide as f32).is_infinite() == wide.is_infinite()
    };
    let fits = match (from, to, size) {
        (DType::Float64, DType::Float32, 4) => {
            let pairs = bytes.as_chunks().0.iter().zip(out.chunks_mut(stride));
            pairs.fold(true, |fits, (bytes, out)| fits & narrowed(bytes, out))
        }
        (DType::Float64, DType::Float32, _) => runs.all(|(bytes, out)| {
            let pairs = bytes.as_chunks().0.iter().zip(out.chunks_exact_mut(4));
            pairs.fold(true, |fits, (bytes, out)| fits & narrowed(bytes, out))
        }),
        _ if from == to => {
            match size {
                4 => runs.for_each(|(bytes, out)| out[..4].copy_from_slice(&bytes[..4])),
                _ => runs.for_each(|(bytes, out)| out.copy_from_slice(bytes)),
            }
            true
        }
        _ if from.real() != from || to.real() != to => false,
        _ => runs.all(|(bytes, out)| {
            let mut pairs = bytes.chunks_exact(from.size()).zip(out.chunks_exact_mut(to.size()));
            pairs.all(|(bytes, out)| Number::load(from, bytes).store(to, out).is_ok())
        }),
    };
    fits.then_some(())
}
