//! Takes rewritten samples in order, and puts them into their shards.

use std::ops::Range;

use super::chunks::Chunk;
use super::origin::Origin;
use super::{Job, Report};
use crate::error::{DataError, Place};
use crate::export::writer::{RepeatedKey, Writer};
use crate::loader::exceeds_max_errors;
use crate::source::OnCorruption;
use crate::storage::Source;
use crate::storage::sink::{Destination, Target};
use crate::{Interrupt, Result};

/// Each sample's key, and its place among the chunk's bytes. Then the hashes of what was read.
pub type Rewritten = (Chunk<(Vec<u8>, Range<usize>)>, Vec<u64>);

pub struct Output<'a> {
    job: &'a Job,
    sources: &'a [Source],
    /// One for each source, or none.
    targets: Vec<(Target, Origin)>,
    interrupt: &'a Interrupt,
    writer: Option<Writer>,
    /// Whether the writer has had a sample, and the latest loss since it began.
    has_sample: bool,
    latest_loss: Option<DataError>,
    report: Report,
}

impl<'a> Output<'a> {
    pub fn new(
        job: &'a Job,
        sources: &'a [Source],
        targets: Vec<(Target, Origin)>,
        report: Report,
        interrupt: &'a Interrupt,
    ) -> Self {
        let (writer, has_sample, latest_loss) = Default::default();
        Output { job, sources, targets, interrupt, writer, has_sample, latest_loss, report }
    }

    pub fn take(
        &mut self,
        (chunk, hashes): Rewritten,
        bytes: &[u8],
        mut warn: impl FnMut(DataError) -> Result<()>,
    ) -> Result<()> {
        let (source, target) = (&self.sources[chunk.source], self.targets.get(chunk.source));
        let (samples_before, skipped_before) = (self.report.samples, self.report.skipped);
        if let (None, Some(format)) = (&self.writer, chunk.format) {
            let destination = target.map_or_else(
                || self.job.destination.clone(),
                |own| Destination::One(own.0.clone()),
            );
            self.writer = Some(Writer::new(
                destination,
                format,
                self.job.options.writing,
                self.interrupt.clone(),
            )?);
        }
        for sample in chunk.samples {
            let loss = match sample {
                Err(loss) => loss,
                Ok((key, range)) => match self
                    .writer
                    .as_mut()
                    .expect("it has a format")
                    .append(&key, &bytes[range])?
                {
                    Ok(()) => {
                        (self.report.samples, self.has_sample) = (self.report.samples + 1, true);
                        continue;
                    }
                    Err(RepeatedKey(cause)) => {
                        let place =
                            Place { url: Some(source.url.clone()), offset: None, key: Some(key) };
                        place.blame(format!("{cause}; give each source a shard of its own"))
                    }
                },
            };
            if self.job.options.on_error == OnCorruption::Stop {
                return Err(loss.skippable());
            }
            self.report.skipped += 1;
            self.latest_loss = Some(loss.clone());
            warn(loss)?;
            self.check_losses(false)?;
        }
        let Some((_, origin)) = self.targets.get_mut(chunk.source) else { return Ok(()) };
        origin.add(&hashes);
        origin.samples += self.report.samples - samples_before;
        origin.skipped += self.report.skipped - skipped_before;
        let origin = *origin;
        // The last one waits for the checks of the whole run.
        if chunk.is_last && chunk.source + 1 < self.targets.len() {
            self.finish_writer(Some(origin))?;
        }
        Ok(())
    }

    /// Earlier runs count too, so that a second try cannot pass what the first refused.
    fn check_losses(&self, is_end: bool) -> Result<()> {
        let Report { samples, skipped, earlier, .. } = self.report;
        let (good, lost) = (samples + earlier.0, skipped + earlier.1);
        if !exceeds_max_errors(self.job.options.max_errors, lost, good + lost, is_end) {
            return Ok(());
        }
        let excess = format!(
            "{lost} of the {} samples read are bad, which is more than max_errors allows",
            good + lost
        );
        Err(match self.latest_loss.clone() {
            Some(DataError { place, cause }) => {
                place.blame(format!("{excess}; the latest: {cause}"))
            }
            None => Place::default().blame(excess),
        }
        .into())
    }

    pub fn finish(mut self) -> Result<Report> {
        // With no good sample at all, the errors below say more.
        if !self.job.options.is_part && self.report.samples + self.report.earlier.0 > 0 {
            self.check_losses(true)?;
            self.job.rewriter.check_names()?;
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
