//! A loader whose batches go to a writer.

use std::sync::Arc;

use super::activity::Activity;
use super::progress::{Origin, Position};
use super::read::ReadStage;
use super::steps::{Consumer, StepRange, Steps};
use super::{Batch, Config, collate};
use crate::image::Scratch;
use crate::runtime::scheduler::in_order;
use crate::{Interrupt, Result};

/// Runs all epochs. `encode` takes the place of the map stage, and `write` is told whether a batch
/// ends its epoch. Streams are read on this thread, so the caller's file objects never leave it.
pub fn export<U: Send>(
    config: &Arc<Config>,
    interrupt: &Interrupt,
    encode: impl Fn(Batch) -> Result<U> + Sync,
    mut write: impl FnMut(U, bool) -> Result<()>,
) -> Result<()> {
    let (start, end) = (Position::default(), config.options.epochs);
    let consumer = Consumer { worker: 0, workers: 1, confirms: false };
    let range = StepRange { start, steps_before: 0, end, consumer };
    let activity = Arc::new(Activity::within(interrupt));
    let mut stage = ReadStage::new(config, Steps::new(config, &Origin::default(), range, activity));
    let steps = std::iter::from_fn(|| stage.next(&mut |_| Ok(())));
    let work = |(at, step), scratch: &mut Scratch, interrupt: &Interrupt| {
        let tasks = collate::divide(config, at, step)?.into_iter();
        let last = tasks.filter_map(|task| task.run(config, scratch, interrupt)).next();
        let step = last.expect("the last task collates").1?;
        Ok((encode(step.batch.unwrap_or_default())?, step.ends_epoch))
    };
    in_order(steps, config.threads, interrupt, work, |(batch, is_last)| write(batch, is_last))
}
