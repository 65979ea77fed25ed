//! A Parquet schema as lists, structs and leaves, with the levels that encode their nesting.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Element};

use crate::array::DType;
use crate::format::column::Type;

/// Whatever is nested deeper is refused, so that no recursion runs out of stack.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub struct Node {
    /// The definition level from which it is not null.
    pub defined: i16,
    pub kind: NodeKind,
}

#[derive(Clone)]
pub enum NodeKind {
    /// Its number among the file's leaves.
    Leaf(usize),
    List(Box<Node>),
    Struct(Vec<(Arc<str>, Node)>),
}

pub struct Leaf {
    pub number: usize,
    pub descriptor: ColumnDescPtr,
    /// The error names a type that is not supported.
    pub content: Result<Content, String>,
    /// As a field would name it.
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Numbers(DType),
    /// With its scale. It is given as float64.
    Decimal(i32),
    Text,
    Bytes,
}

impl Content {
    /// What one value takes in memory, besides the bytes of a string.
    pub fn width(self) -> usize {
        match self {
            Content::Numbers(dtype) => dtype.size(),
            Content::Decimal(_) => 8,
            Content::Text | Content::Bytes => size_of::<parquet::data_type::ByteArray>(),
        }
    }
}

fn content_of(column: &ColumnDescPtr) -> Result<Content, String> {
    use ConvertedType::*;
    const MAX_DIGITS: i32 = 38;
    Ok(Content::Numbers(match (column.physical_type(), column.converted_type()) {
        (_, DECIMAL) if column.type_precision() <= MAX_DIGITS => {
            return Ok(Content::Decimal(column.type_scale()));
        }
        (_, DECIMAL) => return Err(format!("decimals of over {MAX_DIGITS} digits")),
        (_, INTERVAL) => return Err("the type INTERVAL".into()),
        (Physical::BOOLEAN, _) => DType::Bool,
        (Physical::INT32, INT_8) => DType::Int8,
        (Physical::INT32, INT_16) => DType::Int16,
        (Physical::INT32, UINT_8) => DType::Uint8,
        (Physical::INT32, UINT_16) => DType::Uint16,
        (Physical::INT32, UINT_32) => DType::Uint32,
        (Physical::INT32, _) => DType::Int32,
        (Physical::INT64, UINT_64) => DType::Uint64,
        (Physical::INT64 | Physical::INT96, _) => DType::Int64,
        (Physical::FLOAT, _) => DType::Float32,
        (Physical::DOUBLE, _) => DType::Float64,
        _ if column.logical_type_ref() == Some(&LogicalType::Float16) => DType::Float16,
        (_, UTF8 | ENUM | JSON) => return Ok(Content::Text),
        _ => return Ok(Content::Bytes),
    }))
}

struct Builder<'a> {
    schema: &'a SchemaDescriptor,
    leaves: Vec<Leaf>,
    /// Those of the fields on the way to the present one.
    names: Vec<&'a str>,
}

/// The struct of all columns, and their leaves.
pub fn parse(schema: &SchemaDescriptor) -> Result<(Node, Vec<Leaf>), String> {
    if schema.columns().iter().any(|leaf| leaf.path().parts().len() > MAX_DEPTH) {
        return Err(format!("its columns are nested more than {MAX_DEPTH} deep"));
    }
    let mut builder = Builder { schema, leaves: Vec::new(), names: Vec::new() };
    Ok((builder.value(schema.root_schema(), 0), builder.leaves))
}

fn repetition(element: &Element) -> Repetition {
    let info = element.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl<'a> Builder<'a> {
    /// `outer` is the definition level of what holds it.
    fn field(&mut self, element: &'a Element, outer: i16) -> Node {
        match repetition(element) {
            Repetition::REQUIRED => self.value(element, outer),
            Repetition::OPTIONAL => self.value(element, outer + 1),
            Repetition::REPEATED => {
                Node { defined: outer, kind: NodeKind::List(self.value(element, outer + 1).into()) }
            }
        }
    }

    /// `element` without regard to its own repetition.
    fn value(&mut self, element: &'a Element, defined: i16) -> Node {
        if element.is_primitive() {
            let descriptor = self.schema.column(self.leaves.len());
            let (content, name) = (content_of(&descriptor), self.names.join("."));
            self.leaves.push(Leaf { number: self.leaves.len(), descriptor, content, name });
            return Node { defined, kind: NodeKind::Leaf(self.leaves.len() - 1) };
        }
        let annotation = element.get_basic_info().converted_type();
        let is_map = matches!(annotation, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        let kind = match element.get_fields() {
            [repeated]
                if (is_map || annotation == ConvertedType::LIST)
                    && repetition(repeated) == Repetition::REPEATED =>
            {
                // Old writers made the repeated group itself the item, and told so by its name.
                let is_item = is_map
                    || repeated.is_primitive()
                    || repeated.get_fields().len() != 1
                    || repeated.name() == "array"
                    || repeated.name() == format!("{}_tuple", element.name());
                NodeKind::List(Box::new(match is_item {
                    true => self.value(repeated, defined + 1),
                    false => self.field(&repeated.get_fields()[0], defined + 1),
                }))
            }
            fields => {
                let mut nodes = Vec::new();
                for field in fields {
                    self.names.push(field.name());
                    let node = self.field(field, defined);
                    self.names.pop();
                    // Nothing is stored of a struct without fields.
                    nodes.extend((!node.leaves().is_empty()).then(|| (field.name().into(), node)));
                }
                NodeKind::Struct(nodes)
            }
        };
        Node { defined, kind }
    }
}

impl Node {
    pub fn leaves(&self) -> Vec<usize> {
        match &self.kind {
            NodeKind::Leaf(leaf) => vec![*leaf],
            NodeKind::List(items) => items.leaves(),
            NodeKind::Struct(fields) => fields.iter().flat_map(|(_, own)| own.leaves()).collect(),
        }
    }

    /// What lies at these fields of its structs, within the same lists. The path must be there.
    pub fn within(&self, path: &[Arc<str>]) -> Node {
        match (&self.kind, path.split_first()) {
            (NodeKind::List(items), Some(_)) => {
                Node { defined: self.defined, kind: NodeKind::List(items.within(path).into()) }
            }
            (NodeKind::Struct(fields), Some((name, rest))) => {
                fields.iter().find(|(own, _)| own == name).expect("it is there").1.within(rest)
            }
            _ => self.clone(),
        }
    }

    /// `unsupported` tells what keeps a leaf from being read.
    pub fn to_type(&self, unsupported: &impl Fn(usize) -> Option<String>) -> Type {
        match &self.kind {
            NodeKind::Leaf(leaf) => unsupported(*leaf).map_or(Type::Plain, Type::Unsupported),
            NodeKind::List(items) => Type::List(items.to_type(unsupported).into()),
            NodeKind::Struct(fields) => Type::Struct(
                fields.iter().map(|(name, own)| (name.clone(), own.to_type(unsupported))).collect(),
            ),
        }
    }
}
