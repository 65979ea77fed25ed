//! `Mask`: class ids under an image output's crop and flip.

use super::frames::{Picture, Pixels};
use super::{Context, Field, FieldError, Item, Number, Shape, Slot, bad};
use crate::array::{DType, Layout};
use crate::error::require;
use crate::image::{Frame, Labels, OwnArray, Placement, Size, pixels_in};
use crate::runtime::memory::zeroed;
use crate::source::Value;
use crate::{Error, Result};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaskOptions {
    dtype: DType,
    fill: i64,
    ragged: bool,
}

pub struct Mask {
    frame: Frame,
    dtype: DType,
    /// One element, for where the image does not reach.
    fill: Vec<u8>,
}

impl Mask {
    pub fn new(
        MaskOptions { dtype, fill: id, ragged }: MaskOptions,
        leader: Frame,
    ) -> Result<Mask> {
        let frame = leader.for_follower(ragged)?;
        let mut fill = vec![0; dtype.size()];
        require(dtype.range().is_some(), "Mask needs an integer dtype")?;
        if Number::Int(id.into()).store(dtype, &mut fill).is_err() {
            return Err(Error::invalid(format!("fill={id} does not fit dtype {}", dtype.name())));
        }
        Ok(Mask { frame, dtype, fill })
    }

    fn write(
        &self,
        labels: &Labels,
        placement: &Placement,
        out: &mut [u8],
    ) -> Result<(), FieldError> {
        let (Placement { image, size, .. }, element) = (*placement, self.dtype.size());
        if labels.size != image {
            let Size { height, width } = labels.size;
            return Err(bad(format!(
                "the mask has {width} x {height} pixels, but its image has {} x {}",
                image.width, image.height
            )));
        }
        if placement.target() != size.rect() {
            out.chunks_exact_mut(element).for_each(|out| out.copy_from_slice(&self.fill));
        }
        labels.crop(placement, |y, left, ids| {
            let out = &mut out[(y * size.width + left) * element..];
            let greatest = ids.iter().copied().max().unwrap_or(0);
            Number::Int(greatest.into()).store(self.dtype, &mut [0; 8][..element])?;
            match element {
                1 => widen::<1>(ids, out),
                2 => widen::<2>(ids, out),
                4 => widen::<4>(ids, out),
                _ => widen::<8>(ids, out),
            }
            Ok(())
        })
    }
}

fn labels(
    Picture { raw: layout, data, .. }: &Picture,
    turns_upright: bool,
) -> Result<Labels, FieldError> {
    let Some((layout, bytes)) = pixels_in(data, layout.as_deref(), None, &[])? else {
        return Ok(Labels::decode(data, turns_upright)?);
    };
    let numbers = bytes.chunks_exact(layout.dtype.size());
    let ids = numbers.map(|one| Number::load(layout.dtype, one).float());
    match layout.shape[..] {
        [height, width] | [height, width, 1]
            if layout.dtype.range().is_some()
                && ids.clone().all(|id| f64::from(id as u16) == id) =>
        {
            Ok(Labels::from_ids(Size { height, width }, ids.map(|id| id as u16)))
        }
        _ => Err(bad(format!("it is {layout}, not (H, W) of ids from 0 to 65535"))),
    }
}

fn widen<const BYTES: usize>(ids: &[u16], out: &mut [u8]) {
    for (out, &id) in out.as_chunks_mut::<BYTES>().0.iter_mut().zip(ids) {
        out.copy_from_slice(&u64::from(id).to_le_bytes()[..BYTES]);
    }
}

impl Field for Mask {
    fn shape(&self) -> Shape {
        self.column()
    }

    fn layout_in_bucket(&self, size: Size) -> Option<Layout> {
        self.frame.is_bucketed.then(|| self.sample_layout(size))
    }

    fn example_layout(&self) -> Option<Layout> {
        Some(self.layout_at(Size { height: 8, width: 8 }))
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let size = match self.frame.is_bucketed {
            true => Some(context.followed(0)?.placements[0].size),
            false => self.frame.size,
        };
        self.render_all(value, size, context, slot)
    }
}

impl Pixels for Mask {
    fn frame(&self) -> Frame {
        self.frame
    }

    fn layout_at(&self, size: Size) -> Layout {
        self.frame.layout(self.dtype, &[size.height, size.width])
    }

    fn render(
        &self,
        picture: &Picture,
        number: usize,
        size: Option<Size>,
        context: &mut Context,
        out: &mut [u8],
    ) -> Result<Option<OwnArray>, FieldError> {
        let image = context.followed(number)?;
        let labels = labels(picture, self.frame.exif_transpose.unwrap_or(picture.is_upright))?;
        let layout = self.layout_at(image.placements[0].size);
        let mut own = size.is_none().then(|| zeroed(layout.bytes())).transpose()?;
        let each = layout.bytes() / image.placements.len();
        let views = own.as_deref_mut().unwrap_or(out).chunks_exact_mut(each);
        for (view, (placement, out)) in image.placements.iter().zip(views).enumerate() {
            self.write(&labels, placement, out)?;
            let size = placement.size;
            image.warps_of(view).for_each(|warp| warp.repeat(size, size, out, &self.fill));
        }
        Ok(own.map(|bytes| (layout, bytes)))
    }
}
