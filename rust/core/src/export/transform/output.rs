//! Takes the rewritten samples of one pass in order, and puts them into their shards.

use super::Job;
use super::inputs::Inputs;
use super::report::{Report, Tally};
use super::rewrite::{Outcome, Rewritten};
use crate::error::Place;
use crate::export::notes::Origin;
use crate::export::writer::{Marking, RepeatedKey, Writer};
use crate::storage::Source;
use crate::storage::marker::Run;
use crate::storage::sink::{Destination, Target};
use crate::wording::SHARDS;
use crate::{Interrupt, Result};

pub struct Output<'a, 'w> {
    job: &'a Job,
    sources: &'a [Source],
    inputs: &'a Inputs,
    /// The source whose samples are coming.
    source: usize,
    /// One for each source, or none.
    targets: Vec<(Target, Origin)>,
    interrupt: &'a Interrupt,
    writer: Option<Writer>,
    tally: Tally<'a, 'w>,
    pub marking: Marking,
}

impl<'a, 'w> Output<'a, 'w> {
    pub fn new(
        job: &'a Job,
        sources: &'a [Source],
        inputs: &'a Inputs,
        targets: Vec<(Target, Origin)>,
        tally: Tally<'a, 'w>,
        interrupt: &'a Interrupt,
    ) -> Self {
        let (source, writer, marking) = Default::default();
        Output { job, sources, inputs, source, targets, interrupt, writer, tally, marking }
    }

    /// Gives the batch's buffer back.
    pub fn take(&mut self, batch: Rewritten, ends_source: bool) -> Result<Vec<u8>> {
        let (Job { destination, options, .. }, number) = (self.job, self.source);
        if let (None, Some(&format)) = (&self.writer, self.inputs.formats[number].get()) {
            let own = self.targets.get(number).map(|own| Destination::One(own.0.clone()));
            let destination = own.unwrap_or_else(|| destination.clone());
            let (format, interrupt) = (options.format.unwrap_or(format), self.interrupt.clone());
            let mut writer =
                Writer::of_run(Run::Stream, destination, format, options.writing, interrupt)?;
            writer.marking = self.marking.clone();
            self.writer = Some(writer);
        }
        let mut unused = Origin::default();
        let origin = self.targets.get_mut(number).map_or(&mut unused, |own| &mut own.1);
        batch.hashes.into_iter().for_each(|hash| origin.add(hash));
        for outcome in batch.outcomes {
            match outcome {
                Outcome::Filtered => self.tally.count_good(false, origin),
                Outcome::Lost(loss) => self.tally.count_loss(*loss, origin)?,
                Outcome::Written(key, range) => {
                    let writer = self.writer.as_mut().expect("its source was opened");
                    let Err(RepeatedKey(cause)) =
                        writer.append(&key, &batch.bytes[range], false)?
                    else {
                        self.tally.count_good(true, origin);
                        continue;
                    };
                    let url = Some(self.sources[number].url.clone());
                    let loss = Place { url, offset: None, key: Some(key) }.blame(taken(cause));
                    self.tally.count_loss(loss, origin)?;
                }
            }
        }
        self.source += usize::from(ends_source);
        // The last one waits for the checks of the whole run.
        if ends_source && !self.targets.is_empty() && self.source < self.sources.len() {
            self.finish_writer(Some(self.targets[number].1))?;
        }
        Ok(batch.bytes)
    }

    pub fn finish(mut self, typo: Option<String>) -> Result<Report> {
        self.tally.check_whole(typo)?;
        self.finish_writer(self.targets.last().map(|&(_, origin)| origin))?;
        self.tally.finish(self.interrupt)
    }

    fn finish_writer(&mut self, origin: Option<Origin>) -> Result<()> {
        let Some(mut writer) = self.writer.take() else {
            self.tally.forget_shard();
            return Ok(());
        };
        self.tally.check_shard()?;
        writer.close_with(origin)?;
        self.tally.report.written.extend(writer.finished);
        Ok(())
    }
}

pub fn taken(cause: String) -> String {
    format!(
        "{cause}; give each source a shard of its own, or pass {SHARDS}, which numbers such keys"
    )
}
