//! `Geometry`: an image output's original size, crop box and flip.

use super::{Context, Field, FieldError, Item, Shape, Slot};
use crate::array::DType;
use crate::image::{Frame, Placement};
use crate::source::Value;

const COLUMNS: usize = 7;

pub struct Geometry(pub Frame);

impl Field for Geometry {
    fn shape(&self) -> Shape {
        Shape::Fixed(self.0.layout(DType::Float32, &[COLUMNS]))
    }

    fn decode(
        &self,
        _: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let rows = slot.bytes.chunks_exact_mut(4 * COLUMNS);
        for (&Placement { image, view, size, flip, .. }, out) in
            context.followed(0)?.placements.iter().zip(rows)
        {
            let (top, height) = view.rows.extent(size.height);
            let (left, width) = view.columns.extent(size.width);
            let row =
                [image.height as f64, image.width as f64, top, left, height, width, flip.into()];
            out.copy_from_slice(row.map(|value| (value as f32).to_le_bytes()).as_flattened());
        }
        Ok(None)
    }
}
