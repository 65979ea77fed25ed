//! From the levels and values of leaves to a column of lists and structs.

use std::sync::Arc;

use arrow_buffer::NullBuffer;
use parquet::data_type::ByteArray;

use super::Parsed;
use super::levels::{Levels, Values};
use super::schema::{Content, Leaf, Node, NodeKind};
use crate::array::DType;
use crate::format::column::{Column, Kind, Offsets};

/// The levels of the items of the innermost list around something. A column is a list of rows.
#[derive(Clone, Copy, Default)]
struct Depth {
    rep: i16,
    def: i16,
}

impl Depth {
    /// Whether such an item begins where these levels are.
    fn begins(self, (rep, def): (i16, i16)) -> bool {
        rep <= self.rep && def >= self.def
    }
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
        let items = own.pairs().filter(|&pair| depth.begins(pair));
        let nulls: Option<NullBuffer> =
            (!own.def.is_empty()).then(|| items.map(|(_, def)| def >= self.defined).collect());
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
    if levels.def.is_empty() && inner.rep == levels.max_rep {
        return levels.breaks.iter().map(|own| own.0 as i32).chain([levels.count as i32]).collect();
    }
    let (mut offsets, mut items) = (Vec::new(), 0);
    for pair in levels.pairs() {
        if outer.begins(pair) {
            offsets.push(items);
        }
        items += i32::from(inner.begins(pair));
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
