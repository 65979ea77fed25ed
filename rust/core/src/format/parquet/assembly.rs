//! From the levels and values of leaves to a column of lists and structs.
//!
//! A leaf has a pair of levels for each value, null and empty list. The definition level tells how
//! far down the schema anything is there, and the repetition level which list it continues.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, NullBuffer};
use parquet::data_type::ByteArray;

use super::Parsed;
use super::schema::{Content, Leaf, Node, NodeKind};
use crate::array::DType;
use crate::format::column::{Column, Kind, Offsets};

/// Those that are not null.
#[derive(Clone)]
pub enum Values {
    /// With the size of one.
    Numbers(Buffer, usize),
    Strings(Vec<ByteArray>),
}

/// Some of one leaf: a page, or parts of several.
#[derive(Clone)]
pub struct Levels {
    count: usize,
    /// Empty outside lists.
    rep: Vec<i16>,
    /// Empty if each is `max_def`.
    def: Vec<i16>,
    max_def: i16,
    values: Values,
    /// Within lists: the places at which a row begins.
    starts: Vec<u32>,
}

impl Values {
    fn len(&self) -> usize {
        match self {
            Values::Numbers(bytes, size) => bytes.len() / size,
            Values::Strings(strings) => strings.len(),
        }
    }
}

/// The places of the `levels` below `limit`. Lists are long, so most of them are skipped at once.
fn places_below(levels: &[i16], limit: i16) -> impl Iterator<Item = usize> {
    const STRIDE: usize = 32;
    let parts = levels.chunks(STRIDE).enumerate();
    let parts = parts.filter(move |(_, part)| part.iter().fold(i16::MAX, |a, &b| a.min(b)) < limit);
    parts.flat_map(move |(number, part)| {
        (number * STRIDE..).zip(part).filter_map(move |(at, &level)| (level < limit).then_some(at))
    })
}

impl Levels {
    pub(super) fn new(
        count: usize,
        rep: Vec<i16>,
        def: Vec<i16>,
        values: Values,
        max_def: i16,
    ) -> Parsed<Levels> {
        if rep.len().max(def.len()).max(values.len()) != count {
            return Err("it holds another number of values than its header says".into());
        }
        if def.iter().fold(0, |most, &level| most.max(level as u16)) > max_def as u16 {
            return Err("it has a definition level that the schema does not".into());
        }
        let def = if values.len() == count { Vec::new() } else { def };
        let starts = places_below(&rep, 1).map(|at| at as u32).collect();
        Ok(Levels { count, rep, def, max_def, values, starts })
    }

    /// How many begin in it.
    pub fn rows(&self) -> u64 {
        if self.rep.is_empty() { self.count as u64 } else { self.starts.len() as u64 }
    }

    /// Whether it begins with the rest of a row.
    pub fn continues_row(&self) -> bool {
        self.rep.first().is_some_and(|&level| level > 0)
    }

    pub(super) fn memory(&self) -> u64 {
        let values = match &self.values {
            Values::Numbers(bytes, _) => bytes.len(),
            Values::Strings(all) => all.iter().map(|one| one.len() + size_of_val(one)).sum(),
        };
        (values + 2 * (self.rep.len() + self.def.len())) as u64
    }

    /// The place at which its `row`th row begins, or else its end.
    pub fn place_of(&self, row: u64) -> usize {
        match self.rep.is_empty() {
            true => self.count.min(row as usize),
            false => self.starts.get(row as usize).map_or(self.count, |&at| at as usize),
        }
    }

    fn values_before(&self, place: usize) -> usize {
        match self.def.is_empty() {
            true => place,
            false => self.def[..place].iter().filter(|&&level| level == self.max_def).count(),
        }
    }

    /// These places of some pages, end to end. There is at least one.
    pub fn join(parts: &[(&Levels, Range<usize>)]) -> Parsed<Levels> {
        let count = parts.iter().map(|(_, places)| places.len()).sum();
        if count > i32::MAX as usize {
            return Err("its rows hold too many values".into());
        }
        let (first, has_nulls) = (parts[0].0, parts.iter().any(|(page, _)| !page.def.is_empty()));
        let (mut rep, mut def, mut numbers, mut strings) = (vec![], vec![], vec![], vec![]);
        for (page, places) in parts {
            rep.push(page.rep.get(places.clone()).unwrap_or_default());
            match page.def.is_empty() {
                true => {
                    def.extend(std::iter::repeat_n(page.max_def, places.len() * has_nulls as usize))
                }
                false => def.extend_from_slice(&page.def[places.clone()]),
            }
            let own = page.values_before(places.start)..page.values_before(places.end);
            match &page.values {
                Values::Numbers(bytes, size) => {
                    numbers.push(&bytes[own.start * size..own.end * size])
                }
                Values::Strings(all) => strings.extend_from_slice(&all[own]),
            }
        }
        let values = match (&first.values, &numbers[..]) {
            (Values::Numbers(all, _), [own]) if own.len() == all.len() => first.values.clone(),
            (Values::Numbers(_, size), _) => Values::Numbers(numbers.concat().into(), *size),
            (Values::Strings(_), _) => Values::Strings(strings),
        };
        let (rep, max_def) = (rep.concat(), first.max_def);
        Ok(Levels { count, rep, def, max_def, values, starts: Vec::new() })
    }

    fn def(&self, place: usize) -> i16 {
        self.def.get(place).copied().unwrap_or(self.max_def)
    }

    /// Whether an item of the list at `depth` begins at `place`.
    fn begins_item(&self, place: usize, depth: Depth) -> bool {
        self.rep.get(place).is_none_or(|&rep| rep <= depth.rep) && self.def(place) >= depth.def
    }
}

/// The levels of the items of the innermost list around something. A column is a list of rows.
#[derive(Clone, Copy, Default)]
struct Depth {
    rep: i16,
    def: i16,
}

impl Node {
    /// Its `rows` rows, from `levels`, which has each of its leaves in order.
    pub fn assemble(&self, leaves: &[Leaf], levels: &[Levels], rows: usize) -> Parsed<Column> {
        self.column(leaves, &mut &levels[..], Depth::default(), rows)
    }

    /// It must turn out to have `count` values, nulls included.
    fn column(
        &self,
        leaves: &[Leaf],
        levels: &mut &[Levels],
        depth: Depth,
        count: usize,
    ) -> Parsed<Column> {
        let own = &levels[0];
        let places = || (0..own.count).filter(|&place| own.begins_item(place, depth));
        let nulls = (!own.def.is_empty())
            .then(|| places().map(|place| own.def(place) >= self.defined).collect::<NullBuffer>());
        let mut found = nulls.as_ref().map(NullBuffer::len);
        let kind = match &self.kind {
            NodeKind::Leaf(leaf) => {
                if found.unwrap_or(own.count) != count
                    || own.values.len() != count - nulls.as_ref().map_or(0, NullBuffer::null_count)
                {
                    return Err(UNEVEN.into());
                }
                *levels = &levels[1..];
                leaf_values(&own.values, leaves[*leaf].content.clone()?, nulls.as_ref())
            }
            NodeKind::List(items) => {
                let inner = Depth { rep: depth.rep + 1, def: self.defined + 1 };
                let offsets = offsets(own, depth, inner);
                found = Some(offsets.len() - 1);
                let items =
                    items.column(leaves, levels, inner, offsets[offsets.len() - 1] as usize)?;
                Kind::List(Offsets::Narrow(offsets.into()), items.into())
            }
            NodeKind::Struct(fields) => {
                let field = |(name, node): &(Arc<str>, Node)| {
                    Ok((name.clone(), node.column(leaves, levels, depth, count)?))
                };
                Kind::Struct(fields.iter().map(field).collect::<Parsed<_>>()?)
            }
        };
        match found.is_none_or(|found| found == count) {
            true => Ok(Column { nulls: nulls.filter(|nulls| nulls.null_count() > 0), kind }),
            false => Err(UNEVEN.into()),
        }
    }
}

const UNEVEN: &str = "its levels do not fit its rows";

/// For lists that are items at `outer`, and whose own items are at `inner`.
fn offsets(levels: &Levels, outer: Depth, inner: Depth) -> Vec<i32> {
    let is_innermost = || levels.rep.iter().fold(0, |most, &rep| most.max(rep)) <= inner.rep;
    if levels.def.is_empty() && is_innermost() {
        let starts = places_below(&levels.rep, inner.rep).chain([levels.count]);
        return starts.map(|place| place as i32).collect();
    }
    let (mut offsets, mut items) = (Vec::new(), 0);
    for place in 0..levels.count {
        if levels.begins_item(place, outer) {
            offsets.push(items);
        }
        items += i32::from(levels.begins_item(place, inner));
    }
    offsets.push(items);
    offsets
}

/// With a zero or an empty string in the place of each null.
fn leaf_values(values: &Values, content: Content, nulls: Option<&NullBuffer>) -> Kind {
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    match values {
        Values::Numbers(bytes, size) => {
            let dtype = if let Content::Numbers(dtype) = content { dtype } else { DType::Float64 };
            let Some(nulls) = nulls else { return Kind::Numbers(dtype, bytes.clone()) };
            let (mut all, mut rest) = (vec![0u8; nulls.len() * size], &bytes[..]);
            for (start, end) in nulls.valid_slices() {
                let own = rest.split_off(..(end - start) * size).expect("they were counted");
                all[start * size..end * size].copy_from_slice(own);
            }
            Kind::Numbers(dtype, all.into())
        }
        Values::Strings(strings) => {
            let (mut rest, empty) = (strings.iter().cloned(), ByteArray::from(""));
            let all: Vec<_> = match nulls {
                None => rest.collect(),
                Some(nulls) => nulls
                    .iter()
                    .map(|is_valid| {
                        is_valid.then(|| rest.next()).flatten().unwrap_or(empty.clone())
                    })
                    .collect(),
            };
            Kind::Strings { strings: Arc::new(all), is_text: content == Content::Text }
        }
    }
}
