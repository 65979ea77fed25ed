//! `Boxes`: bounding boxes and their labels, under an image output's crop, flips and warps.

use std::sync::Arc;

use super::arrangement::ROW_ADVICE;
use super::frames::Choice;
use super::numbers::{self, NumberOptions};
use super::stored::TEXT_ADVICE;
use super::{Context, Field, FieldError, Item, Shape, Slot, Unpacking, bad, unpacked};
use crate::Result;
use crate::array::{DType, Layout};
use crate::error::Quoted;
use crate::image::{Affine, Placement, Size};
use crate::source::Value;

const NAMES_ADVICE: &str = "; labels that are names need labels=Int(..., classes=[...])";

/// Left, top, right and bottom.
type Corners = [f64; 4];

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Xyxy,
    Xywh,
    Cxcywh,
    Yxyx,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoxOptions {
    /// For rows of float64, from its own value and from each of `others`.
    coordinates: NumberOptions,
    /// The names of three more lists, if each coordinate has its own.
    others: Vec<String>,
    /// A name, and options for rows of int64.
    labels: Option<(String, NumberOptions)>,
    format: Format,
    normalized: Option<bool>,
    /// Whether to tell which of the boxes, or of the clip's frames, are left.
    gives_kept: bool,
    has_views: bool,
    /// Whether there is one box for each stored frame of a clip.
    per_frame: bool,
}

pub struct Boxes {
    coordinates: Arc<dyn Field>,
    labels: Option<Arc<dyn Field>>,
    /// Those of the other lists, and then that of the labels.
    names: Vec<String>,
    format: Format,
    normalized: Option<bool>,
    gives_kept: bool,
    has_views: bool,
    per_frame: bool,
}

impl Boxes {
    pub fn new(options: BoxOptions) -> Result<Boxes> {
        let BoxOptions { coordinates, others, labels, format, normalized, .. } = options;
        let BoxOptions { gives_kept, has_views, per_frame, .. } = options;
        let (name, labels) = labels.unzip();
        Ok(Boxes {
            coordinates: numbers::floats(coordinates)?,
            labels: labels.map(numbers::ints).transpose()?,
            names: others.into_iter().chain(name).collect(),
            format,
            normalized,
            gives_kept,
            has_views,
            per_frame,
        })
    }

    /// What `field` gives for the `number`th of the other names.
    fn other<T: bytemuck::Pod>(
        &self,
        (field, number): (&dyn Field, usize),
        count: usize,
        context: &mut Context,
    ) -> Result<Vec<T>, FieldError> {
        let name = self.names[number].as_bytes();
        let value = context.values[context.relations.also_read[number]];
        let found = value.map(|value| {
            let content = unpacked(name, value, Unpacking::ByContent)?;
            rows(field, content.as_deref().map_or(value, Value::Bytes), context)
        });
        let names = || {
            FieldError::Missing(format!("it is missing, and {}", context.sample.describe_names()))
        };
        let cause = match found.unwrap_or_else(|| Err(names())) {
            Ok(all) if all.len() == count => return Ok(all),
            Ok(all) => format!("it has {} values for {count} boxes", all.len()),
            Err(FieldError::Missing(_)) if count == 0 => return Ok(Vec::new()),
            Err(
                FieldError::Bad(cause) | FieldError::Missing(cause) | FieldError::Misfit(cause),
            ) => cause,
            Err(error) => return Err(error),
        };
        let is_labels = self.labels.is_some() && number + 1 == self.names.len();
        let what = if is_labels { "the labels in" } else { "the coordinates in" };
        Err(bad(format!("{what} {}: {cause}", Quoted(name))))
    }

    fn stored(&self, value: Value, context: &mut Context) -> Result<Vec<Corners>, FieldError> {
        let own: Vec<f64> = rows(&*self.coordinates, value, context)?;
        if self.names.len() < 3 {
            return Ok(own.as_chunks().0.to_vec());
        }
        let mut list = |number| self.other::<f64>((&*self.coordinates, number), own.len(), context);
        let (b, c, d) = (list(0)?, list(1)?, list(2)?);
        Ok((0..own.len()).map(|at| [own[at], b[at], c[at], d[at]]).collect())
    }

    fn in_pixels(&self, stored: Vec<Corners>, image: Size) -> Result<Vec<Corners>, FieldError> {
        let all = stored.as_flattened();
        let most = all.iter().copied().fold(0.0, f64::max);
        let is_normalized = self.normalized.unwrap_or(self.names.len() >= 3);
        if !all.iter().all(|own| own.is_finite()) {
            return Err(bad("a coordinate is not finite"));
        } else if self.normalized.is_none() && most > 0.0 && is_normalized != (most <= 1.5) {
            return Err(bad(format!(
                "its largest coordinate is {most}; pass normalized=True if they go from 0 to 1, \
                 and normalized=False if they are pixels"
            )));
        }
        let [x, y] =
            if is_normalized { [image.width as f64, image.height as f64] } else { [1.0; 2] };
        let each = stored.iter().map(|&[a, b, c, d]| {
            let [left, top, right, bottom] = match self.format {
                Format::Xyxy => [a, b, c, d],
                Format::Xywh => [a, b, a + c, b + d],
                Format::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
                Format::Yxyx => [b, a, d, c],
            };
            match left <= right && top <= bottom {
                true => Ok([left * x, top * y, right * x, bottom * y]),
                false => Err(bad(format!(
                    "the box {:?} ends before it begins; check format=",
                    [a, b, c, d]
                ))),
            }
        });
        each.collect()
    }
}

fn rows<T: bytemuck::Pod>(
    field: &dyn Field,
    value: Value,
    context: &mut Context,
) -> Result<Vec<T>, FieldError> {
    let mut rows = Vec::new();
    let slot = Slot { layout: None, bytes: &mut [], rows: Some(&mut rows) };
    // Advice for fields of numbers would mislead here.
    match field.decode(value, context, slot) {
        Ok(_) => Ok(bytemuck::pod_collect_to_vec(&rows)),
        Err(FieldError::Misfit(cause)) => Err(FieldError::Misfit(cause.replace(ROW_ADVICE, ""))),
        Err(FieldError::Bad(cause)) => Err(bad(cause.replace(TEXT_ADVICE, NAMES_ADVICE))),
        Err(error) => Err(error),
    }
}

/// `None` if nothing is left of it.
fn placed<'a>(
    [left, top, right, bottom]: Corners,
    &Placement { view, size, flip, vflip, .. }: &Placement,
    mut warps: impl Iterator<Item = &'a Affine>,
) -> Option<Corners> {
    let [left, right] = view.columns.place([left, right], size.width, flip);
    let [top, bottom] = view.rows.place([top, bottom], size.height, vflip);
    let whole = |own: Corners| {
        Some(own).filter(|own| {
            own.map(|x| x as f32)[0] < own[2] as f32 && (own[1] as f32) < own[3] as f32
        })
    };
    warps.try_fold(whole([left, top, right, bottom])?, |[left, top, right, bottom], warp| {
        let corners = [[left, top], [right, top], [left, bottom], [right, bottom]];
        let corners = corners.map(|own| warp.forward(own));
        let edge = |axis: usize, pick: fn(f64, f64) -> f64| {
            let side = [size.width, size.height][axis] as f64;
            corners.iter().fold(corners[0][axis], |all, own| pick(all, own[axis])).clamp(0.0, side)
        };
        whole([edge(0, f64::min), edge(1, f64::min), edge(0, f64::max), edge(1, f64::max)])
    })
}

fn array<T: bytemuck::Pod>(dtype: DType, row: &[usize], rows: &[T]) -> Item {
    let shape = [&[rows.len()], row].concat();
    Item::Array(Layout { dtype, shape }, bytemuck::cast_slice(rows).into())
}

impl Field for Boxes {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn path(&self) -> &[String] {
        self.coordinates.path()
    }

    fn also_reads(&self) -> Vec<Vec<u8>> {
        self.names.iter().map(|name| name.as_bytes().into()).collect()
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        _: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let stored = self.stored(value, context)?;
        let labels = self.labels.as_deref().map(|own| (own, self.names.len() - 1));
        let labels = labels.map(|own| self.other::<i64>(own, stored.len(), context)).transpose()?;
        let clip = self.per_frame.then(|| Choice::followed(context, stored.len())).transpose()?;
        let chosen: Vec<_> = match clip.flatten() {
            Some(clip) => clip.steps().collect(),
            None => (0..stored.len()).collect(),
        };
        let image = context.followed(0)?;
        let all = self.in_pixels(stored, image.placements[0].image)?;
        let mut views = image.placements.iter().enumerate().map(|(view, placement)| {
            let each = chosen.iter().zip(0i64..).filter_map(|(&own, at)| {
                Some((placed(all[own], placement, image.warps_of(view))?.map(|x| x as f32), at))
            });
            let (boxes, kept): (Vec<_>, Vec<_>) = each.unzip();
            let mut entries = vec![("boxes", array(DType::Float32, &[4], &boxes))];
            if let Some(labels) = &labels {
                let own = Vec::from_iter(kept.iter().map(|&at| labels[chosen[at as usize]]));
                entries.push(("labels", array(DType::Int64, &[], &own)));
            }
            entries.extend(self.gives_kept.then(|| ("kept", array(DType::Int64, &[], &kept))));
            Item::Dict(entries)
        });
        Ok(if self.has_views { Some(Item::List(views.collect())) } else { views.next() })
    }
}
