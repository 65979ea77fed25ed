//! `ImageSize`: an image's sides, from its header.

use super::frames::Picture;
use super::{Context, Field, FieldError, Item, Shape, Slot};
use crate::array::{DType, Layout};
use crate::format::signature::Signature;
use crate::image::{Size, size_of_image};
use crate::source::Value;

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Shorter,
    Longer,
    Height,
    Width,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageSize {
    side: Option<Side>,
    exif_transpose: Option<bool>,
    #[serde(default)]
    lenient: bool,
    /// Whether the value is a list, whose first image counts.
    #[serde(default)]
    is_list: bool,
}

impl ImageSize {
    fn picture<'a>(&self, value: Value<'a>) -> Result<Picture<'a>, FieldError> {
        let first = if self.is_list { Picture::all(value)?.into_iter().next() } else { None };
        first.map_or_else(|| Picture::of(value), Ok)
    }
}

impl Field for ImageSize {
    fn shape(&self) -> Shape {
        let shape = if self.side.is_some() { vec![] } else { vec![2] };
        Shape::Fixed(Layout { dtype: DType::Int64, shape })
    }

    fn needs_middle(&self, value: Value, cut_to: u64) -> bool {
        let Ok(Picture { data, is_upright, .. }) = self.picture(value) else { return true };
        let has_all_in_header = match Signature::of(data) {
            Some(Signature::Jpeg) => true,
            // Their EXIF may follow the pixels.
            Some(Signature::Png | Signature::Webp) => !self.exif_transpose.unwrap_or(is_upright),
            _ => false,
        };
        data.len() as u64 == cut_to && (self.lenient || !has_all_in_header)
    }

    fn decode(
        &self,
        value: Value,
        _: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let Picture { raw, data, is_upright } = self.picture(value)?;
        let is_turned = self.exif_transpose.unwrap_or(is_upright);
        let Size { height, width } = size_of_image(data, raw.as_deref(), is_turned, self.lenient)?;
        let first = match self.side {
            Some(Side::Shorter) => height.min(width),
            Some(Side::Longer) => height.max(width),
            Some(Side::Width) => width,
            Some(Side::Height) | None => height,
        };
        for (out, side) in slot.bytes.as_chunks_mut().0.iter_mut().zip([first, width]) {
            *out = (side as i64).to_le_bytes();
        }
        Ok(None)
    }
}
