//! A loader whose batches go to a writer.

use std::iter::Peekable;
use std::sync::Arc;

use super::activity::Activity;
use super::progress::{Origin, Position};
use super::read::ReadStage;
use super::samplers::{Item, OnSample, SampleRef, Sampler, Step};
use super::steps::{Consumer, StepRange, Steps};
use super::{Batch, Config, collate, decode};
use crate::image::Scratch;
use crate::runtime::scheduler::in_order;
use crate::sampler::{Purpose, Rng};
use crate::source::Sample;
use crate::{Interrupt, Result};

/// For indexed data: the ids of each step.
pub type StepIds = Box<dyn Iterator<Item = Vec<u64>> + Send>;

struct GivenSampler(Peekable<StepIds>);

impl Sampler for GivenSampler {
    fn step(&mut self, _: Position, _: OnSample) -> Result<Step> {
        let sample_ref =
            |id| SampleRef { item: Item::Id { source: 0, id }, rng: Rng::new(0, Purpose::Sample) };
        let refs = Vec::from_iter(self.0.next().into_iter().flatten().map(sample_ref));
        Ok(Step { real: refs.len(), refs, ends_epoch: self.0.peek().is_none(), ..Step::default() })
    }
}

/// The decode and collate stages, for whichever samples a writer keeps or makes of a step's.
pub struct Decoder<'a> {
    config: &'a Config,
    at: Position,
    pub scratch: &'a mut Scratch,
    pub interrupt: &'a Interrupt,
}

impl Decoder<'_> {
    pub fn decode(&mut self, samples: Vec<Arc<dyn Sample>>) -> Result<Batch> {
        let Decoder { config, at, scratch, interrupt } = self;
        if config.outputs.fields().len() == 0 || samples.is_empty() {
            let samples = samples.into_iter().map(|sample| (sample, None)).collect();
            return Ok(Batch { samples, ..Batch::default() });
        }
        let refs = Vec::from_iter(samples.into_iter().map(|sample| SampleRef {
            rng: Rng::new(config.options.seed, Purpose::Sample).with(sample.identity()),
            item: Item::Fetched { source: 0, sample },
        }));
        let step = Step { real: refs.len(), refs, ..Step::default() };
        let tasks = collate::divide(config, *at, step)?.into_iter();
        let last = tasks.filter_map(|task| task.run(config, scratch, interrupt)).next();
        Ok(last.expect("the last task collates").1?.batch.unwrap_or_default())
    }
}

/// Runs all epochs. `encode` is given each step's samples as they are stored, and `write` is told
/// whether they end their epoch. Streams are read on this thread, so the caller's file objects never
/// leave it.
pub fn export<U: Send>(
    config: &Arc<Config>,
    ids: Option<StepIds>,
    interrupt: &Interrupt,
    encode: impl Fn(Vec<Arc<dyn Sample>>, Decoder) -> Result<U> + Sync,
    mut write: impl FnMut(U, bool) -> Result<()>,
) -> Result<()> {
    let (start, end) = (Position::default(), config.options.epochs);
    let consumer = Consumer { worker: 0, workers: 1, confirms: false };
    let range = StepRange { start, steps_before: 0, end, consumer };
    let activity = Arc::new(Activity::within(interrupt));
    let steps = match ids {
        Some(ids) => Steps::of_sampler(Box::new(GivenSampler(ids.peekable())), range, activity),
        None => Steps::new(config, &Origin::default(), range, activity),
    };
    let mut stage = ReadStage::new(config, steps);
    let steps = std::iter::from_fn(|| stage.next(&mut |_| Ok(())));
    let work = |(at, step): (_, Step), scratch: &mut Scratch, interrupt: &Interrupt| {
        let fetched =
            decode::for_writer(&step.refs, decode::fetch(config, &step.refs)?, Vec::new());
        let samples = fetched.into_iter().map(|(sample, _)| sample).collect();
        Ok((encode(samples, Decoder { config, at, scratch, interrupt })?, step.ends_epoch))
    };
    in_order(steps, config.threads, interrupt, work, |(batch, is_last)| write(batch, is_last))
}
