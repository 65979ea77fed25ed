//! Joins the arrays of a batch that differ in shape: padded to the largest, or end to end.

use std::sync::{Arc, Mutex};

use super::batch::Column;
use super::buffers::Pool;
use super::ragged::Ragged;
use crate::array::{DType, Layout, Number, copy_padded};
use crate::field::{Field, FieldError, Item, misfit, pad_of, stored_pad};
use crate::runtime::process::lock;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub enum Joining {
    Padded(Number),
    Ragged,
}

impl Joining {
    /// From "ragged", or the padding as text.
    pub fn parse(text: &str) -> Result<Joining> {
        Ok(match text {
            "ragged" => Joining::Ragged,
            pad => Joining::Padded(pad_of(Some(pad.into()))?.expect("it was given")),
        })
    }

    fn fits(self, own: &Layout, usual: &Layout) -> bool {
        let is_alike = own.dtype == usual.dtype && own.shape.len() == usual.shape.len();
        match self {
            _ if is_empty(own) && !usual.shape.is_empty() => true,
            Joining::Padded(_) => is_alike,
            Joining::Ragged => is_alike && own.shape[1..] == usual.shape[1..],
        }
    }

    /// The first that another one fits, so that one odd sample is the bad one.
    fn usual<'a>(self, layouts: &[(usize, &'a Layout)]) -> Option<&'a Layout> {
        const TRIED: usize = 8;
        let telling = layouts.iter().filter(|(_, own)| !is_empty(own));
        let has_twin = |(at, own): &&(usize, &Layout)| {
            telling.clone().any(|(other, layout)| other != at && self.fits(layout, own))
        };
        let found = telling.clone().take(TRIED).find(has_twin).or(telling.clone().next());
        found.or(layouts.iter().max_by_key(|(_, own)| own.shape.len())).map(|own| own.1)
    }

    /// The places whose arrays cannot be joined with the others, and why.
    pub fn misfits(self, items: &[Option<Item>]) -> Vec<(usize, String)> {
        let layouts = layouts(items);
        let Some(usual) = self.usual(&layouts) else { return Vec::new() };
        let odd = layouts.iter().filter(|(_, own)| !self.fits(own, usual));
        let causes = odd.map(|&(at, own)| match misfit(own, usual) {
            FieldError::Misfit(cause) => (at, cause),
            _ => unreachable!("it is a misfit"),
        });
        causes.collect()
    }

    /// `items` has no misfits. A place without an array is a bad sample's, and gets no values.
    /// `earlier` lends a batch of nothing but empty lists the type of those before it.
    pub fn join(
        self,
        items: &[Option<Item>],
        field: &dyn Field,
        earlier: &Mutex<Option<Layout>>,
        pool: &Arc<Pool>,
    ) -> Result<Column> {
        let layouts = layouts(items);
        let nothing = Layout { dtype: DType::Uint8, shape: vec![0] };
        let mut layout = self.usual(&layouts).unwrap_or(&nothing).clone();
        match (&mut *lock(earlier), is_empty(&layout)) {
            (Some(known), true) => layout.clone_from(known),
            (known @ None, false) if !layout.shape.is_empty() => {
                let own = known.insert(layout.clone());
                let is_open = |axis: usize| axis == 0 || matches!(self, Joining::Padded(_));
                own.shape
                    .iter_mut()
                    .enumerate()
                    .for_each(|(axis, n)| *n *= usize::from(!is_open(axis)));
            }
            _ => {}
        }
        let arrays = items.iter().map(|item| match item {
            Some(Item::Array(own, bytes)) => (&own.shape[..], &bytes[..]),
            _ => (&[0][..], &[][..]),
        });
        let too_large = || Error::OutOfMemory("a padded batch would not fit into memory".into());
        let pad = match (self, field.padding()) {
            (Joining::Ragged, _) => {
                let mut rows = Ragged::new(items.len());
                for (span, (_, bytes)) in rows.spans.iter_mut().zip(arrays) {
                    *span = rows.values.len()..rows.values.len() + bytes.len();
                    rows.values.extend_from_slice(bytes);
                }
                layout.shape.remove(0);
                return Ok(Column::Ragged { layout, rows });
            }
            (_, Some(own)) => own.into(),
            (Joining::Padded(pad), _) => stored_pad(pad, layout.dtype)?,
        };
        for (_, own) in &layouts {
            layout.shape.iter_mut().zip(&own.shape).for_each(|(most, &own)| *most = own.max(*most));
        }
        let size = Layout::new(layout.dtype, layout.shape.clone()).ok_or_else(too_large)?.bytes();
        // Sizes come in steps, so that a later batch can use the buffer again.
        let bytes = size.checked_mul(items.len()).ok_or_else(too_large)?;
        let mut buffer = pool.take(bytes.next_multiple_of((bytes / 8).next_power_of_two()))?;
        for (array, out) in arrays.zip(buffer.bytes_mut().chunks_exact_mut(size.max(1))) {
            copy_padded(array, (&layout.shape, &mut out[..size]), &pad);
        }
        Ok(Column::Array { layout, buffer })
    }
}

/// An empty list has no type, and no rows to tell their shape.
fn is_empty(layout: &Layout) -> bool {
    layout.shape.first() == Some(&0)
}

fn layouts(items: &[Option<Item>]) -> Vec<(usize, &Layout)> {
    let arrays = items.iter().enumerate().filter_map(|(at, item)| match item {
        Some(Item::Array(layout, _)) => Some((at, layout)),
        _ => None,
    });
    arrays.collect()
}
