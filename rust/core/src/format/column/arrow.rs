//! Arrow's arrays as columns. Only booleans and the indices of a dictionary are copied.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{Array, FixedSizeBinaryArray, GenericByteArray, GenericByteViewArray};
use arrow_schema::{DataType, Fields};

use super::{Column, Kind, Offsets, Schema, Strings, Type};
use crate::array::DType;

impl<T: ByteArrayType> Strings for GenericByteArray<T> {
    fn get(&self, row: usize) -> &[u8] {
        self.value(row).as_ref()
    }
}

impl<T: ByteViewType> Strings for GenericByteViewArray<T> {
    fn get(&self, row: usize) -> &[u8] {
        self.value(row).as_ref()
    }
}

impl Strings for FixedSizeBinaryArray {
    fn get(&self, row: usize) -> &[u8] {
        self.value(row)
    }
}

/// Dates and times are the integers that are stored.
fn dtype_of(kind: &DataType) -> Option<DType> {
    use DataType::*;
    Some(match kind {
        Int8 => DType::Int8,
        Int16 => DType::Int16,
        Int32 | Date32 | Time32(_) => DType::Int32,
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) => DType::Int64,
        UInt8 => DType::Uint8,
        UInt16 => DType::Uint16,
        UInt32 => DType::Uint32,
        UInt64 => DType::Uint64,
        Float16 => DType::Float16,
        Float32 => DType::Float32,
        Float64 => DType::Float64,
        _ => return None,
    })
}

fn types_of(fields: &Fields) -> Vec<(Arc<str>, Type)> {
    fields.iter().map(|field| (field.name()[..].into(), type_of(field.data_type()))).collect()
}

fn type_of(kind: &DataType) -> Type {
    use DataType::*;
    match kind {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            Type::List(type_of(item.data_type()).into())
        }
        Struct(fields) => Type::Struct(types_of(fields)),
        Dictionary(_, values) => type_of(values),
        Null | Boolean | Utf8 | LargeUtf8 | Utf8View => Type::Plain,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Plain,
        _ if dtype_of(kind).is_some() => Type::Plain,
        _ => Type::Unsupported(format!("the type {kind}")),
    }
}

impl From<&arrow_schema::Schema> for Schema {
    fn from(schema: &arrow_schema::Schema) -> Schema {
        let features = schema.metadata().get("huggingface").map(|text| &text[..]);
        let mut own = Schema::new(types_of(schema.fields()), features);
        own.refuse_permuted(schema);
        own
    }
}

impl Schema {
    /// The elements of a permuted tensor are not stored in the order of its axes.
    pub fn refuse_permuted(&mut self, arrow: &arrow_schema::Schema) {
        #[derive(serde::Deserialize)]
        struct Tensor {
            permutation: Vec<usize>,
        }
        for (name, kind) in &mut self.columns {
            let extension = arrow
                .fields()
                .iter()
                .filter(|own| own.extension_type_name().is_some())
                .find(|own| own.name() == &**name)
                .and_then(|own| own.extension_type_metadata());
            let tensor = extension.and_then(|text| serde_json::from_str::<Tensor>(text).ok());
            if tensor.is_some_and(|tensor| !tensor.permutation.is_sorted()) {
                *kind = Type::Unsupported("tensors with permuted axes".into());
            }
        }
    }
}

impl Column {
    /// What [`Type::unsupported`] names comes out as nulls.
    pub fn of_arrow(array: &dyn Array) -> Column {
        fn strings(strings: &(impl Strings + Clone + 'static), is_text: bool) -> Kind {
            Kind::Strings { strings: Arc::new(strings.clone()), is_text }
        }
        let list = |offsets, items: &dyn Array| Kind::List(offsets, Column::of_arrow(items).into());
        let kind = match array.data_type() {
            DataType::Boolean => {
                let bytes: Vec<_> = array.as_boolean().values().iter().map(u8::from).collect();
                Kind::Numbers(DType::Bool, bytes.into())
            }
            DataType::Utf8 => strings(array.as_string::<i32>(), true),
            DataType::LargeUtf8 => strings(array.as_string::<i64>(), true),
            DataType::Utf8View => strings(array.as_string_view(), true),
            DataType::Binary => strings(array.as_binary::<i32>(), false),
            DataType::LargeBinary => strings(array.as_binary::<i64>(), false),
            DataType::BinaryView => strings(array.as_binary_view(), false),
            DataType::FixedSizeBinary(_) => strings(array.as_fixed_size_binary(), false),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                list(Offsets::Narrow(lists.offsets().inner().clone()), lists.values())
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                list(Offsets::Wide(lists.offsets().inner().clone()), lists.values())
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                list(Offsets::Narrow(maps.offsets().inner().clone()), maps.entries())
            }
            &DataType::FixedSizeList(_, length) => {
                list(Offsets::Fixed(length as usize), array.as_fixed_size_list().values())
            }
            DataType::Struct(fields) => {
                let columns = array.as_struct().columns().iter().map(|own| Column::of_arrow(own));
                Kind::Struct(
                    fields.iter().map(|field| field.name()[..].into()).zip(columns).collect(),
                )
            }
            DataType::Dictionary(..) => match array.as_any_dictionary() {
                all if all.values().is_empty() => Kind::Null,
                all => Kind::Dictionary(
                    all.normalized_keys().into(),
                    Column::of_arrow(all.values()).into(),
                ),
            },
            other => dtype_of(other).map_or(Kind::Null, |dtype| {
                let data = array.to_data();
                Kind::Numbers(dtype, data.buffers()[0].slice(data.offset() * dtype.size()))
            }),
        };
        Column { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), kind }
    }
}
