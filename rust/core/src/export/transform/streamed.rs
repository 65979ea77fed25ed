//! A job that reads its sources in one pass.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::Job;
use super::hashes::source_stamp;
use super::inputs::Inputs;
use super::output::Output;
use super::report::{Report, Tally, Warn};
use super::rewrite::Rewritten;
use crate::export::notes::Origin;
use crate::export::writer::Leftovers;
use crate::loader::{self, Config, Decoder, Ranks};
use crate::progress_bar::ProgressBar;
use crate::runtime::process::lock;
use crate::runtime::scheduler::in_parallel;
use crate::source::Data;
use crate::storage::marker::Run;
use crate::storage::sink::Target;
use crate::storage::{Location, Source, look_up};
use crate::{Interrupt, Result};

impl Job {
    pub(super) fn run_streamed(&self, interrupt: &Interrupt, warn: Warn) -> Result<Report> {
        let count = self.sources.len() as u64;
        // One writer for all the sources sees to this itself.
        let leftovers = (self.targets.is_some() && !self.options.is_part)
            .then(|| {
                Leftovers::find(&self.destination, count, self.options.writing.overwrite, interrupt)
            })
            .transpose()?;
        let mut report = Report::default();
        let (sources, targets) = self.unfinished(&mut report, interrupt)?;
        let targets = self.with_origins(&sources, targets, interrupt)?;
        let stale = self.stale(&targets, interrupt, warn)?;
        let bar = self
            .bar(|| ProgressBar::of_bytes("transforming", sources.iter().map(Source::size).sum()));
        let inputs =
            Arc::new(Inputs::new(&sources, self.key_parts, self.options.regroup, interrupt));
        let data = vec![(Data::Streamed(inputs.clone()), 1.0)];
        let options = self.loader_options(sources.len().max(1));
        let (ranks, outputs) = (Ranks { rank: 0, world_size: 1 }, self.rewriter.outputs(true)?);
        let config = Arc::new(Config::new(data, outputs, options, ranks, None, None, None)?);
        let mut tally = Tally::new(&self.options, report, warn);
        tally.bar = bar.clone();
        let (spare, mut output) = (
            Mutex::new(Vec::new()),
            Output::new(self, &sources, &inputs, targets, tally, interrupt),
        );
        let marking =
            self.marking(if self.targets.is_some() { Run::Transform } else { Run::Stream })?;
        // One shard appears at once.
        if sources.len() > 1
            || self.targets.is_none()
            || !stale.is_empty()
            || leftovers.iter().any(|own| !own.is_empty())
        {
            output.marking = marking.clone();
        }
        let encode = |samples: Vec<_>, decoder: Decoder| {
            // All through one writer have the first source's format.
            let first = || inputs.formats.iter().find_map(|format| format.get().copied());
            let format = self.options.format.or_else(|| self.targets.is_none().then(first)?);
            let bytes = lock(&spare).pop().unwrap_or_default();
            let all = Rewritten::of(&samples, self.targets.is_some(), bytes);
            self.rewriter.rewrite_all(samples, &config.outputs, decoder, format, all)
        };
        let write = |batch: Rewritten, ends_source| {
            bar.iter().for_each(|bar| bar.advance(batch.stored_bytes));
            output.take(batch, ends_source).map(|bytes| lock(&spare).push(bytes))
        };
        if !sources.is_empty() {
            loader::export(&config, None, interrupt, encode, write)?;
        }
        let report = output.finish(self.rewriter.typo(&config.outputs))?;
        leftovers.iter().try_for_each(|found| found.delete(&self.destination, count, interrupt))?;
        self.delete_stale(&stale, interrupt)?;
        marking.finish(interrupt).map(|()| report)
    }

    /// Comes before a part is run for each source. None of those can tell what the others replace.
    pub fn begin_by_source(&self, interrupt: &Interrupt, warn: Warn) -> Result<()> {
        let targets = self.targets.clone().unwrap_or_default();
        if !self.options.keeps_finished {
            let stale = self.stale(
                &self.with_origins(&self.sources, targets, interrupt)?,
                interrupt,
                warn,
            )?;
            self.marking(Run::Transform)?.mark(interrupt)?;
            return self.delete_stale(&stale, interrupt);
        }
        let Some(Target::Location(first)) = targets.first() else { return Ok(()) };
        let present =
            HashSet::<_>::from_iter(first.names_beside("", interrupt)?.into_iter().flatten());
        match targets.iter().all(|target| present.contains(&target.name())) {
            true => Ok(()),
            false => self.marking(Run::Transform)?.mark(interrupt),
        }
    }

    /// Each target, with what it is about to be made from.
    pub(super) fn with_origins(
        &self,
        sources: &[Source],
        targets: Vec<Target>,
        interrupt: &Interrupt,
    ) -> Result<Vec<(Target, Origin)>> {
        look_up(sources.iter(), interrupt)?;
        let (recipe, nexts) = (self.options.recipe(false), self.nexts_by_name());
        let origins = in_parallel(targets.len(), 32, interrupt, |n, interrupt| {
            let source_stamp = source_stamp(&sources[n], interrupt)?;
            let next = nexts.get(&targets[n].name()).copied();
            Ok(Origin { recipe, source_stamp, next, ..Origin::default() })
        })?;
        Ok(targets.into_iter().zip(origins).collect())
    }

    fn nexts_by_name(&self) -> HashMap<String, u64> {
        let nexts = self.options.next_shard.map(|own| vec![own]).or_else(|| self.next_shards());
        self.targets.iter().flatten().map(Target::name).zip(nexts.unwrap_or_default()).collect()
    }

    /// The sources may be others than when these shards were written.
    fn relink(&self, kept: &[(Location, Origin)], interrupt: &Interrupt) -> Result<()> {
        let nexts = self.nexts_by_name();
        let relink = |n: usize, interrupt: &Interrupt| {
            let (shard, origin) = &kept[n];
            let next = nexts.get(&*shard.name().to_string_lossy()).copied();
            if origin.next.is_none() || origin.next == next {
                return Ok(());
            }
            Origin { next, ..*origin }.save(shard, interrupt)
        };
        in_parallel(kept.len(), 32, interrupt, relink).map(drop)
    }

    /// The sources to read, and their own targets if they have any.
    fn unfinished(
        &self,
        report: &mut Report,
        interrupt: &Interrupt,
    ) -> Result<(Vec<Source>, Vec<Target>)> {
        let targets = self.targets.clone().unwrap_or_default();
        if targets.is_empty() || !self.options.keeps_finished {
            return Ok((self.sources.clone(), targets));
        }
        let (mut kept, mut left) = (Vec::new(), (Vec::new(), Vec::new()));
        let origins = self.finished(&targets, interrupt)?;
        for ((source, target), origin) in self.sources.iter().zip(targets).zip(origins) {
            match (target, origin) {
                (Target::Location(location), Some(origin)) => kept.push((location, origin)),
                (target, _) => left.extend([(source.clone(), target)]),
            }
        }
        self.relink(&kept, interrupt)?;
        report.keep(&kept, self.options.writing.index, interrupt).map(|()| left)
    }
}
