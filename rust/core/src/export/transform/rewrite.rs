//! Makes the stored form of a batch's samples: encodes their outputs, and keeps the rest.

use std::ops::Range;

use super::carry::{self, Values};
use super::origin::sample_hash;
use crate::array::{DType, Layout};
use crate::error::{DataError, Quoted};
use crate::field::{Item, Number, Shape};
use crate::format::tar::lower;
use crate::format::write::example::{self, List};
use crate::format::write::{given, npy, suffix, tar};
use crate::image::{Encoder, optimize_jpeg};
use crate::loader::{Batch, Column, Output, Outputs};
use crate::source::{Format, Sample, Stored};
use crate::{Error, Result};

const MAX_SMALL_BYTES: usize = 1 << 10;

/// An output, with what to store where its field gives the caller's default object.
pub struct Product {
    pub output: Output,
    pub default: Option<Vec<u8>>,
    /// Whether it reads only a part of its value, which therefore stays.
    pub keeps_input: bool,
}

pub struct Rewriter {
    pub products: Vec<Product>,
    pub quality: u8,
    pub optimizes_jpeg: bool,
}

#[derive(Default)]
pub struct Rewritten {
    pub bytes: Vec<u8>,
    pub samples: Vec<Result<Encoded, DataError>>,
    /// Those of the samples as they were read, if they were asked for.
    pub hashes: Vec<u64>,
    /// What the samples took in their source.
    pub stored_bytes: u64,
}

/// A sample's key, and its place among the bytes of its batch.
pub type Encoded = (Vec<u8>, Range<usize>);

impl Rewriter {
    pub fn outputs(&self) -> Result<Outputs> {
        let outputs = self.products.iter().map(|product| product.output.clone());
        Outputs::new(outputs.collect(), Vec::new())
    }

    /// Whether an output may be far larger than the sample that it is made from.
    pub fn may_expand(&self) -> bool {
        self.products.iter().any(|Product { output, .. }| match output.field.shape() {
            Shape::Fixed(layout) => layout.bytes() > MAX_SMALL_BYTES,
            Shape::List => output.field.example_layout().is_some(),
            _ => true,
        })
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
                // Whatever name fits some array fits this one.
                Shape::Inferred => Some(Layout { dtype: DType::Uint8, shape: vec![1, 1, 3] }),
                _ => output.field.example_layout(),
            };
            let storage = layout
                .map(|layout| self.storage(output, &layout, format.unwrap_or(Format::TfRecord)));
            storage.transpose().map(drop).map_err(Error::invalid)
        })
    }

    /// Without a `format`, the samples keep their own. `bytes` is a buffer to use again.
    pub fn rewrite_all(
        &self,
        mut batch: Batch,
        format: Option<Format>,
        hashes: bool,
        mut bytes: Vec<u8>,
    ) -> Result<Rewritten> {
        bytes.clear();
        let mut all = Rewritten { bytes, ..Rewritten::default() };
        for (at, (sample, failure)) in batch.samples.into_iter().enumerate() {
            let start = all.bytes.len();
            let key = match failure {
                Some(failure) => Err(failure.into()),
                None => self.rewrite(&*sample, &mut batch.columns, at, format, &mut all.bytes),
            };
            all.samples.push(match key {
                Err(Error::Data(loss)) => Err(*loss),
                key => Ok((key?, start..all.bytes.len())),
            });
            all.hashes.extend(hashes.then(|| sample_hash(&*sample)));
            all.stored_bytes += sample.stored_bytes();
        }
        Ok(all)
    }

    /// Appends the sample to `out`, and gives its key. Its outputs are at `at` in the `columns`.
    fn rewrite(
        &self,
        sample: &dyn Sample,
        columns: &mut [Column],
        at: usize,
        format: Option<Format>,
        out: &mut Vec<u8>,
    ) -> Result<Vec<u8>> {
        let (place, mut key, stored) = (sample.place(), sample.key(), sample.stored()?);
        let is_tar = matches!(stored, Stored::Members(_));
        let is_record = matches!(stored, Stored::Record(_));
        let format = format.unwrap_or(if is_record { Format::TfRecord } else { Format::Tar });
        let values = || match &stored {
            Stored::Row(row) => super::rows::values(row, format),
            _ => carry::values(&stored),
        };
        if let (Stored::Record(record), Format::TfRecord, []) =
            (&stored, format, &self.products[..])
            && (!self.optimizes_jpeg || values().is_err())
        {
            example::record(out, record);
            return Ok(key);
        }
        let mut values = values().map_err(|cause| place.clone().blame(cause))?;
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
            for (product, column) in self.products.iter().zip(columns) {
                let name = product.output.name.as_bytes();
                let name = if format == Format::Tar { lower(name) } else { name.into() };
                values.retain(|(other, _)| *other != name);
                values.extend(self.encode(product, column, at, format)?.map(|list| (name, list)));
            }
            for (_, list) in values.iter_mut().filter(|_| self.optimizes_jpeg) {
                let List::Strings(strings) = list else { continue };
                strings.iter_mut().for_each(optimize_jpeg);
            }
            match format {
                Format::Tar => tar::sample(out, &key, &mut carry::members(values)),
                Format::TfRecord => example::sample(out, &mut values),
            }
        };
        write().map(|()| key).map_err(|cause| place.blame(cause).into())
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
        column: &mut Column,
        at: usize,
        format: Format,
    ) -> Result<Option<List<'a>>, String> {
        let array = |layout: &Layout, data: &[u8]| {
            Ok(Some(match self.storage(&product.output, layout, format)? {
                Storage::Npy(header) => List::string([&header, data].concat()),
                Storage::Image(encoder) => List::string(encoder.encode(layout, data)?),
                Storage::Numbers => numbers(layout.dtype, data, format)?,
            }))
        };
        let item = match column {
            Column::Array { layout, buffer } => {
                return array(layout, &buffer.bytes_mut()[at * layout.bytes()..][..layout.bytes()]);
            }
            Column::List(items) => items[at].take(),
            Column::Ragged { .. } => unreachable!("a writer gets lists in place of rows"),
        };
        let string = |item| match item {
            Item::Text(bytes) | Item::Bytes(bytes) => Ok(bytes.into()),
            _ => Err("parsed JSON cannot be stored; use Bytes"),
        };
        Ok(match item {
            Some(Item::Array(layout, data)) => array(&layout, &data)?,
            Some(Item::Default) | None => product.default.clone().map(List::string),
            Some(Item::List(items)) => {
                Some(List::Strings(items.into_iter().map(string).collect::<Result<_, _>>()?))
            }
            Some(item) => Some(List::string(string(item)?)),
        })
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
            (_, Some(_)) => {
                Err("jpg takes uint8 HWC pixels, and png also uint16, alpha and masks; name it npy")
            }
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
