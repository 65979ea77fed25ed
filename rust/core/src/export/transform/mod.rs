//! Shards to shards: a loader that encodes its samples again, and ends in a writer.

mod carry;
mod finished;
mod inputs;
mod origin;
mod output;
mod rewrite;
mod routes;
mod rows;
mod stale;

use std::sync::{Arc, Mutex};

pub(crate) use carry::from_tar;
pub use rewrite::Product;
pub use routes::format_in;

use crate::error::DataError;
use crate::export::writer::{self, Finished, Leftovers};
use crate::loader::{self, Batch, Config, LoaderOptions, MaxErrors, OnError, Ranks};
use crate::progress_bar::ProgressBar;
use crate::runtime::process::lock;
use crate::runtime::scheduler::in_parallel;
use crate::sampler::Last;
use crate::source::{Data, Format, OnCorruption};
use crate::storage::sink::{Destination, Target};
use crate::storage::{Source, look_up};
use crate::{Error, Interrupt, Result};
use inputs::Inputs;
use origin::Origin;
use output::Output;
use rewrite::{Rewriter, Rewritten};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformOptions {
    seed: u64,
    format: Option<Format>,
    quality: u32,
    optimize_jpeg: bool,
    on_error: OnCorruption,
    regroup: bool,
    threads: Option<usize>,
    progress: bool,
    max_errors: Option<MaxErrors>,
    /// Tells these fields from others.
    fields_hash: String,
    /// Whether a source whose own shard is finished is skipped.
    keeps_finished: bool,
    /// The number of the first source, for a part of a larger job.
    first_number: u64,
    /// Whether other parts may write what this one does not.
    is_part: bool,
    writing: writer::WriterOptions,
}

impl TransformOptions {
    fn of_loader(&self, rewriter: &Rewriter, sources: usize) -> LoaderOptions {
        let raises = self.on_error == OnCorruption::Stop;
        LoaderOptions {
            batch_size: if rewriter.may_expand() || self.optimize_jpeg { 4 } else { 512 },
            seed: self.seed,
            epochs: Some(sources as u64),
            last: Last::Uneven,
            threads: self.threads,
            on_error: if raises { OnError::Raise } else { OnError::Skip },
            max_errors: self.max_errors,
            exports: true,
            ..LoaderOptions::default()
        }
    }
}

#[derive(Default)]
pub struct Report {
    pub samples: u64,
    pub skipped: u64,
    pub written: Finished,
    pub kept: Vec<Arc<str>>,
    /// The samples that were written and skipped for those.
    earlier: (u64, u64),
}

pub struct Job {
    sources: Vec<Source>,
    destination: Destination,
    /// One for each source, unless all go through one writer.
    targets: Option<Vec<Target>>,
    rewriter: Rewriter,
    /// A hash of all that decides what a source becomes.
    recipe: u64,
    key_parts: usize,
    options: TransformOptions,
}

impl Job {
    /// Checks all that can be checked without reading or writing.
    pub fn new(
        sources: Vec<Source>,
        destination: Destination,
        products: Vec<Product>,
        mut options: TransformOptions,
    ) -> Result<Job> {
        if !(1..=100).contains(&options.quality) {
            return Err(Error::invalid("quality must be from 1 to 100"));
        }
        let named = destination.target(0).ok().and_then(|target| routes::format_in(&target.name()));
        options.format = options.format.or(named.map(|(_, format)| format));
        let targets = routes::targets(&sources, &destination, &options)?;
        match &targets {
            Some(targets) => targets
                .iter()
                .try_for_each(|target| options.writing.check(&Destination::One(target.clone())))?,
            None => options.writing.check(&destination)?,
        }
        routes::check_apart(&sources, &destination, targets.as_deref())?;
        let rewriter = Rewriter {
            products,
            quality: options.quality as u8,
            optimizes_jpeg: options.optimize_jpeg,
        };
        options.of_loader(&rewriter, 1).validate()?;
        rewriter.outputs()?;
        let likely =
            || Some(routes::format_in(&sources.first()?.location()?.name().to_string_lossy())?.1);
        rewriter.check(options.format.or_else(likely))?;
        let TransformOptions { seed, format, quality, regroup, fields_hash, .. } = &options;
        let format = format.map_or("", |format| format.name());
        let optimized = if options.optimize_jpeg { " optimized" } else { "" };
        let recipe = format!("{seed} {format} {quality} {regroup} {fields_hash}{optimized}");
        let recipe = xxhash_rust::xxh3::xxh3_64(recipe.as_bytes());
        Ok(Job {
            key_parts: crate::source::table::key_parts(&sources),
            sources,
            destination,
            targets,
            rewriter,
            recipe,
            options,
        })
    }

    pub fn has_a_shard_for_each_source(&self) -> bool {
        self.targets.is_some()
    }

    /// `warn` is told of each sample that is skipped.
    pub fn run(
        &self,
        interrupt: &Interrupt,
        mut warn: impl FnMut(DataError) -> Result<()>,
    ) -> Result<Report> {
        let mut report = Report::default();
        let count = self.sources.len() as u64;
        // One writer for all the sources sees to this itself.
        let leftovers = (self.targets.is_some() && !self.options.is_part)
            .then(|| {
                Leftovers::find(&self.destination, count, self.options.writing.overwrite, interrupt)
            })
            .transpose()?;
        let (sources, targets) = self.unfinished(&mut report, interrupt)?;
        let targets = self.with_origins(&sources, targets, interrupt)?;
        let stale = self.stale(&targets, interrupt)?;
        let bytes = || sources.iter().map(Source::size).sum();
        let bar = self.options.progress.then(|| ProgressBar::of_bytes("transforming", bytes()));
        let inputs =
            Arc::new(Inputs::new(&sources, self.key_parts, self.options.regroup, interrupt));
        let data = vec![(Data::Streamed(inputs.clone()), 1.0)];
        let options = self.options.of_loader(&self.rewriter, sources.len().max(1));
        let ranks = Ranks { rank: 0, world_size: 1 };
        let config =
            Arc::new(Config::new(data, self.rewriter.outputs()?, options, ranks, None, None)?);
        let (spare, mut output) = (
            Mutex::new(Vec::new()),
            Output::new(self, &sources, &inputs, targets, report, interrupt),
        );
        let encode = |batch: Batch| {
            // All through one writer have the first source's format.
            let first = || inputs.formats.iter().find_map(|format| format.get().copied());
            let format = self.options.format.or_else(|| self.targets.is_none().then(first)?);
            let bytes = lock(&spare).pop().unwrap_or_default();
            self.rewriter.rewrite_all(batch, format, self.targets.is_some(), bytes)
        };
        let write = |batch: Rewritten, ends_source| {
            bar.iter().for_each(|bar| bar.advance(batch.stored_bytes));
            let bytes = output
                .take(batch, ends_source, |loss| ProgressBar::above(bar.as_ref(), || warn(loss)))?;
            lock(&spare).push(bytes);
            Ok(())
        };
        if !sources.is_empty() {
            loader::export(&config, interrupt, encode, write)?;
        }
        let report = output.finish(config.outputs.typo().map(|typo| typo.message))?;
        leftovers.iter().try_for_each(|found| found.delete(&self.destination, count, interrupt))?;
        stale::delete(&stale, interrupt)?;
        Ok(report)
    }

    /// Each target, with what it is about to be made from.
    fn with_origins(
        &self,
        sources: &[Source],
        targets: Vec<Target>,
        interrupt: &Interrupt,
    ) -> Result<Vec<(Target, Origin)>> {
        look_up(sources.iter(), interrupt)?;
        let origins = in_parallel(targets.len(), 32, interrupt, |n, interrupt| {
            let source_stamp = origin::source_stamp(&sources[n], interrupt)?;
            Ok(Origin { recipe: self.recipe, source_stamp, ..Origin::default() })
        })?;
        Ok(targets.into_iter().zip(origins).collect())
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
        let routes =
            self.sources.iter().cloned().zip(&targets).zip(self.finished(&targets, interrupt)?);
        let (done, left): (Vec<_>, Vec<_>) = routes.partition(|(_, origin)| origin.is_some());
        for ((_, target), origin) in done {
            let Origin { samples, skipped, .. } = origin.unwrap_or_default();
            report.earlier = (report.earlier.0 + samples, report.earlier.1 + skipped);
            report.kept.push(target.shown());
            if let (Target::Location(location), true) = (target, self.options.writing.index) {
                report.written.adopt(location, interrupt)?;
            }
        }
        Ok(left.into_iter().map(|((source, target), _)| (source, target.clone())).unzip())
    }
}
