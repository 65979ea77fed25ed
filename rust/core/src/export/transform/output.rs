//! Takes rewritten samples in order, and puts them into their shards.

use super::inputs::Inputs;
use super::origin::Origin;
use super::rewrite::Rewritten;
use super::{Job, Report};
use crate::error::{DataError, Place};
use crate::export::writer::{RepeatedKey, Writer};
use crate::loader::ErrorBudget;
use crate::source::OnCorruption;
use crate::storage::Source;
use crate::storage::sink::{Destination, Target};
use crate::{Error, Interrupt, Result};

pub struct Output<'a> {
    job: &'a Job,
    sources: &'a [Source],
    inputs: &'a Inputs,
    /// The source whose samples are coming.
    source: usize,
    /// One for each source, or none.
    targets: Vec<(Target, Origin)>,
    interrupt: &'a Interrupt,
    writer: Option<Writer>,
    /// Whether the writer has had a sample, and the latest loss since it began.
    has_sample: bool,
    latest_loss: Option<DataError>,
    budget: ErrorBudget,
    /// The good samples of which that knows.
    charged: u64,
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
        let (source, charged, writer, has_sample, latest_loss) = Default::default();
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
            charged,
            report,
        }
    }

    /// Gives the batch's buffer back.
    pub fn take(
        &mut self,
        Rewritten { bytes, samples, hashes, .. }: Rewritten,
        ends_source: bool,
        mut warn: impl FnMut(DataError) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let (Job { destination, options, .. }, number) = (self.job, self.source);
        let (samples_before, skipped_before) = (self.report.samples, self.report.skipped);
        if let (None, Some(&format)) = (&self.writer, self.inputs.formats[number].get()) {
            let own = self.targets.get(number).map(|own| Destination::One(own.0.clone()));
            let destination = own.unwrap_or_else(|| destination.clone());
            let (format, interrupt) = (options.format.unwrap_or(format), self.interrupt.clone());
            self.writer = Some(Writer::new(destination, format, options.writing, interrupt)?);
        }
        for sample in samples {
            let loss = match sample {
                Ok((key, range)) => self.append(key, &bytes[range])?,
                Err(loss) => Some(loss),
            };
            let Some(loss) = loss else { continue };
            if options.on_error == OnCorruption::Stop {
                return Err(loss.skippable());
            }
            self.report.skipped += 1;
            warn(loss.clone())?;
            self.charge(std::slice::from_ref(&loss), false)?;
            self.latest_loss = Some(loss);
        }
        self.source += usize::from(ends_source);
        if let Some((_, origin)) = self.targets.get_mut(number) {
            hashes.into_iter().for_each(|hash| origin.add(hash));
            origin.samples += self.report.samples - samples_before;
            origin.skipped += self.report.skipped - skipped_before;
            let origin = *origin;
            // The last one waits for the checks of the whole run.
            if ends_source && self.source < self.sources.len() {
                self.finish_writer(Some(origin))?;
            }
        }
        Ok(bytes)
    }

    /// Gives the loss if the writer refuses the sample.
    fn append(&mut self, key: Vec<u8>, bytes: &[u8]) -> Result<Option<DataError>> {
        let writer = self.writer.as_mut().expect("its source was opened");
        let Err(RepeatedKey(cause)) = writer.append(&key, bytes)? else {
            (self.report.samples, self.has_sample) = (self.report.samples + 1, true);
            return Ok(None);
        };
        let url = Some(self.sources[self.source].url.clone());
        let place = Place { url, offset: None, key: Some(key) };
        Ok(Some(place.blame(format!("{cause}; give each source a shard of its own"))))
    }

    fn charge(&mut self, losses: &[DataError], is_end: bool) -> Result<()> {
        let good = self.report.samples - std::mem::replace(&mut self.charged, self.report.samples);
        Ok(self.budget.charge(self.job.options.max_errors, false, good, 0, losses, is_end)?)
    }

    /// `typo` tells of a default that has stood in for a mistyped name throughout.
    pub fn finish(mut self, typo: Option<String>) -> Result<Report> {
        // With no good sample at all, the errors below say more.
        if !self.job.options.is_part && self.report.samples + self.report.earlier.0 > 0 {
            self.charge(&[], true)?;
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
