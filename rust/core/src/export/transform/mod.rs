//! Shards to shards: read, rewrite in parallel, write in order.

mod carry;
mod chunks;
mod finished;
mod origin;
mod output;
mod rewrite;
mod routes;
mod stale;

use std::sync::{Arc, Mutex};

pub(crate) use carry::from_tar;
pub use rewrite::Product;
pub use routes::format_in;

use crate::error::DataError;
use crate::export::writer::{self, Finished, Leftovers};
use crate::loader::MaxErrors;
use crate::progress_bar::ProgressBar;
use crate::runtime::process::{cores, lock};
use crate::runtime::scheduler::in_order;
use crate::runtime::scheduler::in_parallel;
use crate::source::Sample;
use crate::source::{Format, OnCorruption};
use crate::storage::sink::{Destination, Target};
use crate::storage::{Source, look_up};
use crate::{Error, Interrupt, Result};
use chunks::{Chunk, Chunks, loss_in};
use origin::Origin;
use output::{Output, Rewritten};
use rewrite::{Rewriter, Workspace};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformOptions {
    seed: u64,
    format: Option<Format>,
    quality: u32,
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
        if options.threads.is_some_and(|threads| !(1..=4096).contains(&threads)) {
            return Err(Error::invalid("threads must be from 1 to 4096"));
        }
        options.max_errors.iter().try_for_each(MaxErrors::validate)?;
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
        let rewriter = Rewriter::new(products, options.seed, options.quality as u8)?;
        let likely =
            || Some(routes::format_in(&sources.first()?.location()?.name().to_string_lossy())?.1);
        rewriter.check(options.format.or_else(likely))?;
        let TransformOptions { seed, format, quality, regroup, fields_hash, .. } = &options;
        let format = format.map_or("", |format| format.name());
        let recipe = format!("{seed} {format} {quality} {regroup} {fields_hash}");
        let recipe = xxhash_rust::xxh3::xxh3_64(recipe.as_bytes());
        Ok(Job { sources, destination, targets, rewriter, recipe, options })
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
        let TransformOptions { on_error, regroup, threads, progress, .. } = self.options;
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
        let bar = progress
            .then(|| ProgressBar::of_bytes("transforming", sources.iter().map(Source::size).sum()));
        // An output can be far larger than its input, so few are in a chunk.
        let max_samples = if self.rewriter.decodes() { 4 } else { 512 };
        let chunks = Chunks::new(sources.clone(), on_error, regroup, max_samples, interrupt);
        // All through one writer have the first source's format.
        let mut common = self.options.format;
        let chunks = chunks.map(|chunk| {
            let mut chunk = chunk?;
            chunk.format = chunk.format.map(|own| common.unwrap_or(own));
            common = common.or(chunk.format.filter(|_| self.targets.is_none()));
            Ok(chunk)
        });
        let (spare, mut output) =
            (Mutex::new(Vec::new()), Output::new(self, &sources, targets, report, interrupt));
        let work = |chunk, workspace: &mut Workspace, _: &Interrupt| {
            let mut bytes = lock(&spare).pop().unwrap_or_default();
            self.rewrite(chunk, &mut bytes, workspace).map(|chunk| (chunk, bytes))
        };
        let consume = |(chunk, mut bytes): (Rewritten, Vec<u8>)| {
            bar.iter().for_each(|bar| bar.advance(chunk.0.stored_bytes));
            output.take(chunk, &bytes, |loss| ProgressBar::above(bar.as_ref(), || warn(loss)))?;
            bytes.clear();
            lock(&spare).push(bytes);
            Ok(())
        };
        in_order(chunks, threads.unwrap_or_else(cores), interrupt, work, consume)?;
        let report = output.finish()?;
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

    fn rewrite(
        &self,
        chunk: Chunk<Box<dyn Sample>>,
        bytes: &mut Vec<u8>,
        workspace: &mut Workspace,
    ) -> Result<Rewritten> {
        let Chunk { source, format, samples, stored_bytes, is_last } = chunk;
        let hashed = samples.iter().filter(|_| self.targets.is_some());
        let hashes = hashed.map(origin::sample_hash).collect();
        let samples = samples.into_iter().map(|sample| {
            let start = bytes.len();
            let key = sample.map_err(Error::from).and_then(|sample| {
                self.rewriter.rewrite(sample, format.expect("it was opened"), workspace, bytes)
            });
            loss_in(key.map(|key| (key, start..bytes.len())))
        });
        let samples = samples.collect::<Result<_>>()?;
        Ok((Chunk { source, format, samples, stored_bytes, is_last }, hashes))
    }
}
