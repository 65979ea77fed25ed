//! A comparison of one of a sample's values.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::bound_field::{BoundField, Numbering};
use super::output::{Fallback, Output};
use crate::array::DType;
use crate::field::{Context, Item, Number, Pictures, Shape, Slot};
use crate::image::Scratch;
use crate::sampler::{Purpose, Rng};
use crate::source::{Names, Sample, Value};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Condition {
    pub output: Output,
    pub comparison: Comparison,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    #[serde(rename = "where")]
    operator: Operator,
    operands: Vec<Operand>,
    /// Stands in for text that a sample lacks. Without it, that equals nothing.
    default: Option<String>,
    /// The field's path into JSON, which tells it from other fields of the same member.
    path: Option<Vec<String>>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
enum Operator {
    #[serde(rename = "==", alias = "in")]
    Among,
    #[serde(rename = "!=", alias = "not in")]
    NotAmong,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    AtLeast,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "where= compares with a number or a string")]
enum Operand {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
}

#[derive(Clone, Copy)]
enum Scalar<'a> {
    Number(Number),
    Text(&'a [u8]),
}

impl Operand {
    fn scalar(&self) -> Scalar<'_> {
        match *self {
            Operand::Signed(int) => Scalar::Number(Number::Int(int.into())),
            Operand::Unsigned(int) => Scalar::Number(Number::Int(int.into())),
            Operand::Float(float) => Scalar::Number(Number::Float(float)),
            Operand::Text(ref text) => Scalar::Text(text.as_bytes()),
        }
    }
}

/// `None` for a NaN.
fn compare(a: Scalar, b: Scalar) -> Option<Ordering> {
    match (a, b) {
        (Scalar::Number(Number::Int(a)), Scalar::Number(Number::Int(b))) => Some(a.cmp(&b)),
        (Scalar::Number(a), Scalar::Number(b)) => a.float().partial_cmp(&b.float()),
        (Scalar::Text(a), Scalar::Text(b)) => Some(a.cmp(b)),
        _ => None,
    }
}

/// A condition that is ready for samples. Its operands are sorted.
pub struct Test {
    pub(super) bound: BoundField,
    comparison: Comparison,
    /// `None` for text.
    dtype: Option<DType>,
}

impl Test {
    pub fn new(
        Condition { output, mut comparison }: Condition,
        names: &mut Numbering,
    ) -> Result<Test> {
        let dtype = match output.field.shape() {
            Shape::Fixed(layout) if layout.count() == 1 => Some(layout.dtype),
            Shape::List => None,
            _ => return Err(Error::invalid("where= compares one number or string of each sample")),
        };
        for operand in &mut comparison.operands {
            match (operand.scalar(), dtype) {
                // As in NumPy, so that a stored 0.3 is not greater than 0.3.
                (Scalar::Number(number), Some(dtype)) if dtype.is_float() => {
                    let bytes = &mut [0; 8][..dtype.size()];
                    if number.store(dtype, bytes).is_ok() {
                        *operand = Operand::Float(Number::load(dtype, bytes).float());
                    }
                }
                (Scalar::Number(_), Some(_)) | (Scalar::Text(_), None) => {}
                _ => {
                    let message =
                        "where= compares Int and Float with numbers, and Text with strings";
                    return Err(Error::Mistyped(message.into()));
                }
            }
        }
        let order = |a: &Operand, b: &Operand| compare(a.scalar(), b.scalar());
        comparison.operands.sort_by(|a, b| order(a, b).unwrap_or(Ordering::Equal));
        Ok(Test { bound: BoundField::new(output, Default::default(), names)?, comparison, dtype })
    }

    /// Saved states hold a hash of it, so it must not change.
    pub fn description(&self) -> Vec<u8> {
        let Comparison { operator, operands, default, path } = &self.comparison;
        let default = match &self.bound.output.fallback {
            Fallback::Slot(number) => Some(&number[..]),
            _ => default.as_ref().map(String::as_bytes),
        };
        let dtype = self.dtype.map(DType::name);
        serde_json::to_vec(&(&self.bound.output.sources, path, dtype, default, operator, operands))
            .expect("it is plain data")
    }

    pub fn passes(
        &self,
        sample: &dyn Sample,
        names: &Names,
        values: &[Option<Value>],
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let (rng, relations) = (Rng::new(0, Purpose::Sample), &self.bound.relations);
        let mut context = Context {
            sample,
            values,
            names,
            rng,
            scratch,
            relations,
            pictures: &mut Pictures::default(),
        };
        let bytes = &mut [0; 8][..self.dtype.map_or(0, DType::size)];
        let item =
            self.bound.decode(values, &mut context, Slot { layout: None, bytes, rows: None })?;
        let item = item.map(Item::into_plain);
        let Comparison { operator, operands, default, .. } = &self.comparison;
        let value = match (&item, self.dtype) {
            (_, Some(dtype)) => Some(Scalar::Number(Number::load(dtype, bytes))),
            (Some(Item::Text(text)), _) => Some(Scalar::Text(text)),
            _ => default.as_ref().map(|text| Scalar::Text(text.as_bytes())),
        };
        let order = |operand: &Operand| compare(value?, operand.scalar());
        let is_among = || {
            let below =
                operands.partition_point(|operand| order(operand) == Some(Ordering::Greater));
            operands.get(below).and_then(order) == Some(Ordering::Equal)
        };
        let is = |holds: fn(Ordering) -> bool| operands.first().and_then(order).is_some_and(holds);
        Ok(match operator {
            Operator::Among => is_among(),
            Operator::NotAmong => !is_among(),
            Operator::Less => is(Ordering::is_lt),
            Operator::AtMost => is(Ordering::is_le),
            Operator::Greater => is(Ordering::is_gt),
            Operator::AtLeast => is(Ordering::is_ge),
        })
    }
}
