//! Fields: a value in, one slot of a batch out.

mod arrangement;
mod array;
mod audio;
mod boxes;
mod classes;
mod extent;
mod frames;
mod geometry;
mod image;
mod image_size;
mod json;
mod key;
mod lists;
mod mask;
pub(crate) mod near_names;
mod number;
mod numbers;
mod packed;
mod per_step;
mod shape;
mod stacked;
mod stored;
mod strings;
mod unpack;

use std::fmt::Display;
use std::sync::Arc;

pub(crate) use extent::{misfit, pad_of, stored_pad};
pub use stacked::stacked;
pub use stored::one_string;
use stored::{advice, each_string};
pub use unpack::unpacked;

pub(crate) use crate::array::Number;
use crate::array::{DType, Layout};
use crate::format::example::Kind;
use crate::format::json::JsonValue;
use crate::image::{CachedCrop, CropFunction, Frame, Rendered, Scratch, Size, Transform};
use crate::options::parse;
use crate::runtime::memory::OutOfMemory;
use crate::sampler::Rng;
use crate::source::{Names, Sample, Value};
use crate::{Error, Result};

/// What some kinds of field take beside their options.
#[derive(Default)]
pub struct Extras {
    pub function: Option<CropFunction>,
    /// That of the image which the field follows.
    pub frame: Option<Frame>,
}

/// It takes the options as JSON.
type Build = fn(&str, Extras) -> Result<Arc<dyn Field>>;

const TYPES: &[(&str, Build)] = &[
    ("Array", |options, _| Ok(Arc::new(array::Array::new(parse(options)?)?))),
    ("Audio", |options, _| Ok(Arc::new(audio::Audio::new(parse(options)?)?))),
    ("Boxes", |options, _| Ok(Arc::new(boxes::Boxes::new(parse(options)?)?))),
    ("Bytes", |options, _| Ok(Arc::new(strings::Strings::new(parse(options)?, false)?))),
    ("Duration", |_, _| Ok(Arc::new(audio::Duration))),
    ("Float", |options, _| numbers::floats(parse(options)?)),
    ("Geometry", |_, extras| Ok(Arc::new(geometry::Geometry(flat(extras)?)))),
    ("Image", |options, Extras { function, frame }| {
        Ok(Arc::new(match frame {
            Some(leader) => Transform::following(parse(options)?, function, leader)?,
            None => Transform::new(parse(options)?, function)?,
        }))
    }),
    ("ImageSize", |options, _| Ok(Arc::new(parse::<image_size::ImageSize>(options)?))),
    ("Int", |options, _| numbers::ints(parse(options)?)),
    ("Json", |_, _| Ok(Arc::new(json::Json))),
    ("Key", |_, _| Ok(Arc::new(key::Key))),
    ("Mask", |options, extras| {
        Ok(Arc::new(mask::Mask::new(parse(options)?, extras.frame.unwrap_or_default())?))
    }),
    ("Packed", |options, _| Ok(Arc::new(packed::Packed::new(parse(options)?)?))),
    ("Shape", |options, _| Ok(Arc::new(parse::<shape::ShapeOf>(options)?))),
    ("Text", |options, _| Ok(Arc::new(strings::Strings::new(parse(options)?, true)?))),
];

pub fn build(kind: &str, options: &str, extras: Extras) -> Result<Arc<dyn Field>> {
    let unknown = || Error::invalid(format!("there is no field type {kind}"));
    let (_, build) = TYPES.iter().find(|&&(own, _)| own == kind).ok_or_else(unknown)?;
    build(options, extras)
}

/// `inner` gives all the steps of a value, of which this takes those of a clip's `frames`.
pub fn per_step(inner: Arc<dyn Field>, frames: usize) -> Arc<dyn Field> {
    Arc::new(per_step::PerStep { inner, frames })
}

/// The frame of an image that `Geometry` can describe.
fn flat(extras: Extras) -> Result<Frame> {
    match extras.frame.unwrap_or_default() {
        Frame { is_warped: true, .. } => Err(Error::invalid(
            "Geometry's seven floats have no place for the shears, shifts and rotations of \
             RandAugment and TrivialAugmentWide; use ColorJitter there, or Boxes or a Mask",
        )),
        Frame { has_vflip: true, .. } => Err(Error::invalid(
            "Geometry's seven floats have no place for vflip; flip in map=, or use a Mask",
        )),
        frame => Ok(frame),
    }
}

pub trait Field: Send + Sync {
    fn shape(&self) -> Shape;

    /// For [`Shape::Inferred`]: the layout that `value` would have.
    fn layout_of(&self, _value: Value) -> Option<Layout> {
        None
    }

    /// For [`Shape::Inferred`], if the batch's bucket tells the layout.
    fn layout_in_bucket(&self, _size: Size) -> Option<Layout> {
        None
    }

    /// Whether it gives arrays in their own shape, so that a copy of one must be an array too.
    fn keeps_shape(&self) -> bool {
        false
    }

    /// For [`Shape::List`]: whether an item may be far larger than its stored value.
    fn expands(&self) -> bool {
        self.example_layout().is_some()
    }

    /// Whether it reads the shape of the output that it follows, and not its crop.
    fn measures(&self) -> bool {
        false
    }

    /// What padding is stored as, where that is not the number itself.
    fn padding(&self) -> Option<&[u8]> {
        None
    }

    fn unpacking(&self) -> Unpacking {
        Unpacking::ByContent
    }

    /// For a field of pixels: the layout that an image would have, whatever its size.
    fn example_layout(&self) -> Option<Layout> {
        None
    }

    /// For [`Shape::Ragged`]: the kind of list whose values make its rows just as they are.
    fn verbatim(&self) -> Option<Kind> {
        None
    }

    /// If it would only convert each number of a value with this layout: the type that it gives.
    /// The number of a table's cell is `parsed`.
    fn converts(&self, _layout: &Layout, _parsed: bool) -> Option<DType> {
        None
    }

    /// The steps into a JSON value at which it reads.
    fn path(&self) -> &[String] {
        &[]
    }

    /// The names of values that it reads beside its own, through [`Relations::also_read`].
    fn also_reads(&self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// Whether it may give a wrong result for `value`, which has lost its middle if it has exactly
    /// `cut_to` bytes. See [`Names::ends`].
    fn needs_middle(&self, _value: Value, _cut_to: u64) -> bool {
        true
    }

    /// For a field that crops an image.
    fn frame(&self) -> Option<Frame> {
        None
    }

    /// Writes all of `slot`, or appends to its rows, or for a list gives the item.
    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError>;
}

/// When a value that is compressed by itself is decompressed for a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Unpacking {
    Never,
    /// For raw bytes, which may begin with anything.
    ByName,
    ByContent,
}

/// What a field makes in a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One array, with this layout for each sample.
    Fixed(Layout),
    /// One array, whose layout the batch's first samples tell.
    Inferred,
    /// One array of all the samples' rows, each with this layout, and where each sample's begin.
    Ragged(Layout),
    List,
    /// Like `Ragged`, with a list for the array. Each sample gives an [`Item::List`].
    RaggedList,
}

pub struct Context<'a, 's> {
    pub sample: &'a dyn Sample,
    /// All that the outputs read of it.
    pub values: &'a [Option<Value<'a>>],
    pub names: &'a Names,
    /// This sample's own random numbers for this output.
    pub rng: Rng,
    pub scratch: &'a mut Scratch,
    pub relations: &'a Relations,
    pub pictures: &'a mut Pictures<'s>,
}

impl Context<'_, '_> {
    /// This output's before padding, if another asks for that. The first call counts.
    #[inline]
    pub fn note_shape(&mut self, shape: impl FnOnce() -> Vec<usize>) {
        if self.relations.is_measured {
            self.pictures.shapes.push((self.relations.number, Some(shape())));
        }
    }

    /// The image that this output follows, or the `number`th of those.
    pub fn followed(&self, number: usize) -> Result<&Rendered, FieldError> {
        self.pictures.image(self.relations.leader.unwrap_or(usize::MAX), number)
    }
}

impl Pictures<'_> {
    /// The `number`th image of an output, or its only one.
    fn image(&self, output: usize, number: usize) -> Result<&Rendered, FieldError> {
        let all = self.rendered.iter().filter(|own| own.0 == output);
        let missing = || FieldError::Missing("the image that it follows is missing".into());
        all.take(number + 1).last().map(|own| &own.1).ok_or_else(missing)
    }
}

/// How one output stands to the others.
#[derive(Default)]
pub struct Relations {
    pub number: usize,
    /// Where among the values those of [`Field::also_reads`] are.
    pub also_read: Vec<usize>,
    /// Whether another output decodes an image from one of the same names.
    pub is_shared: bool,
    pub is_followed: bool,
    pub is_measured: bool,
    /// The output whose crop this one follows, or whose shape it gives.
    pub leader: Option<usize>,
}

/// What the images of one sample are given beside their bytes, and what they leave.
#[derive(Default)]
pub struct Pictures<'a> {
    /// From an earlier epoch: one for each output, or none at all.
    pub crops: &'a [Option<CachedCrop>],
    pub wants_crops: bool,
    /// By output: those that are followed, or have made a crop for the cache.
    pub rendered: Vec<(usize, Rendered)>,
    /// By output: the steps that were taken of a list of images.
    pub choices: Vec<(usize, frames::Choice)>,
    /// By output: the shapes of those that are measured. A default has none.
    pub shapes: Vec<(usize, Option<Vec<usize>>)>,
}

/// One sample's part of a batch array, aligned for its type. A list has an empty one.
pub struct Slot<'a> {
    pub layout: Option<&'a Layout>,
    pub bytes: &'a mut [u8],
    /// For [`Shape::Ragged`]: the rows of the samples before.
    pub rows: Option<&'a mut Vec<u8>>,
}

impl Slot<'_> {
    #[inline]
    pub fn reborrow(&mut self) -> Slot<'_> {
        Slot { layout: self.layout, bytes: self.bytes, rows: self.rows.as_deref_mut() }
    }
}

/// One sample's part of a list.
#[derive(Clone, Debug)]
pub enum Item {
    /// UTF-8, except for keys, whose other bytes become surrogate escapes.
    Text(Vec<u8>),
    Bytes(Vec<u8>),
    Json(JsonValue<'static>),
    /// What only Python can hold: strings with half a surrogate pair, and very deep lists.
    JsonText(Vec<u8>),
    Array(Layout, Vec<u8>),
    List(Vec<Item>),
    Dict(Vec<(&'static str, Item)>),
    /// What the caller's function has made.
    Object(Arc<dyn std::any::Any + Send + Sync>),
    /// Stands for the caller's own default object.
    Default,
}

impl Item {
    /// With U+FFFD in a string where UTF-8 has nothing better.
    pub fn into_plain(self) -> Item {
        match &self {
            Item::JsonText(text) => match crate::format::json::find(text, &[]) {
                Ok(Some(JsonValue::Str(text))) => Item::Text(text.as_bytes().into()),
                _ => self,
            },
            _ => self,
        }
    }
}

#[derive(Debug)]
pub enum FieldError {
    /// The value is there but holds nothing to decode, so a default applies.
    Missing(String),
    Bad(String),
    /// The value is sound, but not of the shape that the field or the batch has.
    Misfit(String),
    /// No fault of the data, so it is never skipped.
    Other(Box<Error>),
}

impl From<OutOfMemory> for FieldError {
    fn from(error: OutOfMemory) -> FieldError {
        FieldError::Other(Box::new(error.into()))
    }
}

impl From<crate::image::ImageError> for FieldError {
    fn from(fault: crate::image::ImageError) -> FieldError {
        match fault {
            crate::image::ImageError::OutOfMemory(error) => error.into(),
            crate::image::ImageError::Caller(error) => FieldError::Other(Box::new(error)),
            fault => bad(fault),
        }
    }
}

fn bad(cause: impl Display) -> FieldError {
    FieldError::Bad(cause.to_string())
}
