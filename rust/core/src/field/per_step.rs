//! `like=` on a field of numbers or text: its steps that belong to a clip's frames.

use std::sync::Arc;

use super::frames::Choice;
use super::{Context, Field, FieldError, Item, Shape, Slot, Unpacking, bad};
use crate::array::Layout;
use crate::source::Value;

pub struct PerStep {
    /// It gives all steps: as rows, or as an array or a list.
    pub inner: Arc<dyn Field>,
    pub frames: usize,
}

impl Field for PerStep {
    fn shape(&self) -> Shape {
        match self.inner.shape() {
            Shape::Ragged(mut layout) => {
                layout.shape.insert(0, self.frames);
                Shape::Fixed(layout)
            }
            _ => Shape::List,
        }
    }

    fn unpacking(&self) -> Unpacking {
        self.inner.unpacking()
    }

    fn path(&self) -> &[String] {
        self.inner.path()
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let (mut rows, noted) = (Vec::new(), context.pictures.shapes.len());
        let all = Slot { layout: None, bytes: &mut [], rows: Some(&mut rows) };
        let item = self.inner.decode(value, context, all)?;
        context.pictures.shapes.truncate(noted);
        let steps = |length| {
            Ok::<_, FieldError>(Choice::followed(context, length)?.expect("it is a clip").steps())
        };
        let chosen = |bytes: &[u8], each: usize, length| {
            steps(length)
                .map(|all| Vec::from_iter(all.map(|at| &bytes[at * each..][..each])).concat())
        };
        match (item, self.inner.shape()) {
            (None, Shape::Ragged(row)) => {
                slot.bytes.copy_from_slice(&chosen(&rows, row.bytes(), rows.len() / row.bytes())?);
                Ok(None)
            }
            (Some(Item::List(items)), _) => {
                Ok(Some(Item::List(steps(items.len())?.map(|at| items[at].clone()).collect())))
            }
            (Some(Item::Array(Layout { dtype, mut shape }, bytes)), _) if !shape.is_empty() => {
                let length = std::mem::replace(&mut shape[0], self.frames);
                let bytes = chosen(&bytes, bytes.len() / length.max(1), length)?;
                Ok(Some(Item::Array(Layout { dtype, shape }, bytes)))
            }
            _ => Err(bad("it is one value, and not one for each frame")),
        }
    }
}
