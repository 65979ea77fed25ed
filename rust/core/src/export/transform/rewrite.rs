//! Makes the stored form of a step's samples: filters and edits them, encodes their outputs, and
//! keeps the rest.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::carry::{self, Kind, Values};
use super::edit::{Edited, Map, Named, map_all};
use super::hashes::sample_hash;
use super::options::TransformOptions;
use super::storage::{self, Storage};
use crate::array::{DType, Layout};
use crate::error::{DataError, Quoted};
use crate::field::{Item, Shape, Unpacking};
use crate::format::tar::lower;
use crate::format::write::example::{self, List};
use crate::format::write::keys;
use crate::image::optimize_jpeg;
use crate::loader::{Column, Condition, Decoder, Output, Outputs};
use crate::source::tar::TarSample;
use crate::source::{Format, Names, PackedForm, Sample, Stored};
use crate::wording::Term;
use crate::{Error, Result};

const MAX_SMALL_BYTES: usize = 1 << 10;

/// An output, with what to store where its field gives the caller's default object.
pub struct Product {
    /// Its `apply` gives an [`Item::Object`] of [`Named`].
    pub output: Output,
    pub default: Option<Vec<u8>>,
    /// Whether it reads only a part of its value, which therefore stays.
    pub keeps_input: bool,
}

/// What is done to each sample, in this order.
#[derive(Default)]
pub struct Edits {
    pub conditions: Vec<Condition>,
    pub map: Option<Map>,
    pub products: Vec<Product>,
}

/// The places of a step's samples that are not left out, and those samples.
type Kept = (Vec<usize>, Vec<Arc<dyn Sample>>);

pub struct Rewriter {
    pub edits: Edits,
    keep: Option<Vec<String>>,
    /// Each with whether a sample has had it.
    drop: Vec<(String, AtomicBool)>,
    quality: u8,
    optimizes_jpeg: bool,
}

pub enum Outcome {
    /// Its key, and its place among the bytes of its step.
    Written(Vec<u8>, Range<usize>),
    Filtered,
    Lost(Box<DataError>),
}

impl Outcome {
    pub fn bytes(&self) -> u64 {
        if let Outcome::Written(_, range) = self { range.len() as u64 } else { 0 }
    }
}

pub struct Rewritten {
    pub bytes: Vec<u8>,
    pub outcomes: Vec<Outcome>,
    /// Those of the samples as they were read, if they were asked for.
    pub hashes: Vec<u64>,
    /// What the samples took in their source.
    pub stored_bytes: u64,
}

impl Rewritten {
    /// With none of them written yet. `bytes` is a buffer to use again.
    pub fn of(samples: &[Arc<dyn Sample>], hashes: bool, mut bytes: Vec<u8>) -> Rewritten {
        bytes.clear();
        Rewritten {
            bytes,
            outcomes: samples.iter().map(|_| Outcome::Filtered).collect(),
            hashes: samples.iter().filter(|_| hashes).map(|own| sample_hash(&**own)).collect(),
            stored_bytes: samples.iter().map(|own| own.stored_bytes()).sum(),
        }
    }
}

/// Whether `name` is the field `given`, or a part of it as `image.path` is of `image`.
fn is_within(name: &[u8], given: &str) -> bool {
    let rest =
        lower(name).strip_prefix(&*lower(given.as_bytes())).map(|rest| rest.first().copied());
    matches!(rest, Some(None | Some(b'.')))
}

impl Rewriter {
    pub fn new(edits: Edits, options: &TransformOptions) -> Rewriter {
        let drop = options.drop.iter().map(|name| (name.clone(), false.into())).collect();
        let (quality, optimizes_jpeg) = (options.quality as u8, options.optimize_jpeg);
        Rewriter { edits, keep: options.keep.clone(), drop, quality, optimizes_jpeg }
    }

    /// Their names are those with which a sample has its stored form.
    pub fn outputs(&self, with_conditions: bool) -> Result<Outputs> {
        let outputs = self.edits.products.iter().map(|product| product.output.clone());
        let conditions = if with_conditions { self.edits.conditions.clone() } else { Vec::new() };
        let mut outputs = Outputs::new(outputs.collect(), conditions)?;
        let mut names = Vec::from_iter(outputs.names.exact().into_iter().map(Vec::from));
        let kept = self.keep.iter().flatten().map(|name| name.as_bytes().to_vec());
        names.extend(Vec::from_iter(kept.filter(|name| !names.contains(name))));
        outputs.names = if self.keep.is_some() {
            Names::stored(Some(names))
        } else {
            outputs.names.and_stored()
        };
        Ok(outputs)
    }

    /// Tells of a name that no sample has had so far.
    pub fn typo(&self, outputs: &Outputs) -> Option<String> {
        let absent = self.drop.iter().find(|(_, is_found)| !is_found.load(Relaxed));
        let absent = absent.map(|(name, _)| {
            format!("no sample has the field {} to drop", Quoted(name.as_bytes()))
        });
        outputs.typo().map(|typo| typo.message).or(absent)
    }

    /// Whether an output may be far larger than the sample that it is made from.
    pub fn may_expand(&self) -> bool {
        self.edits.products.iter().any(|Product { output, .. }| match output.field.shape() {
            Shape::Fixed(layout) => layout.bytes() > MAX_SMALL_BYTES,
            Shape::List => output.field.expands(),
            _ => true,
        })
    }

    /// Refuses outputs that cannot be stored under their names, as far as that shows beforehand.
    pub fn check(&self, format: Option<Format>) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        self.edits.products.iter().try_for_each(|Product { output, .. }| {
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
            let storage = layout.filter(|_| output.apply.is_none()).map(|layout| {
                Storage::of_output(
                    output,
                    &layout,
                    format.unwrap_or(Format::TfRecord),
                    self.quality,
                )
            });
            storage.transpose().map(drop).map_err(Error::invalid)
        })
    }

    /// Applies the conditions and the function.
    pub fn edit_all(
        &self,
        samples: Vec<Arc<dyn Sample>>,
        outputs: &Outputs,
        decoder: &mut Decoder,
        all: &mut Rewritten,
    ) -> Result<Kept> {
        let mut kept = (Vec::with_capacity(samples.len()), Vec::with_capacity(samples.len()));
        for (place, sample) in samples.into_iter().enumerate() {
            match outputs
                .has_conditions()
                .then(|| outputs.admits(&*sample, &outputs.names, decoder.scratch))
            {
                None | Some(Ok(true)) => kept.extend([(place, sample)]),
                Some(Ok(false)) => {}
                Some(Err(Error::Data(loss))) => all.outcomes[place] = Outcome::Lost(loss),
                Some(Err(error)) => return Err(error),
            }
        }
        if let Some(map) = self.edits.map.as_ref().filter(|_| !kept.0.is_empty()) {
            let (places, samples) = std::mem::take(&mut kept);
            for (place, remade) in places.into_iter().zip(map_all(map, samples, decoder.interrupt)?)
            {
                match remade {
                    Ok(sample) => kept.extend(sample.map(|sample| (place, sample))),
                    Err(loss) => all.outcomes[place] = Outcome::Lost(loss.into()),
                }
            }
        }
        Ok(kept)
    }

    /// Fills in `all`, which is of these `samples`. Without a `format`, they keep their own.
    pub fn rewrite_all(
        &self,
        samples: Vec<Arc<dyn Sample>>,
        outputs: &Outputs,
        mut decoder: Decoder,
        format: Option<Format>,
        mut all: Rewritten,
    ) -> Result<Rewritten> {
        let kept = self.edit_all(samples, outputs, &mut decoder, &mut all)?;
        let mut batch = decoder.decode(kept.1)?;
        for (at, (place, (sample, failure))) in kept.0.into_iter().zip(batch.samples).enumerate() {
            let start = all.bytes.len();
            let key = match failure {
                Some(failure) => Err(failure.into()),
                None => self.rewrite(&*sample, &mut batch.columns, at, format, &mut all.bytes),
            };
            all.outcomes[place] = match key {
                Err(Error::Data(loss)) => Outcome::Lost(loss),
                key => Outcome::Written(key?, start..all.bytes.len()),
            };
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
        let (place, stored, packed) =
            (sample.place(), carry::stored(sample)?, sample.packed_form());
        let edited = (sample as &dyn Any).downcast_ref::<Edited>();
        let kind = edited.map_or_else(|| Kind::of(&stored), |edited| edited.kind);
        let format =
            format.unwrap_or(if kind == Kind::Record { Format::TfRecord } else { Format::Tar });
        let values = || match &stored {
            Stored::Row(row) => super::rows::values(row, format),
            Stored::Values(named) => storage::lists(named, format, self.quality),
            _ => carry::values(&stored),
        };
        let is_copy = self.edits.products.is_empty() && self.drop.is_empty();
        if let (Stored::Record(record), Format::TfRecord, true) = (&stored, format, is_copy)
            && (!self.optimizes_jpeg || values().is_err())
        {
            example::record(out, record);
            return Ok(sample.key());
        }
        let mut values = values().map_err(|cause| place.clone().blame(cause))?;
        if sample.numerals().is_some() {
            carry::drop_empty_cells(&mut values);
        }
        let aliases = packed.as_ref().map_or(&[][..], |packed| &packed.aliases);
        values.retain(|(name, _)| {
            let is_kept = |keep: &Vec<String>| keep.iter().any(|own| is_within(name, own));
            let is_chosen =
                edited.is_some() || kind == Kind::Record || self.keep.as_ref().is_none_or(is_kept);
            let dropped = self.drop.iter().filter(|(own, _)| is_within(name, own));
            let is_dropped =
                dropped.inspect(|(_, is_found)| is_found.store(true, Relaxed)).count() > 0;
            is_chosen && !is_dropped && !aliases.iter().any(|(alias, _)| **alias == **name)
        });
        if let Some(name) = self.remove_inputs(&mut values, kind, aliases, format) {
            let (name, to) = (Quoted(name.as_bytes()), Term("", " with --to"));
            // A mistake of the call and not of the data, so `on_error` does not skip it.
            return Err(Error::invalid(place.blame(format!(
                "the output {name} would be stored over the sample's own field of that name, which \
                 no output reads; give the output another name{to}, or keep the field under another \
                 with sl.Bytes({name})"
            )).to_string()));
        }
        let has_marks = |own: &TarSample| own.members.iter().any(|member| member.numbers.is_some());
        let was_example =
            kind == Kind::Record || matches!(&stored, Stored::Members(own) if has_marks(own));
        let write = || {
            let key = written_key(sample, kind, packed, format, &mut values)?;
            for (product, column) in self.edits.products.iter().zip(columns) {
                let name = product.output.name.as_bytes();
                let name = if format == Format::Tar { lower(name) } else { name.into() };
                values.retain(|(other, _)| *other != name);
                self.encode(product, column, at, format, (name, &mut values))?;
            }
            for (_, list) in values.iter_mut().filter(|_| self.optimizes_jpeg) {
                let List::Strings(strings) = list else { continue };
                strings.iter_mut().for_each(optimize_jpeg);
            }
            match format {
                Format::Tar => carry::write_members(out, &key, values, was_example),
                Format::TfRecord => example::sample(out, &mut values),
            }
            .map(|()| key)
        };
        write().map_err(|cause: String| place.blame(cause).into())
    }

    /// Removes what the outputs have read: of each one's alternatives, only the first that is there.
    /// Gives the name of an output that would replace a value which none has read.
    fn remove_inputs(
        &self,
        values: &mut Values,
        kind: Kind,
        aliases: &[(Vec<u8>, Vec<u8>)],
        format: Format,
    ) -> Option<&str> {
        let is_same =
            |a: &[u8], b: &[u8], ignores_case| a == b || ignores_case && Names::may_be_same(a, b);
        let (mut removed, mut read) = (Vec::new(), Vec::new());
        for Product { output, keeps_input, .. } in &self.edits.products {
            let name = output.sources.iter().find_map(|name| {
                let name = aliases
                    .iter()
                    .find(|(alias, _)| is_same(alias, name, true))
                    .map_or(name, |own| &own.1);
                let found =
                    |ignores_case| values.iter().find(|(own, _)| is_same(own, name, ignores_case));
                Some(found(false).or_else(|| found(kind == Kind::Members))?.0.clone())
            });
            if *keeps_input { read.extend(name) } else { removed.extend(name) }
        }
        values.retain(|(name, _)| !removed.contains(name));
        let replaces = |name: &&str| {
            let mut others =
                values.iter().map(|(other, _)| other).filter(|other| !read.contains(other));
            *name != "__key__"
                && others.any(|other| is_same(other, name.as_bytes(), format == Format::Tar))
        };
        self.edits.products.iter().map(|product| &product.output.name[..]).find(replaces)
    }

    /// Adds the output to `values`, unless it is nothing.
    fn encode<'a>(
        &self,
        product: &Product,
        column: &mut Column,
        at: usize,
        format: Format,
        (name, values): (std::borrow::Cow<'a, [u8]>, &mut Values<'a>),
    ) -> Result<(), String> {
        let array = |layout: &Layout, data: &[u8]| {
            Storage::of_output(&product.output, layout, format, self.quality)?
                .encode(layout, data, format)
        };
        let string = |item: Item| match item.into_plain() {
            Item::Text(bytes) | Item::Bytes(bytes) => Ok(bytes.into()),
            _ => Err("parsed JSON cannot be stored; use Bytes"),
        };
        let is_default = matches!(column, Column::List(items) if matches!(items[at], Some(Item::Default) | None));
        let list = match column {
            Column::Array { layout, buffer } => {
                Some(array(layout, &buffer.bytes_mut()[at * layout.bytes()..][..layout.bytes()])?)
            }
            Column::Ragged { .. } => unreachable!("a writer gets lists in place of rows"),
            Column::List(items) => match items[at].take() {
                Some(Item::Array(layout, data)) => Some(array(&layout, &data)?),
                Some(Item::Default) | None => product.default.clone().map(List::string),
                Some(Item::List(items)) => {
                    Some(List::Strings(items.into_iter().map(string).collect::<Result<_, _>>()?))
                }
                Some(Item::Object(named)) => {
                    let named: &Named = named.downcast_ref().expect("apply made it");
                    values.extend(
                        storage::lists(named, format, self.quality)?.into_iter().map(carry::owned),
                    );
                    None
                }
                Some(item) => Some(List::string(string(item)?)),
            },
        };
        let packs = product.output.field.unpacking() != Unpacking::Never && !is_default;
        let list = list.map(|list| if packs { storage::packed(&name, list) } else { Ok(list) });
        values.extend(list.transpose()?.map(|list| (name, list)));
        Ok(())
    }
}

/// Takes the key out of `values` for a tar, and puts it among them for an Example.
fn written_key(
    sample: &dyn Sample,
    kind: Kind,
    packed: Option<PackedForm>,
    format: Format,
    values: &mut Values,
) -> Result<Vec<u8>, String> {
    if kind != Kind::Members && format == Format::TfRecord {
        return Ok(Vec::new());
    }
    let key = match (carry::take_key(values)?, packed) {
        (Some(key), _) | (_, Some(PackedForm { key, .. })) => key,
        _ if kind == Kind::Members => sample.key(),
        _ => carry::key_of_place(&sample.key()),
    };
    if format == Format::TfRecord {
        carry::from_tar(values, &key);
    }
    Ok(match keys::writable(&key) {
        std::borrow::Cow::Owned(changed) => changed,
        _ => key,
    })
}
