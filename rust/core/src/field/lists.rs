//! Lists within lists, from JSON, a table or a SequenceExample, as one array.

use super::stored::{holds_null, is_a_struct};
use super::{FieldError, Number, bad};
use crate::array::{DType, Layout};
use crate::field::extent::stored_pad;
use crate::format::column::Element;
use crate::format::example::{self, Feature, Kind};
use crate::format::json::JsonValue;
use crate::limits::DECOMPRESSED_BYTES;
use crate::runtime::memory::zeroed;

pub enum Lists {
    /// With the type that it is stored in. JSON's have none, and count as float64.
    Number(Number, DType),
    List(Vec<Lists>),
}

impl Lists {
    pub fn of_json(value: &JsonValue) -> Result<Lists, FieldError> {
        Ok(match value {
            JsonValue::Bool(flag) => Lists::Number(Number::Int((*flag).into()), DType::Float64),
            JsonValue::Int(int) => Lists::Number(Number::Int((*int).into()), DType::Float64),
            JsonValue::Float(float) => Lists::Number(Number::Float(*float), DType::Float64),
            JsonValue::BigInt(int) => Lists::Number(
                Number::parse(&int.to_string()).expect("it is digits"),
                DType::Float64,
            ),
            JsonValue::Array(items) => {
                Lists::List(items.iter().map(Lists::of_json).collect::<Result<_, _>>()?)
            }
            JsonValue::Object(_) => return Err(bad("it is a JSON object; pick a list with path=")),
            _ => return Err(bad("the JSON value is not a number")),
        })
    }

    pub fn of_element(element: Element) -> Result<Lists, FieldError> {
        match element {
            Element::Number(dtype, bytes) => Ok(Lists::Number(Number::load(dtype, bytes), dtype)),
            Element::Nested(nested) => {
                let (items, rows) = nested.items().ok_or_else(|| is_a_struct(nested))?;
                let own = rows.map(|row| Lists::of_element(items.get(row).ok_or_else(holds_null)?));
                own.collect::<Result<_, _>>().map(Lists::List)
            }
            _ => Err(bad("it holds strings, not numbers; use Text or Bytes")),
        }
    }

    pub fn of_feature(list: Feature) -> Result<Lists, FieldError> {
        let mut all = Vec::new();
        let mut add = |number, dtype| all.push(Lists::Number(number, dtype));
        match list.kind {
            Kind::Int => list.ints(|int| add(Number::Int(int.into()), DType::Int64)),
            Kind::Float => list.floats(|float| add(Number::Float(float.into()), DType::Float32)),
            Kind::Unset => Ok(()),
            Kind::Bytes => return Err(bad("it holds strings, not numbers; use Text or Bytes")),
        }
        .map_err(bad)?;
        Ok(Lists::List(all))
    }

    pub fn of_steps(steps: &[u8]) -> Result<Lists, FieldError> {
        let steps = example::steps(steps).map_err(bad)?.into_iter().map(Lists::of_feature);
        steps.collect::<Result<_, _>>().map(Lists::List)
    }

    /// Lists shorter than their neighbours are filled up with `pad`.
    pub fn to_array(
        &self,
        dtype: Option<DType>,
        pad: Option<Number>,
    ) -> Result<(Layout, Vec<u8>), FieldError> {
        let (mut shape, mut own) = (Vec::new(), None);
        self.measure(0, &mut shape, &mut own);
        let layout = Layout::new(dtype.or(own).unwrap_or(DType::Float64).real(), shape);
        let layout = layout.filter(|own| DECOMPRESSED_BYTES.check(own.bytes() as u64).is_ok());
        let layout = layout.ok_or_else(|| {
            bad(format!("as one array, its size {}", DECOMPRESSED_BYTES.exceeded()))
        })?;
        let pad = pad.map(|pad| stored_pad(pad, layout.dtype)).transpose();
        let pad = pad.map_err(|error| FieldError::Other(error.into()))?;
        let mut bytes = zeroed(layout.bytes())?;
        self.write(layout.dtype, &layout.shape, pad.as_deref(), &mut bytes)
            .map(|()| (layout, bytes))
    }

    fn measure(&self, depth: usize, shape: &mut Vec<usize>, dtype: &mut Option<DType>) {
        match self {
            Lists::Number(_, own) => *dtype = Some(*own),
            Lists::List(items) => {
                shape.resize(shape.len().max(depth + 1), 0);
                shape[depth] = shape[depth].max(items.len());
                items.iter().for_each(|item| item.measure(depth + 1, shape, dtype));
            }
        }
    }

    fn write(
        &self,
        dtype: DType,
        shape: &[usize],
        pad: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), FieldError> {
        match (self, shape) {
            (Lists::Number(Number::Int(int), _), [])
                if dtype == DType::Float64 && int.abs() > 1 << 53 =>
            {
                Err(FieldError::Misfit(format!(
                    "float64 cannot hold {int}; pass an integer dtype="
                )))
            }
            (Lists::Number(number, _), []) => number.store(dtype, out),
            (Lists::List(items), [length, rest @ ..]) => {
                let row = out.len() / length.max(&1);
                for (number, item) in items.iter().enumerate() {
                    item.write(dtype, rest, pad, &mut out[number * row..][..row])?;
                }
                match (pad, &mut out[items.len() * row..]) {
                    (_, []) => {}
                    (Some(pad), rest) => {
                        rest.chunks_exact_mut(pad.len()).for_each(|out| out.copy_from_slice(pad))
                    }
                    (None, _) => {
                        return Err(FieldError::Misfit(
                            "its lists differ in length; pass pad=".into(),
                        ));
                    }
                }
                Ok(())
            }
            _ => Err(bad("it has numbers and lists side by side; use Json")),
        }
    }
}
