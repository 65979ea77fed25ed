//! Values that are pixels already: an array, a .npy file, or bytes whose shape is given.

use std::borrow::Cow;

use serde::Deserialize;

use super::ImageError;
use crate::array::{DType, Layout};
use crate::error::Quoted;
use crate::format::npy::Npy;
use crate::format::signature::Signature;
use crate::runtime::memory::zeroed;

/// The height, the width or the channels of raw pixels.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "raw is (height, width, channels), each a number or the name of a feature"
)]
pub enum RawSide {
    Given(usize),
    Named(String),
}

type Raw<'a> = (Layout, Cow<'a, [u8]>);

/// `None` if `data` is an encoded image. `layout` is its own, if it is an array.
pub fn pixels_in<'a>(
    data: &'a [u8],
    layout: Option<&Layout>,
    sides: Option<&[RawSide; 3]>,
    named_sides: &[usize],
) -> Result<Option<Raw<'a>>, ImageError> {
    Ok(match (sides, layout) {
        (Some(sides), _) if layout.is_none_or(|own| own.dtype == DType::Uint8) => Some((
            given_layout(data, sides, named_sides)
                .map_err(|cause| ImageError::Corrupt("array", cause))?,
            data.into(),
        )),
        (_, Some(layout)) => Some((layout.clone(), data.into())),
        _ if Signature::of(data) == Some(Signature::Npy) => {
            let npy = Npy::parse(data)
                .map_err(|error| ImageError::Corrupt("array", error.to_string()))?;
            let mut pixels = zeroed(npy.layout.bytes())?;
            npy.copy_to(&mut pixels);
            Some((npy.layout, pixels.into()))
        }
        _ => None,
    })
}

fn given_layout(data: &[u8], sides: &[RawSide; 3], named: &[usize]) -> Result<Layout, String> {
    let mut named = named.iter().copied();
    let shape = sides.iter().map(|side| match side {
        RawSide::Given(number) => Ok(*number),
        RawSide::Named(name) => named.next().ok_or_else(|| {
            format!("raw= names {}, but there is no sample to hold it", Quoted(name.as_bytes()))
        }),
    });
    let shape = shape.collect::<Result<Vec<_>, _>>()?;
    if shape.iter().try_fold(1usize, |count, &side| count.checked_mul(side)) == Some(data.len()) {
        return Ok(Layout { dtype: DType::Uint8, shape });
    }
    let is_encoded = Signature::of(data).is_some_and(Signature::is_image);
    let advice = if is_encoded { "; an encoded image needs no raw=" } else { "" };
    Err(format!("it has {} bytes, which are not pixels of shape {shape:?}{advice}", data.len()))
}
