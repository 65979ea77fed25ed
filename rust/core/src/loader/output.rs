//! What a caller asks for under one key of a batch.

use std::sync::Arc;

use super::uneven::Joining;
use crate::field::{Field, Item};
use crate::{Interrupt, Result};

/// What stands in for a value that a sample lacks.
#[derive(Clone, Debug)]
pub enum Fallback {
    None,
    /// Decoded as if the sample held these bytes.
    Stored(Vec<u8>),
    /// Copied into the slot, or appended to the rows, as they are.
    Slot(Vec<u8>),
    /// For an output that is a list.
    Item(Item),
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
    /// How the arrays of a list become one.
    pub joining: Option<Joining>,
    /// The name of the output whose crop it follows, or whose shape it gives.
    pub leader: Option<String>,
    pub apply: Option<Apply>,
    /// If it has any, it reads nothing itself.
    pub parts: Option<Parts>,
}

/// What is decoded for each step and column of an output that stacks several values.
#[derive(Clone)]
pub struct Parts {
    pub columns: Vec<Output>,
    /// Whether those make an axis.
    pub is_vector: bool,
    /// The rows of a window, if the samples are windows.
    pub steps: Option<Steps>,
}

#[derive(Clone, Copy)]
pub struct Steps {
    pub first: usize,
    pub by: isize,
    pub count: usize,
}

impl Parts {
    pub fn axes(&self) -> Vec<usize> {
        let steps = self.steps.map(|own| own.count);
        steps.into_iter().chain(self.is_vector.then_some(self.columns.len())).collect()
    }
}

/// The caller's function of each decoded value. For each it gives an item, or why the sample is bad.
pub type Apply =
    Arc<dyn Fn(Vec<Argument>, &Interrupt) -> Result<Vec<Result<Item, String>>> + Send + Sync>;

pub struct Argument {
    pub value: Item,
    pub key: Vec<u8>,
    pub seed: u64,
}
