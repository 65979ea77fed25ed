//! Takes the loader's steps in order, and puts their samples into shards.

use super::inputs::Inputs;
use super::origin::Origin;
use super::rewrite::Rewritten;
use super::{Job, Report};
use crate::error::{DataError, Place};
use crate::export::writer::{RepeatedKey, Writer};
use crate::loader::{ErrorBudget, StepResult};
use crate::source::OnCorruption;
use crate::storage::Source;
use crate::storage::sink::{Destination, Target};
use crate::{Error, Interrupt, Result};

pub struct Output<'a> {
    job: &'a Job,
    sources: &'a [Source],
    inputs: &'a Inputs,
    /// The source whose steps are coming.
    source: usize,
    /// One for each source, or none.
    targets: Vec<(Target, Origin)>,
    interrupt: &'a Interrupt,
    writer: Option<Writer>,
    /// Whether the writer has had a sample, and the latest loss since it began.
    has_sample: bool,
    latest_loss: Option<DataError>,
    budget: ErrorBudget,
    report: Report,
}

impl<'a> Output<'a> {
    pub fn new(
        job: &'a Job,
        sources: &'a [Source],
        inputs: &'a Inputs,
        targets: Vec<(Target, Origin)>,
        report: Report,
        interrupt: &'a Interrupt,
    ) -> Self {
        let (source, writer, has_sample, latest_loss) = Default::default();
        let budget = ErrorBudget::of_export(report.earlier.0, report.earlier.1);
        Output {
            job,
            sources,
            inputs,
            source,
            targets,
            interrupt,
            writer,
            has_sample,
            latest_loss,
            budget,
            report,
        }
    }

    pub fn has_all(&self) -> bool {
        self.source == self.sources.len()
    }

    /// Gives the stored bytes of the step's samples.
    pub fn take(
        &mut self,
        StepResult { batch, ends_epoch, mut losses, .. }: StepResult,
        warn: impl FnMut(DataError) -> Result<()>,
    ) -> Result<u64> {
        let rewritten = batch.and_then(|batch| batch.finished?.downcast::<Rewritten>().ok());
        let mut rewritten = rewritten.unwrap_or_default();
        losses.append(&mut rewritten.losses);
        let good = self.write(&rewritten, &mut losses)?;
        self.job.rewriter.reuse(rewritten.bytes);
        losses.sort_by_key(|loss| loss.place.offset.unwrap_or(u64::MAX));
        if let (Some(first), OnCorruption::Stop) = (losses.first(), self.job.options.on_error) {
            return Err(first.clone().skippable());
        }
        losses.iter().cloned().try_for_each(warn)?;
        self.budget.charge(self.job.options.max_errors, false, good, 0, &losses, false)?;
        let skipped = losses.len() as u64;
        (self.report.samples, self.report.skipped) =
            (self.report.samples + good, self.report.skipped + skipped);
        self.has_sample |= good > 0;
        self.latest_loss = losses.pop().or(self.latest_loss.take());
        let source = self.source;
        self.source += usize::from(ends_epoch);
        if let Some((_, origin)) = self.targets.get_mut(source) {
            (origin.samples, origin.skipped) = (origin.samples + good, origin.skipped + skipped);
            origin.source_content = self.inputs.found(source).content;
            let origin = *origin;
            // The last one waits for the checks of the whole run.
            if ends_epoch && !self.has_all() {
                self.finish_writer(Some(origin))?;
            }
        }
        Ok(rewritten.stored_bytes)
    }

    /// Gives how many samples the writer took. Those that it refused join the `losses`.
    fn write(&mut self, rewritten: &Rewritten, losses: &mut Vec<DataError>) -> Result<u64> {
        let Job { destination, options, .. } = self.job;
        let Some(own_format) = self.inputs.found(self.source).format else { return Ok(0) };
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let own = self.targets.get(self.source).map(|own| Destination::One(own.0.clone()));
                let destination = own.unwrap_or_else(|| destination.clone());
                let (format, interrupt) =
                    (options.format.unwrap_or(own_format), self.interrupt.clone());
                self.writer.insert(Writer::new(destination, format, options.writing, interrupt)?)
            }
        };
        let mut taken = 0;
        for (key, range) in &rewritten.samples {
            match writer.append(key, &rewritten.bytes[range.clone()])? {
                Ok(()) => taken += 1,
                Err(RepeatedKey(cause)) => {
                    let url = Some(self.sources[self.source].url.clone());
                    let place = Place { url, offset: None, key: Some(key.clone()) };
                    losses
                        .push(place.blame(format!("{cause}; give each source a shard of its own")));
                }
            }
        }
        Ok(taken)
    }

    /// `typo` tells of a default that has stood in for a mistyped name throughout.
    pub fn finish(mut self, typo: Option<String>) -> Result<Report> {
        // With no good sample at all, the errors below say more.
        if !self.job.options.is_part && self.report.samples + self.report.earlier.0 > 0 {
            self.budget.charge(self.job.options.max_errors, false, 0, 0, &[], true)?;
            typo.map_or(Ok(()), |message| Err(Error::Invalid(message)))?;
        }
        self.finish_writer(self.targets.last().map(|&(_, origin)| origin))?;
        let Report { skipped, written, kept, .. } = &self.report;
        if !self.job.options.is_part && *skipped > 0 && written.names.is_empty() && kept.is_empty()
        {
            let cause = "none of the sources is a shard that can be read, so nothing is written";
            return Err(Place::default().blame(cause).into());
        }
        self.report.written.publish(self.interrupt).map(|()| self.report)
    }

    /// A shard of nothing but losses must not pass for finished work.
    fn finish_writer(&mut self, origin: Option<Origin>) -> Result<()> {
        let had_sample = std::mem::take(&mut self.has_sample);
        let only_losses = self.latest_loss.take().filter(|_| !had_sample);
        let Some(mut writer) = self.writer.take() else { return Ok(()) };
        if let Some(DataError { place, cause }) = only_losses {
            return Err(place
                .blame(format!(
                    "every sample for this shard is bad, so it is not written; leave its source out, or correct the fields. The latest: {cause}"
                ))
                .into());
        }
        writer.close_with(|location, pending| {
            origin.map_or(Ok(()), |origin| origin.write(location, pending, self.interrupt))
        })?;
        self.report.written.extend(writer.finished);
        Ok(())
    }
}
