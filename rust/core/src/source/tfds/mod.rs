//! A folder that TensorFlow Datasets (TFDS) prepared: TFRecord shards, and JSON that describes them.

mod classes;
mod examples;
mod features;
mod folder;
mod info;
mod shards;
mod splits;
mod tensor;

use std::sync::Arc;

pub use folder::find;

use super::{IndexMode, Indexed};
use crate::storage::Location;
use crate::storage::remote::Client;
use crate::{Interrupt, Result};

pub struct Tfds {
    /// Its `corruption` includes the shards that have fewer samples than they should.
    pub data: Arc<dyn Indexed>,
    pub classes: Vec<String>,
    pub notice: Option<String>,
}

/// `folder` is one that [`find`] gave. `split` may be left out if there is only one.
pub fn open(
    folder: &Location,
    split: Option<&str>,
    index: Option<Location>,
    client: &Client,
    interrupt: &Interrupt,
) -> Result<Tfds> {
    let info = info::Info::read(folder, interrupt)?;
    let slices = splits::select(split, &info.splits).map_err(|cause| info.invalid(cause))?;
    let features = features::read(folder, &info, interrupt)?;
    let classes = classes::read(folder, features.as_deref(), info.supervised_target(), interrupt)?;
    let mode = index.map_or(IndexMode::Always, IndexMode::Folder);
    let (records, notice) = shards::open(folder, &info, &slices, &mode, client, interrupt)?;
    let data: Arc<dyn Indexed> = match features {
        Some(features) => Arc::new(examples::Examples::new(records, features, folder.shown())),
        None => records,
    };
    Ok(Tfds { data, classes, notice })
}
