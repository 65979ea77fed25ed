//! The named outputs of a batch, and how one sample fills them.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::array::Layout;
use crate::cpu::prefetch;
use crate::dataset::{Names, Sample, Value};
use crate::error::{DataError, Quoted};
use crate::field::{Context, Fault, Field, Item, Shape, Slot};
use crate::image::Scratch;
use crate::plan::Rng;
use crate::{Error, Result};

/// The next slot of this size is fetched into the cache while this one is filled.
const SMALL_SLOT_BYTES: usize = 8 << 10;

/// What stands in for a value that a sample lacks.
#[derive(Clone, Debug)]
pub enum Fallback {
    None,
    /// Decoded as if the sample held these bytes.
    Stored(Vec<u8>),
    /// Copied into the slot as they are.
    Slot(Vec<u8>),
    /// [`Item::Default`].
    Object,
}

#[derive(Clone)]
pub struct Output {
    pub name: String,
    /// The first of these that a sample has is decoded. A field that reads no value has none.
    pub sources: Vec<Vec<u8>>,
    pub field: Arc<dyn Field>,
    pub fallback: Fallback,
}

/// Where one output's results go, for a run of samples.
pub struct Sink<'a> {
    pub layout: Option<&'a Layout>,
    pub bytes: &'a mut [u8],
    pub items: &'a mut [Option<Item>],
}

pub struct Outputs {
    bound: Vec<Bound>,
    pub names: Names,
}

struct Bound {
    output: Output,
    /// Indices into `names`.
    sources: Vec<usize>,
    /// Follows from the name alone, so that adding an output changes no other's draws.
    draw_key: u64,
}

impl Outputs {
    pub fn new(outputs: Vec<Output>) -> Result<Outputs> {
        if outputs.is_empty() {
            return Err(Error::invalid(
                "fields is empty; name at least one, as in {\"label\": sl.Int(\"cls\")}",
            ));
        }
        let (mut names, mut bound) = (Vec::new(), Vec::new());
        for output in outputs {
            if let Fallback::Slot(bytes) = &output.fallback
                && !matches!(output.field.shape(), Shape::Fixed(layout) if layout.bytes() == bytes.len())
            {
                return Err(Error::invalid(format!(
                    "the default of {:?} does not fit its shape",
                    output.name
                )));
            }
            let index = |source: &Vec<u8>| {
                names.iter().position(|name| name == source).unwrap_or_else(|| {
                    names.push(source.clone());
                    names.len() - 1
                })
            };
            let sources = output.sources.iter().map(index).collect();
            bound.push(Bound {
                sources,
                draw_key: xxhash_rust::xxh3::xxh3_64(output.name.as_bytes()),
                output,
            });
        }
        Ok(Outputs { bound, names: Names::new(names) })
    }

    pub fn fields(&self) -> impl Iterator<Item = &dyn Field> {
        self.bound.iter().map(|bound| &*bound.output.field)
    }

    /// The layout that `sample` would give output `number`, if it can be told.
    pub fn layout_in(&self, number: usize, sample: &dyn Sample) -> Option<Layout> {
        let (bound, values) = (&self.bound[number], self.values(sample).ok()?);
        let value = match (bound.find(&values), &bound.output.fallback) {
            (None, Fallback::Stored(bytes)) => Value::Bytes(bytes),
            (found, _) => found?.1,
        };
        bound.output.field.layout_of(value)
    }

    /// Decodes `sample` into place `at` of every sink.
    pub fn decode(
        &self,
        sample: &dyn Sample,
        draws: &Rng,
        scratch: &mut Scratch,
        sinks: &mut [Sink],
        at: usize,
    ) -> Result<()> {
        let values = self.values(sample)?;
        for (bound, sink) in self.bound.iter().zip(sinks) {
            let mut context = Context { sample, rng: draws.with(bound.draw_key), scratch };
            let size = sink.layout.map_or(0, Layout::bytes);
            if size <= SMALL_SLOT_BYTES {
                prefetch(sink.bytes.get((at + 1) * size..(at + 2) * size).unwrap_or_default());
            }
            let slot = Slot { layout: sink.layout, bytes: &mut sink.bytes[at * size..][..size] };
            if let Some(item) = bound.decode(&values, &mut context, slot)? {
                sink.items[at] = Some(item);
            }
        }
        Ok(())
    }

    #[inline]
    fn values<'a>(
        &self,
        sample: &'a dyn Sample,
    ) -> Result<SmallVec<[Option<Value<'a>>; 8]>, DataError> {
        let mut values = smallvec![None; self.names.count()];
        sample.values(&self.names, &mut values)?;
        Ok(values)
    }
}

impl Bound {
    fn find<'a>(&self, values: &[Option<Value<'a>>]) -> Option<(&[u8], Value<'a>)> {
        let mut sources = self.output.sources.iter().zip(&self.sources);
        sources.find_map(|(name, &index)| Some((&name[..], values[index]?)))
    }

    fn decode(
        &self,
        values: &[Option<Value>],
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>> {
        let Output { field, sources, fallback, .. } = &self.output;
        let Slot { layout, bytes } = slot;
        let sample = context.sample;
        let blame = |name, cause| {
            Error::from(sample.place().blame(format!("field {}: {cause}", Quoted(name))))
        };
        let found =
            self.find(values).or(sources.is_empty().then_some((&[][..], Value::Bytes(&[]))));
        let emptiness = match found
            .map(|(name, value)| (name, field.decode(value, context, Slot { layout, bytes })))
        {
            Some((_, Ok(item))) => return Ok(item),
            Some((name, Err(Fault::Bad(cause)))) => return Err(blame(name, cause)),
            Some((_, Err(Fault::OutOfMemory(error)))) => return Err(error.into()),
            Some((name, Err(Fault::Missing(cause)))) => Some((name, cause)),
            None => None,
        };
        match (fallback, emptiness) {
            (Fallback::Object, _) => Ok(Some(Item::Default)),
            (Fallback::Slot(default), _) => {
                bytes.copy_from_slice(default);
                Ok(None)
            }
            (Fallback::Stored(default), _) => field
                .decode(Value::Bytes(default), context, Slot { layout, bytes })
                .map_err(|fault| match fault {
                    Fault::Bad(cause) | Fault::Missing(cause) => {
                        blame(&sources[0], format!("its default: {cause}"))
                    }
                    Fault::OutOfMemory(error) => error.into(),
                }),
            (Fallback::None, Some((name, cause))) => {
                Err(blame(name, format!("{cause}; pass default= to allow that")))
            }
            (Fallback::None, None) => Err(sample
                .place()
                .blame(format!(
                    "field {} is missing, and {}; correct the name, or pass default=",
                    Quoted(&sources.join(&b';')),
                    sample.describe_names()
                ))
                .into()),
        }
    }
}
