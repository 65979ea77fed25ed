//! Makes one sample's stored form: decodes its outputs, encodes them, and keeps the rest.

use super::carry::{self, Values};
use crate::array::{DType, Layout};
use crate::error::Quoted;
use crate::field::{Item, Number, Pictures, Shape};
use crate::format::tar::lower;
use crate::format::write::example::{self, List};
use crate::format::write::{given, npy, suffix, tar};
use crate::image::{Encoder, Scratch};
use crate::loader::{Column, Output, Outputs, Sink};
use crate::sampler::{Purpose, Rng};
use crate::source::Format;
use crate::source::{Sample, Stored};
use crate::{Error, Result, runtime::memory};

/// An output, with what to store where its field gives the caller's default object.
pub struct Product {
    pub output: Output,
    pub default: Option<Vec<u8>>,
    /// Whether it reads only a part of its value, which therefore stays.
    pub keeps_input: bool,
}

pub struct Rewriter {
    products: Vec<Product>,
    outputs: Option<Outputs>,
    rng: Rng,
    quality: u8,
}

/// A thread's memory, kept from sample to sample.
#[derive(Default)]
pub struct Workspace {
    scratch: Scratch,
    /// For each output, its .npy header and its slot. Words keep that aligned.
    arrays: Vec<Vec<u64>>,
}

/// One output's result.
enum Made {
    /// In the workspace, after a .npy header of so many bytes.
    Slot(Layout, usize),
    /// A column of one sample.
    Own(Column),
}

impl Rewriter {
    pub fn new(products: Vec<Product>, seed: u64, quality: u8) -> Result<Rewriter> {
        let outputs: Vec<_> = products.iter().map(|product| product.output.clone()).collect();
        let outputs =
            (!outputs.is_empty()).then(|| Outputs::new(outputs, Vec::new())).transpose()?;
        Ok(Rewriter { products, outputs, rng: Rng::new(seed, Purpose::Sample), quality })
    }

    /// For after all samples: fails if a default has stood in for a mistyped name throughout.
    pub fn check_names(&self) -> Result<()> {
        let typo = self.outputs.as_ref().and_then(Outputs::typo);
        typo.map_or(Ok(()), |typo| Err(Error::invalid(typo.message)))
    }

    pub fn decodes(&self) -> bool {
        self.outputs.is_some()
    }

    /// Refuses outputs that cannot be stored under their names, as far as that shows beforehand.
    pub fn check(&self, format: Option<Format>) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        self.products.iter().try_for_each(|Product { output, .. }| {
            if !names.insert(lower(output.name.as_bytes())) && format != Some(Format::TfRecord) {
                return Err(Error::invalid(format!(
                    "two outputs are {:?} in lower case, as a tar's fields are",
                    output.name
                )));
            }
            let layout = match output.field.shape() {
                Shape::Fixed(layout) => Some(layout),
                _ => output.field.example_layout(),
            };
            let storage = layout
                .map(|layout| self.storage(output, &layout, format.unwrap_or(Format::TfRecord)));
            storage.transpose().map(drop).map_err(Error::invalid)
        })
    }

    /// Appends the sample to `out`, and gives its key.
    pub fn rewrite(
        &self,
        sample: Box<dyn Sample>,
        format: Format,
        workspace: &mut Workspace,
        out: &mut Vec<u8>,
    ) -> Result<Vec<u8>> {
        let (place, mut key) = (sample.place(), sample.key());
        let made = self.decode(&*sample, workspace)?;
        let stored = sample.stored()?;
        let is_tar = matches!(stored, Stored::Members(_));
        if let (Stored::Record(record), Format::TfRecord, false) = (&stored, format, self.decodes())
        {
            example::record(out, record);
            return Ok(key);
        }
        let mut values = carry::values(&stored).map_err(|cause| place.clone().blame(cause))?;
        if let Some(name) = self.remove_inputs(&mut values, is_tar, format) {
            let name = Quoted(name.as_bytes());
            // A mistake of the call and not of the data, so `on_error` does not skip it.
            return Err(Error::invalid(place.blame(format!(
                "the output {name} would be stored over the sample's own field of that name, which \
                 no output reads; give the output another name, or keep the field under another \
                 with sl.Bytes({name})"
            )).to_string()));
        }
        let write = || {
            match (is_tar, format) {
                (false, Format::Tar) => key = carry::take_key(&mut values, &key)?,
                (true, Format::TfRecord) => {
                    carry::from_tar(&mut values, place.key.as_deref().unwrap_or_default())
                }
                _ => {}
            }
            for ((product, made), array) in self.products.iter().zip(made).zip(&workspace.arrays) {
                let name = product.output.name.as_bytes();
                let name = if format == Format::Tar { lower(name) } else { name.into() };
                values.retain(|(other, _)| *other != name);
                let list = self.encode(product, made, bytemuck::cast_slice(array), format)?;
                values.extend(list.map(|list| (name, list)));
            }
            match format {
                Format::Tar => tar::sample(out, &key, &mut carry::members(values)),
                Format::TfRecord => example::sample(out, &mut values),
            }
        };
        write().map(|()| key).map_err(|cause| place.blame(cause).into())
    }

    fn decode(&self, sample: &dyn Sample, workspace: &mut Workspace) -> Result<Vec<Made>> {
        let Some(outputs) = &self.outputs else { return Ok(Vec::new()) };
        workspace.arrays.resize_with(self.products.len(), Vec::new);
        let mut made = Vec::new();
        for (number, (field, array)) in outputs.fields().zip(&mut workspace.arrays).enumerate() {
            let layout = match field.shape() {
                Shape::Fixed(layout) => layout,
                // Without a layout, decoding will say what is wrong.
                Shape::Inferred => outputs
                    .layout_in(number, sample)
                    .unwrap_or(Layout { dtype: DType::Uint8, shape: vec![0] }),
                shape => {
                    made.push(Made::Own(Column::growing(shape, 1)));
                    continue;
                }
            };
            let header = npy::header(&layout).unwrap_or_default();
            memory::ensure_room(layout.bytes())?;
            array.resize((header.len() + layout.bytes()).div_ceil(8), 0);
            bytemuck::cast_slice_mut(array)[..header.len()].copy_from_slice(&header);
            made.push(Made::Slot(layout, header.len()));
        }
        let sinks = made.iter_mut().zip(&mut workspace.arrays).map(|(made, array)| match made {
            Made::Slot(layout, start) => {
                Sink::array(layout, &mut bytemuck::cast_slice_mut(array)[*start..])
            }
            Made::Own(column) => column.sink(),
        });
        let rng = self.rng.with(sample.identity());
        outputs.decode(
            sample,
            &rng,
            &mut Pictures::default(),
            &mut workspace.scratch,
            &mut sinks.collect::<Vec<_>>(),
            0,
        )?;
        Ok(made)
    }

    /// Removes what the outputs have read: of each one's alternatives, only the first that is there.
    /// Gives the name of an output that would replace a value which none has read.
    fn remove_inputs(&self, values: &mut Values, is_tar: bool, format: Format) -> Option<&str> {
        let (mut removed, mut read) = (Vec::new(), Vec::new());
        for Product { output, keeps_input, .. } in &self.products {
            let mut names =
                output.sources.iter().map(|name| if is_tar { lower(name) } else { name.into() });
            let name = names.find(|name| values.iter().any(|(other, _)| other == name));
            if *keeps_input { read.extend(name) } else { removed.extend(name) }
        }
        values.retain(|(name, _)| !removed.contains(name));
        let replaces = |name: &&str| {
            let name =
                if format == Format::Tar { lower(name.as_bytes()) } else { name.as_bytes().into() };
            *name != *b"__key__"
                && !read.contains(&name)
                && values.iter().any(|(other, _)| *other == name)
        };
        self.products.iter().map(|product| &product.output.name[..]).find(replaces)
    }

    fn encode<'a>(
        &self,
        product: &Product,
        made: Made,
        array: &'a [u8],
        format: Format,
    ) -> Result<Option<List<'a>>, String> {
        let item = match made {
            Made::Slot(layout, start) => {
                let npy = &array[..start + layout.bytes()];
                return self.encode_array(product, &layout, Some(npy), &npy[start..], format);
            }
            Made::Own(Column::Ragged { mut layout, rows }) => {
                layout.shape.insert(0, rows.values.len() / layout.bytes());
                Some(Item::Array(layout, rows.values))
            }
            Made::Own(Column::List(mut items)) => items.pop().flatten(),
            Made::Own(Column::Array { .. }) => unreachable!("an array has a slot"),
        };
        let string = |item| match item {
            Item::Text(bytes) | Item::Bytes(bytes) => Ok(bytes.into()),
            _ => Err("parsed JSON cannot be stored; use Bytes"),
        };
        Ok(match item {
            Some(Item::Array(layout, data)) => {
                self.encode_array(product, &layout, None, &data, format)?
            }
            Some(Item::Default) | None => product.default.clone().map(List::string),
            Some(Item::List(items)) => {
                Some(List::Strings(items.into_iter().map(string).collect::<Result<_, _>>()?))
            }
            Some(item) => Some(List::string(string(item)?)),
        })
    }

    /// `npy` is `data` after its header, if that is at hand.
    fn encode_array<'a>(
        &self,
        product: &Product,
        layout: &Layout,
        npy: Option<&'a [u8]>,
        data: &[u8],
        format: Format,
    ) -> Result<Option<List<'a>>, String> {
        Ok(Some(match self.storage(&product.output, layout, format)? {
            Storage::Npy(header) => {
                npy.map_or_else(|| List::string([&header[..], data].concat()), List::string)
            }
            Storage::Image(encoder) => List::string(encoder.encode(layout, data)?),
            Storage::Numbers => numbers(layout.dtype, data, format)?,
        }))
    }

    fn storage(&self, output: &Output, layout: &Layout, format: Format) -> Result<Storage, String> {
        let name = lower(output.name.as_bytes());
        let is_image = output.field.example_layout().is_some();
        let is_array = is_image || output.field.shape() == Shape::Inferred;
        let fits = |encoder: Encoder| {
            encoder.takes(layout)
                && output.field.example_layout().is_none_or(|least| {
                    encoder.takes(&least) && least.shape.len() == layout.shape.len()
                })
        };
        let jpeg = Encoder::Jpeg { quality: self.quality };
        let npy =
            || npy::header(layout).map(Storage::Npy).ok_or("bfloat16 cannot be stored as .npy");
        let storage = match (suffix(&name), Encoder::for_suffix(suffix(&name), self.quality)) {
            (b"npy", _) => npy(),
            (_, Some(encoder)) if fits(encoder) => Ok(Storage::Image(encoder)),
            (_, Some(_)) => Err(
                "only uint8 HWC pixels can be encoded as an image, and uint8 masks as png; name it npy",
            ),
            _ if !is_array => Ok(Storage::Numbers),
            (b"webp" | b"gif" | b"bmp" | b"tif" | b"tiff" | b"avif", _) => {
                Err("images can be encoded as jpg and png only")
            }
            _ if format == Format::Tar => {
                Err("in a tar, its name must end in npy, jpg, jpeg or png")
            }
            _ if is_image && fits(jpeg) => Ok(Storage::Image(jpeg)),
            _ => npy(),
        };
        storage.map_err(|cause| format!("output {}: {cause}", Quoted(output.name.as_bytes())))
    }
}

enum Storage {
    /// With its header.
    Npy(Vec<u8>),
    Image(Encoder),
    Numbers,
}

fn numbers<'a>(dtype: DType, data: &[u8], format: Format) -> Result<List<'a>, String> {
    let all = data.chunks_exact(dtype.size()).map(|bytes| Number::load(dtype, bytes));
    if dtype == DType::Float64 && format == Format::Tar {
        return Ok(List::string(carry::text(&all.map(Number::float).collect::<Vec<_>>())));
    }
    if dtype.is_float() {
        let floats = all.map(Number::float).map(given::narrowed);
        return floats.collect::<Result<_, _>>().map(List::Floats);
    }
    let ints = all.map(|number| match number {
        Number::Int(int) => i64::try_from(int).ok(),
        Number::Float(_) => None,
    });
    ints.collect::<Option<_>>()
        .map(List::Ints)
        .ok_or("a number is out of the range of int64".into())
}
