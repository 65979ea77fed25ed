//! The named outputs of a batch, and how one sample fills them.

use smallvec::{SmallVec, smallvec};

use super::bound_field::{BoundField, Numbering};
use super::cell::Cell;
use super::condition::{Condition, Test};
use super::output::{Apply, Fallback, Output};
use super::sink::Sink;
use super::typos::Typo;
use super::uneven::Joining;
use crate::Result;
use crate::array::Layout;
use crate::error::DataError;
use crate::field::{Context, Field, Item, Pictures, Relations, Shape, Slot};
use crate::image::{CachedCrop, Scratch};
use crate::runtime::cpu::prefetch;
use crate::sampler::Rng;
use crate::source::{Names, NumberColumn, Sample, Value};

pub(super) type Values<'a> = SmallVec<[Option<Value<'a>>; 8]>;

/// The next slot of this size is fetched into the cache while this one is filled.
const SMALL_SLOT_BYTES: usize = 8 << 10;

pub struct Outputs {
    bound: Vec<BoundField>,
    /// Their numbers, with each that follows an image after all the others.
    order: Vec<usize>,
    pub(super) tests: Vec<Test>,
    /// What batches are grouped by, and whether that is a size.
    pub(super) measure: Option<(BoundField, bool)>,
    /// Those that the outputs, the tests and the measure read.
    pub names: Names,
}

impl Outputs {
    pub fn new(outputs: Vec<Output>, conditions: Vec<Condition>) -> Result<Outputs> {
        let (mut names, mut bound) = (Numbering::new(), Vec::new());
        for (output, relations) in outputs.iter().zip(relations(&outputs)) {
            bound.push(BoundField::new(output.clone(), relations, &mut names)?);
        }
        let mut order: Vec<_> = (0..bound.len()).collect();
        let rank = |own: &BoundField| (own.output.field.measures(), own.relations.leader.is_some());
        order.sort_by_key(|&number| rank(&bound[number]));
        let tests = conditions.into_iter().map(|condition| Test::new(condition, &mut names));
        let (tests, names) = (tests.collect::<Result<_>>()?, in_order(names));
        Ok(Outputs { bound, order, tests, measure: None, names })
    }

    pub fn with_measure(mut self, output: Output, is_size: bool) -> Result<Outputs> {
        let mut names = self.names.exact().into_iter().map(Vec::from).zip(0..).collect();
        let relations = Relations { is_measured: true, ..Relations::default() };
        self.measure = Some((BoundField::new(output, relations, &mut names)?, is_size));
        Ok(Outputs { names: in_order(names), ..self })
    }

    pub(super) fn field(&self, number: usize) -> &dyn Field {
        &*self.bound[number].output.field
    }

    pub fn has_conditions(&self) -> bool {
        !self.tests.is_empty()
    }

    /// Whether `sample` meets every condition. `names` has at least those that the tests read.
    /// A test is made only if those before it pass, so they can guard it.
    pub fn admits(
        &self,
        sample: &dyn Sample,
        names: &Names,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let mut values: Values = smallvec![None; names.count()];
        sample.values(names, &mut values)?;
        for test in &self.tests {
            if !test.passes(sample, names, &values, scratch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes a list of each column whose samples may differ in shape.
    pub(super) fn keep_apart(&mut self) {
        for bound in &mut self.bound {
            bound.is_apart = !matches!(bound.shape(), Shape::Fixed(_));
        }
    }

    pub fn fields(&self) -> impl ExactSizeIterator<Item = &dyn Field> {
        self.bound.iter().map(|bound| &*bound.output.field)
    }

    /// Those of the columns of a batch.
    pub fn shapes(&self) -> impl ExactSizeIterator<Item = Shape> {
        self.bound.iter().map(BoundField::shape)
    }

    /// The outputs whose lists become arrays, with their numbers.
    pub(super) fn joined(&self) -> impl Iterator<Item = (usize, &BoundField, Joining)> {
        let all = self.bound.iter().enumerate().filter(|(_, bound)| !bound.is_apart);
        all.filter_map(|(number, own)| Some((number, own, own.output.joining?)))
    }

    /// The outputs that have an `apply`, with their numbers.
    pub(super) fn applied(&self) -> impl Iterator<Item = (usize, &BoundField, &Apply)> {
        let all = self.bound.iter().enumerate();
        all.filter_map(|(number, bound)| Some((number, bound, bound.output.apply.as_ref()?)))
    }

    /// The alternative names of each output and test that reads a value.
    pub(crate) fn sources(&self) -> Vec<&[Vec<u8>]> {
        self.all()
            .map(|bound| &bound.output.sources[..])
            .filter(|names| !names.is_empty())
            .collect()
    }

    /// Those that the tests read.
    pub(crate) fn test_names(&self) -> Names {
        self.names
            .only(&Vec::from_iter(self.tests.iter().flat_map(|test| test.bound.sources.clone())))
    }

    fn all(&self) -> impl Iterator<Item = &BoundField> + Clone {
        let whole = self.bound.iter().chain(self.tests.iter().map(|test| &test.bound));
        let whole = whole.chain(self.measure.iter().map(|own| &own.0));
        whole.flat_map(|own| std::iter::once(own).chain(&own.parts))
    }

    fn with_defaults(&self) -> impl Iterator<Item = &BoundField> {
        self.all().filter(|bound| !matches!(bound.output.fallback, Fallback::None))
    }

    /// An output that has so far had only its default, while the samples have a name much like its own.
    pub fn typo(&self) -> Option<Typo> {
        let all = self.all().map(|bound| &bound.output);
        self.with_defaults().find_map(|bound| bound.presence.typo(&bound.output, all.clone()))
    }

    /// Takes note of the names that a sample has, without decoding it.
    pub(super) fn note_names(&self, sample: &dyn Sample) {
        let Ok(values) = self.values(sample) else { return };
        for bound in self.with_defaults() {
            bound.find(&values).inspect(|&value| bound.presence.note_unread(&bound.output, value));
        }
    }

    pub(super) fn is_searching_names(&self) -> bool {
        self.with_defaults().any(|bound| bound.presence.is_searching())
    }

    /// The layout that `sample` would give output `number`, if it can be told.
    pub fn layout_in(&self, number: usize, sample: &dyn Sample) -> Option<Layout> {
        self.bound[number].layout_for(sample, &self.names, &self.values(sample).ok()?)
    }

    /// Whether any output still reads the value of name `index`, given these `crops`.
    pub(super) fn needs(&self, index: usize, crops: &[Option<CachedCrop>]) -> bool {
        let all = self.bound.iter().chain(self.measure.iter().map(|own| &own.0));
        all.enumerate().any(|(number, bound)| {
            let reads = |own: &BoundField| own.sources.contains(&index);
            (reads(bound)
                || bound.parts.iter().any(reads)
                || bound.relations.also_read.contains(&index))
                && crops.get(number).is_none_or(Option::is_none)
        })
    }

    /// If every output is one number that may need no decoding: has `copy` fill all the sinks.
    pub(super) fn copy_numbers(
        &self,
        sinks: &mut [Sink],
        copy: impl FnOnce(&mut [NumberColumn]) -> Result<bool>,
    ) -> Result<bool> {
        let columns = self.bound.iter().zip(sinks).map(|(bound, sink)| {
            let (name, dtype) = bound.number.filter(|_| !bound.is_apart)?;
            Some(NumberColumn { name, dtype, bytes: sink.bytes })
        });
        let is_done =
            columns.collect::<Option<Vec<_>>>().map_or(Ok(false), |mut all| copy(&mut all))?;
        self.bound.iter().filter(|_| is_done).for_each(|bound| bound.presence.note_found());
        Ok(is_done)
    }

    /// Decodes `sample` into place `at` of every sink.
    pub fn decode(
        &self,
        sample: &dyn Sample,
        rng: &Rng,
        pictures: &mut Pictures,
        scratch: &mut Scratch,
        sinks: &mut [Sink],
        at: usize,
    ) -> Result<()> {
        // In place, since a move of them all is felt beside a small sample.
        let mut values = Values::new();
        values.resize(self.names.count(), None);
        sample.values(&self.names, &mut values)?;
        let decoded = self.order.iter().try_for_each(|&number| {
            let (bound, sink) = (&self.bound[number], &mut sinks[number]);
            if bound.copy_number(&values, sink.bytes, at) {
                return Ok(());
            }
            let (rng, relations) = (rng.with(bound.rng_key), &bound.relations);
            let mut context = Context {
                sample,
                values: &values,
                names: &self.names,
                rng,
                scratch,
                relations,
                pictures,
            };
            if bound.is_apart {
                decode_apart(bound, &values, &mut context).map(|item| sink.items[at] = item)
            } else {
                decode_output(bound, &values, &mut context, sink, at)
            }
        });
        scratch.end_sample();
        decoded
    }

    #[inline]
    pub(super) fn values<'a>(&self, sample: &'a dyn Sample) -> Result<Values<'a>, DataError> {
        let mut values = smallvec![None; self.names.count()];
        sample.values(&self.names, &mut values)?;
        Ok(values)
    }
}

fn in_order(names: Numbering) -> Names {
    let mut names = Vec::from_iter(names);
    names.sort_unstable_by_key(|&(_, number)| number);
    Names::new(names.into_iter().map(|(name, _)| name).collect())
}

#[inline(always)]
fn decode_output(
    bound: &BoundField,
    values: &Values,
    context: &mut Context,
    sink: &mut Sink,
    at: usize,
) -> Result<()> {
    let mut rows = sink.ragged.as_mut().map(|ragged| &mut ragged.values);
    let start = rows.as_ref().map_or(0, |rows| rows.len());
    if !rows.as_mut().is_some_and(|rows| bound.append_verbatim(values, rows)) {
        let size = sink.layout.map_or(0, Layout::bytes);
        if size <= SMALL_SLOT_BYTES {
            prefetch(sink.bytes.get((at + 1) * size..(at + 2) * size).unwrap_or_default());
        }
        let slot = Slot { layout: sink.layout, bytes: &mut sink.bytes[at * size..][..size], rows };
        if let Some(item) = bound.decode(values, context, slot)? {
            sink.items[at] = Some(item);
        }
    }
    if let Some(ragged) = &mut sink.ragged {
        ragged.spans[at] = start..ragged.values.len();
    }
    context.note_shape(|| shape_in(bound, sink, at));
    Ok(())
}

/// That of what has been decoded into place `at`.
#[cold]
fn shape_in(bound: &BoundField, sink: &Sink, at: usize) -> Vec<usize> {
    match (bound.output.field.shape(), &sink.ragged, sink.layout, sink.items.get(at)) {
        (Shape::Ragged(row), Some(rows), ..) => {
            [&[rows.spans[at].len() / row.bytes()], &row.shape[..]].concat()
        }
        (_, _, Some(layout), _) | (.., Some(Some(Item::Array(layout, _)))) => layout.shape.clone(),
        (.., Some(Some(Item::List(items)))) => vec![items.len()],
        _ => Vec::new(),
    }
}

#[inline(never)]
pub(super) fn decode_apart(
    bound: &BoundField,
    values: &Values,
    context: &mut Context,
) -> Result<Option<Item>> {
    let mut cell = Cell::new(bound.output.field.shape(), || {
        let size = context.followed(0).ok().map(|own| own.placements[0].size);
        let own = size.and_then(|size| bound.output.field.layout_in_bucket(size));
        own.or_else(|| bound.layout_for(context.sample, context.names, values))
    })?;
    decode_output(bound, values, context, &mut cell.sink(), 0).map(|()| cell.into_item())
}

fn relations(outputs: &[Output]) -> impl Iterator<Item = Relations> {
    let images = Vec::from_iter(outputs.iter().filter(|output| output.field.frame().is_some()));
    let leaders = |measures| {
        let followers = outputs.iter().filter(move |own| own.field.measures() == measures);
        Vec::from_iter(followers.filter_map(|own| own.leader.as_ref()))
    };
    let (leaders, measured) = (leaders(false), leaders(true));
    outputs.iter().enumerate().map(move |(number, own)| {
        let reads_the_same = |other: &Output| {
            own.sources
                .iter()
                .any(|name| other.sources.iter().any(|other| Names::may_be_same(other, name)))
        };
        let place_of = |name: &String| outputs.iter().position(|other| other.name == *name);
        Relations {
            number,
            also_read: Vec::new(),
            is_shared: images.iter().filter(|image| reads_the_same(image)).count() > 1,
            is_measured: measured.contains(&&own.name),
            is_followed: leaders.contains(&&own.name),
            leader: own.leader.as_ref().and_then(place_of),
        }
    })
}
