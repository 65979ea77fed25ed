//! One output: which of a sample's values it reads, and what stands in where there is none.

use xxhash_rust::xxh3::xxh3_64;

use super::output::{Fallback, Output};
use super::typos::Presence;
use crate::array::{DType, Layout};
use crate::error::{Fault, Quoted};
use crate::field::{Context, FieldError, Item, Relations, Shape, Slot, Unpacking, unpacked};
use crate::sampler::Rng;
use crate::source::{ListKind, Names, Sample, Value};
use crate::wording::Term;
use crate::{Error, Result};

/// Each name with its number.
pub type Numbering = std::collections::HashMap<Vec<u8>, usize>;

/// An output whose names have their numbers.
pub struct BoundField {
    pub output: Output,
    /// Indices into a sample's values.
    pub sources: Vec<usize>,
    /// Follows from the name alone, so that adding an output changes no other's random numbers.
    pub rng_key: u64,
    pub relations: Relations,
    pub presence: Presence,
    /// Whether each sample's value is an item of its own, as `apply` and writers take it.
    pub is_apart: bool,
    verbatim: Option<Verbatim>,
    unpacking: Unpacking,
    /// For an output that is joined: the layout of an empty value, once another has told it.
    pub empty: std::sync::Mutex<Option<Layout>>,
    /// An output of one number's first name, and the type that needs no decoding.
    pub number: Option<(usize, DType)>,
    /// One for each of the output's.
    pub parts: Vec<BoundField>,
}

/// A ragged output's first name, where that needs no decoding.
#[derive(Clone, Copy)]
struct Verbatim {
    source: usize,
    kind: ListKind,
    /// `None` if a row is one number.
    row_bytes: Option<usize>,
}

impl BoundField {
    /// Adds those of its names that are new to `names`.
    pub fn new(
        output: Output,
        mut relations: Relations,
        names: &mut Numbering,
    ) -> Result<BoundField> {
        let fits = |bytes: usize| match output.field.shape() {
            Shape::Fixed(layout) => bytes == layout.bytes(),
            Shape::Ragged(row) => bytes.is_multiple_of(row.bytes()),
            _ => false,
        };
        if matches!(&output.fallback, Fallback::Slot(bytes) if !fits(bytes.len())) {
            let name = &output.name;
            return Err(Error::invalid(format!("the default of {name:?} does not fit its shape")));
        }
        let mut index = |source: &Vec<u8>| {
            let next = names.len();
            *names.entry(source.clone()).or_insert(next)
        };
        let sources: Vec<_> = output.sources.iter().map(&mut index).collect();
        relations.also_read = output.field.also_reads().iter().map(index).collect();
        let verbatim = match (output.field.shape(), output.field.verbatim(), sources.first()) {
            (Shape::Ragged(row), Some(kind), Some(&source)) => {
                Some(Verbatim { source, kind, row_bytes: (row.count() > 1).then(|| row.bytes()) })
            }
            _ => None,
        };
        let parts = output.parts.iter().flat_map(|own| own.columns.clone());
        let parts = parts.map(|own| BoundField::new(own, Relations::default(), names));
        Ok(BoundField {
            parts: parts.collect::<Result<_>>()?,
            verbatim,
            empty: Default::default(),
            unpacking: output.field.unpacking().for_names(&output.sources),
            number: sources
                .first()
                .copied()
                // Only a field of one number takes any number, wherever that is from.
                .zip(output.field.converts(DType::Bool.scalar(), true))
                .filter(|_| !relations.is_measured),
            is_apart: output.apply.is_some(),
            presence: Presence::default(),
            sources,
            rng_key: xxh3_64(output.name.as_bytes()),
            relations,
            output,
        })
    }

    /// That of its column in a batch.
    pub fn shape(&self) -> Shape {
        if self.is_apart { Shape::List } else { self.output.field.shape() }
    }

    /// The seed for `apply`, from a sample's random numbers. It is part of the order's version.
    pub fn apply_seed(&self, rng: &Rng) -> u64 {
        rng.with(xxh3_64(format!("\0seeds of {}", self.output.name).as_bytes())).bits()
    }

    /// The layout that `values` would give, if it can be told.
    pub fn layout_in(&self, values: &[Option<Value>]) -> Option<Layout> {
        let field = &self.output.field;
        let own = self.find(values).and_then(|(name, value)| {
            let content = unpacked(name, value, self.unpacking).ok()?;
            field.layout_of(content.as_deref().map_or(value, Value::Bytes))
        });
        match &self.output.fallback {
            Fallback::Stored(default) => own.or_else(|| field.layout_of(Value::Bytes(default))),
            _ => own,
        }
    }

    /// Likewise, also for an output that has parts.
    pub fn layout_for(
        &self,
        sample: &dyn Sample,
        names: &Names,
        values: &[Option<Value>],
    ) -> Option<Layout> {
        match &self.output.parts {
            Some(parts) => self.stacked_layout(parts, sample, names),
            None => self.layout_in(values),
        }
    }

    #[inline]
    pub fn find<'a>(&self, values: &[Option<Value<'a>>]) -> Option<(&[u8], Value<'a>)> {
        let mut sources = self.output.sources.iter().zip(&self.sources);
        sources.find_map(|(name, &index)| Some((&name[..], values[index]?)))
    }

    /// The short way for a ragged output, of which a sample may have hundreds. If it gives `false`,
    /// it has changed nothing.
    #[inline]
    pub fn append_verbatim(&self, values: &[Option<Value>], rows: &mut Vec<u8>) -> bool {
        let Some(Verbatim { source, kind, row_bytes }) = self.verbatim else { return false };
        let Some(Value::List(list)) = values[source] else { return false };
        let start = rows.len();
        let is_done = list.kind == kind
            && list.append_packed(rows)
            && row_bytes.is_none_or(|row| (rows.len() - start).is_multiple_of(row));
        if is_done {
            self.presence.note_found()
        } else {
            rows.truncate(start)
        }
        is_done
    }

    /// Likewise for an output of one number, which goes to place `at` of `numbers`.
    #[inline(always)]
    pub fn copy_number(&self, values: &[Option<Value>], numbers: &mut [u8], at: usize) -> bool {
        let Some((source, dtype)) = self.number else { return false };
        let Some(Value::Array(layout, bytes)) = values[source] else { return false };
        if layout.dtype != dtype || !layout.shape.is_empty() || self.is_apart {
            return false;
        }
        match bytes.len() {
            4 => numbers[4 * at..][..4].copy_from_slice(bytes),
            8 => numbers[8 * at..][..8].copy_from_slice(bytes),
            size => numbers[size * at..][..size].copy_from_slice(bytes),
        }
        self.presence.note_found();
        true
    }

    #[inline(always)]
    pub fn decode(
        &self,
        values: &[Option<Value>],
        context: &mut Context,
        mut slot: Slot,
    ) -> Result<Option<Item>> {
        let Output { name, field, sources, parts, .. } = &self.output;
        if let Some(parts) = parts {
            return self.decode_parts(parts, context, slot);
        }
        let nothing = || sources.is_empty().then_some((name.as_bytes(), Value::Bytes(&[])));
        let Some((name, value)) = self.find(values).or_else(nothing) else {
            self.presence.note_missing(&self.output, context.sample, None);
            return self.fall_back(None, context, slot);
        };
        let rows_before = slot.rows.as_ref().map_or(0, |rows| rows.len());
        let content = unpacked(name, value, self.unpacking);
        let content = content.map_err(|fault| blame(context, name, "", fault))?;
        let value = content.as_deref().map_or(value, Value::Bytes);
        match field.decode(value, context, slot.reborrow()) {
            Ok(item) => {
                self.presence.note_found();
                Ok(item)
            }
            Err(FieldError::Missing(cause)) => {
                self.presence.note_missing(&self.output, context.sample, Some((name, value)));
                slot.rows.iter_mut().for_each(|rows| rows.truncate(rows_before));
                self.fall_back(Some((name, cause)), context, slot)
            }
            Err(fault) => Err(blame(context, name, "", fault)),
        }
    }

    /// `emptiness` is the name of a value that is there, and why it holds nothing.
    #[cold]
    fn fall_back(
        &self,
        emptiness: Option<(&[u8], String)>,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>> {
        let Output { field, sources, fallback, .. } = &self.output;
        let (shapes, number) = (&mut context.pictures.shapes, context.relations.number);
        shapes.retain(|(own, _)| *own != number);
        if context.relations.is_measured && !matches!(fallback, Fallback::Stored(_)) {
            shapes.push((number, None));
        }
        match (fallback, emptiness) {
            (Fallback::Item(item), _) => Ok(Some(item.clone())),
            (Fallback::Object, _) => Ok(Some(Item::Default)),
            (Fallback::Slot(default), _) => {
                match slot.rows {
                    Some(rows) => rows.extend_from_slice(default),
                    None => slot.bytes.copy_from_slice(default),
                }
                Ok(None)
            }
            (Fallback::Stored(default), _) => field
                .decode(Value::Bytes(default), context, slot)
                .map_err(|fault| blame(context, &sources[0], "its default: ", fault)),
            (Fallback::None, Some((name, cause))) => {
                let cause = format!("{cause}{}", Term("; pass default= to allow that", ""));
                Err(blame(context, name, "", FieldError::Missing(cause)))
            }
            (Fallback::None, None) => {
                let cause = format!(
                    "field {} is missing, and {}; {}{}",
                    Quoted(&sources.join(&b';')),
                    context.sample.describe_names(),
                    Term("correct the name, or pass default=", "name it with --image"),
                    context.sample.why_it_may_lack(&sources[0]),
                );
                Err(context.sample.place().blame(cause).of_kind(Fault::Value).into())
            }
        }
    }
}

#[cold]
fn blame(context: &Context, name: &[u8], what: &str, fault: FieldError) -> Error {
    let kind = if let FieldError::Misfit(_) = fault { Fault::Misfit } else { Fault::Value };
    match fault {
        FieldError::Bad(cause) | FieldError::Missing(cause) | FieldError::Misfit(cause) => {
            let file = context.sample.file_of(name).map_or(String::new(), |url| format!("{url}: "));
            let cause = format!("field {}: {file}{what}{cause}", Quoted(name));
            context.sample.place().blame(cause).of_kind(kind).into()
        }
        FieldError::Other(error) => match *error {
            // The caller's function has found the sample bad.
            Error::Data(error) => blame(context, name, "apply=: ", FieldError::Bad(error.cause)),
            error => error,
        },
    }
}
