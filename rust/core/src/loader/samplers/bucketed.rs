//! Buckets for streams and mixes: another sampler's samples wait until a batch of them is full.
//!
//! Nothing waits beyond its epoch, so a resume only has to go through that epoch again.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{OnSample, SampleRef, Sampler, Step, measured};
use crate::loader::Config;
use crate::loader::progress::Position;
use crate::sampler::Last;
use crate::{Error, Interrupt, Result};

pub struct BucketedSampler {
    config: Arc<Config>,
    inner: Box<dyn Sampler>,
    interrupt: Interrupt,
    epoch: Epoch,
}

#[derive(Default)]
struct Epoch {
    /// The next position of this sampler, and of the inner one until its epoch has ended.
    next: Option<Position>,
    inner: Option<Position>,
    waiting: Vec<Vec<SampleRef>>,
    /// Each with its bucket.
    ready: VecDeque<(usize, Vec<SampleRef>)>,
    /// The corruption and the spares that the next step gets.
    met: Step,
}

impl BucketedSampler {
    pub fn new(config: Arc<Config>, inner: Box<dyn Sampler>, interrupt: Interrupt) -> Self {
        BucketedSampler { config, inner, interrupt, epoch: Epoch::default() }
    }

    fn take(&mut self) -> Result<Step> {
        let BucketedSampler { config, inner, interrupt, epoch } = self;
        let (grouping, options) = (config.grouping.as_ref().expect("it has one"), &config.options);
        epoch.waiting.resize(grouping.ratios.0.len(), Vec::new());
        // A second batch tells that the first is not the last.
        while let Some(at) = epoch.inner.filter(|_| epoch.ready.len() < 2) {
            let step = interrupt.check().and_then(|()| inner.step(at, &mut |_| Ok(())))?;
            epoch.inner = (!step.ends_epoch).then(|| at.next(false));
            epoch.met.losses.extend(step.losses);
            epoch.met.known.extend(step.known);
            epoch.met.spares = step.spares;
            for mut own in step.refs.into_iter().take(step.real) {
                let bucket =
                    grouping.ratios.nearest(measured(config, grouping, &mut own, interrupt)?);
                epoch.waiting[bucket].push(own);
                if epoch.waiting[bucket].len() == options.batch_size {
                    epoch.ready.push_back((bucket, std::mem::take(&mut epoch.waiting[bucket])));
                }
            }
        }
        if epoch.inner.is_none() {
            epoch.empty_buckets(config);
        }
        let (bucket, refs) = epoch.ready.pop_front().unwrap_or_default();
        let (spares, ends_epoch) = (epoch.met.spares.clone(), epoch.ready.is_empty());
        let met = std::mem::replace(&mut epoch.met, Step { spares, ..Step::default() });
        let mut step =
            Step { real: refs.len(), refs, size: grouping.size(bucket), ends_epoch, ..met };
        if options.last == Last::Pad {
            step.pad(options.batch_size)?;
        }
        Ok(step)
    }
}

impl Epoch {
    fn empty_buckets(&mut self, Config { options, .. }: &Config) {
        let rest = self.waiting.drain(..).enumerate().filter(|(_, own)| !own.is_empty());
        if options.steps_per_epoch.is_some() {
            // The batches must be full, so neighbours share one, at the size of its middle sample.
            let all = rest.flat_map(|(bucket, own)| own.into_iter().map(move |own| (bucket, own)));
            let (buckets, refs): (Vec<_>, Vec<_>) = all.unzip();
            let batches = buckets.chunks(options.batch_size).zip(refs.chunks(options.batch_size));
            self.ready.extend(batches.map(|(own, refs)| (own[own.len() / 2], refs.to_vec())));
        } else if options.last != Last::Drop {
            self.ready.extend(rest);
        }
    }
}

impl Sampler for BucketedSampler {
    fn step(&mut self, at: Position, on_sample: OnSample) -> Result<Step> {
        if at.step == 0 || self.epoch.next != Some(at) {
            self.epoch = Epoch { inner: Some(Position { step: 0, ..at }), ..Epoch::default() };
            for _ in 0..at.step {
                // With uneven steps, the state may be that of a rank which has more.
                match (self.take()?.ends_epoch, self.config.options.last) {
                    (false, _) => {}
                    (true, Last::Uneven) => break,
                    _ => {
                        return Err(Error::invalid(
                            "the data ends before the step that the state names",
                        ));
                    }
                }
            }
        }
        let step = self.take()?;
        self.epoch.next = Some(at.next(step.ends_epoch));
        let mut read = step.refs[..step.real].iter().filter(|own| own.item.stored_bytes() > 0);
        read.try_for_each(on_sample).map(|()| step)
    }
}
