//! `Shape`: what another output's shape was before padding.

use super::{Context, Field, FieldError, Item, Shape, Slot, bad};
use crate::array::{DType, Layout};
use crate::source::Value;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShapeOf {
    /// That of the other output's default.
    default: Option<Vec<usize>>,
}

impl Field for ShapeOf {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn measures(&self) -> bool {
        true
    }

    fn decode(&self, _: Value, context: &mut Context, _: Slot) -> Result<Option<Item>, FieldError> {
        let mut shapes = context.pictures.shapes.iter();
        let noted = shapes.find(|(number, _)| Some(*number) == context.relations.leader);
        let shape = noted.and_then(|(_, shape)| shape.as_ref()).or(self.default.as_ref());
        let shape = shape.ok_or_else(|| bad("the output that it measures has no shape"))?;
        let layout = Layout { dtype: DType::Int64, shape: vec![shape.len()] };
        Ok(Some(Item::Array(
            layout,
            shape.iter().flat_map(|&n| (n as i64).to_le_bytes()).collect(),
        )))
    }
}
