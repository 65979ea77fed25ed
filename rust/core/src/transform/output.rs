//! Takes rewritten samples in order, and puts them into their shards.

use std::ops::Range;

use super::chunks::Chunk;
use super::{Job, Report, origin};
use crate::error::{DataError, Place};
use crate::io::Source;
use crate::io::sink::{Destination, Target};
use crate::reader::OnDamage;
use crate::writer::{RepeatedKey, Writer};
use crate::{Interrupt, Result};

/// Each sample's key, and its place among the chunk's bytes.
pub type Rewritten = Chunk<(Vec<u8>, Range<usize>)>;

pub struct Output<'a> {
    job: &'a Job,
    sources: &'a [Source],
    /// One for each source, or none.
    targets: &'a [Target],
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
        targets: &'a [Target],
        report: Report,
        interrupt: &'a Interrupt,
    ) -> Self {
        let (writer, has_sample, latest_loss) = Default::default();
        Output { job, sources, targets, interrupt, writer, has_sample, latest_loss, report }
    }

    pub fn take(
        &mut self,
        chunk: Rewritten,
        bytes: &[u8],
        mut warn: impl FnMut(DataError) -> Result<()>,
    ) -> Result<()> {
        let (source, target) = (&self.sources[chunk.source], self.targets.get(chunk.source));
        if let (None, Some(format)) = (&self.writer, chunk.format) {
            let destination = target
                .map_or_else(|| self.job.destination.clone(), |own| Destination::One(own.clone()));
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
            if self.job.options.on_error == OnDamage::Stop {
                return Err(loss.skippable());
            }
            self.report.skipped += 1;
            self.latest_loss = Some(loss.clone());
            warn(loss)?;
        }
        if let (Some(target), true) = (target, chunk.is_last)
            && self.finish_writer()?
            && matches!(self.job.destination, Destination::Numbered { .. })
        {
            origin::note(target, source);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Report> {
        self.finish_writer()?;
        let Report { skipped, written, kept, .. } = &self.report;
        if !self.job.options.is_part && *skipped > 0 && written.names.is_empty() && kept.is_empty()
        {
            let cause = "none of the sources is a shard that can be read, so nothing is written";
            return Err(Place::default().blame(cause).into());
        }
        self.report.written.publish(self.interrupt).map(|()| self.report)
    }

    /// Whether there was one. A shard of nothing but losses must not pass for finished work.
    fn finish_writer(&mut self) -> Result<bool> {
        let had_sample = std::mem::take(&mut self.has_sample);
        let only_losses = self.latest_loss.take().filter(|_| !had_sample);
        let Some(mut writer) = self.writer.take() else { return Ok(false) };
        if let Some(DataError { place, cause }) = only_losses {
            return Err(place
                .blame(format!(
                    "every sample for this shard is bad, so it is not written; the latest: {cause}"
                ))
                .into());
        }
        writer.close()?;
        self.report.written.extend(writer.finished);
        Ok(true)
    }
}
