//! Samples to shards: a loader that encodes its samples again, and ends in a writer.
//!
//! A job either reads its sources in one pass (`streamed`), or first lists the samples that it will
//! write (`plan`), and then writes the shards that are missing (`planned`).

mod carry;
mod cutter;
mod edit;
mod even;
mod finished;
mod hashes;
mod inputs;
mod options;
mod output;
mod parts;
mod plan;
mod planned;
mod read;
mod report;
mod rewrite;
mod routes;
mod rows;
mod stale;
mod storage;
mod streamed;
mod survey;

use std::sync::Arc;

pub use carry::marked_upright;
pub(crate) use carry::{from_tar, stored_key, values as stored_values, write_members};
pub use edit::{Map, Named};
pub use options::TransformOptions;
pub use parts::Parts;
pub use plan::{Outline, Span};
pub use report::{Report, Warn};
pub use rewrite::{Edits, Product};
pub use routes::format_in;

use crate::error::require;
use crate::export::notes::name_hash;
use crate::export::writer::{Marking, Series};
use crate::loader::{LoaderOptions, OnError};
use crate::progress_bar::ProgressBar;
use crate::sampler::Last;
use crate::source::{Format, Indexed};
use crate::storage::marker::{Marker, Run, Shards};
use crate::storage::remote::Client;
use crate::storage::sink::{Destination, Target};
use crate::storage::{Location, Source};
use crate::wording::{REGROUP, SHARDS, SHUFFLE};
use crate::{Interrupt, Result};
use rewrite::Rewriter;

pub struct Job {
    /// With `data`, those of its files that are known.
    sources: Vec<Source>,
    data: Option<Arc<dyn Indexed>>,
    destination: Destination,
    /// What the caller named, if that was a folder.
    folder: Option<Location>,
    /// One for each source, if each gets a shard of its own.
    targets: Option<Vec<Target>>,
    rewriter: Rewriter,
    key_parts: usize,
    options: TransformOptions,
}

impl Job {
    /// Checks all that can be checked without reading or writing.
    pub fn new(
        sources: Vec<Source>,
        data: Option<Arc<dyn Indexed>>,
        (mut destination, client): (Destination, &Arc<Client>),
        edits: Edits,
        mut options: TransformOptions,
    ) -> Result<Job> {
        options.check()?;
        let needs_plan = data.is_some() || options.shuffle || options.shards.is_some();
        require(
            !needs_plan || !options.regroup,
            &format!(
                "{REGROUP} reads a tar in one pass, so it does not go with {SHUFFLE}, {SHARDS} or a Dataset; regroup first"
            ),
        )?;
        let named = destination.target(0).ok().and_then(|target| routes::format_in(&target.name()));
        options.format = options.format.or(named.map(|(_, format)| format));
        let likely =
            || Some(routes::format_in(&sources.first()?.location()?.name().to_string_lossy())?.1);
        let likely = options.format.or_else(likely);
        let folder =
            if let Destination::Folder(own) = &destination { Some(own.clone()) } else { None };
        if let (Some(folder), true) = (&folder, needs_plan || options.writing.rolls()) {
            let format = match (likely, &data) {
                (None, Some(data)) => plan::stored_format(&**data, &Interrupt::never())?,
                _ => likely.unwrap_or(Format::Tar),
            };
            let format = *options.format.insert(format);
            destination = routes::numbered_in(folder, format, client)?;
        }
        require(
            options.shards.is_none_or(|count| count == 1)
                || matches!(destination, Destination::Numbered { .. }),
            &format!("{SHARDS} needs a folder, or a number in the destination, as in out-%06d.tar"),
        )?;
        let targets = routes::targets(&sources, &destination, &options, needs_plan)?;
        match &targets {
            Some(targets) => targets
                .iter()
                .try_for_each(|target| options.writing.check(&Destination::One(target.clone())))?,
            None => options.writing.check(&destination)?,
        }
        routes::check_apart(&sources, &destination, targets.as_deref())?;
        let rewriter = Rewriter::new(edits, &options);
        rewriter.outputs(true)?;
        rewriter.check(likely)?;
        let key_parts = crate::source::table::key_parts(&sources);
        let job = Job { key_parts, sources, data, destination, folder, targets, rewriter, options };
        job.loader_options(1).validate().map(|()| job)
    }

    /// If each source has a shard of its own, the `next` of each of their origins.
    pub fn next_shards(&self) -> Option<Vec<u64>> {
        let names = self.targets.as_ref()?.iter().map(|own| name_hash(&own.name()));
        Some(names.clone().skip(1).chain(names.take(1)).collect())
    }

    /// Whether a shard of this name in the destination's folder is one of its own.
    pub fn would_write(&self, name: &str) -> Result<bool> {
        let is_named = |target: &Target| target.name() == name;
        Ok(match (Series::of(&self.destination)?, &self.targets) {
            (Some(series), _) => series.number_of(name).is_some(),
            (None, Some(targets)) => targets.iter().any(is_named),
            (None, None) => is_named(&self.destination.target(0)?),
        })
    }

    /// Whether it can be done in no other way. Such a job may also change keys that are taken.
    fn needs_plan(&self) -> bool {
        self.data.is_some() || self.options.shuffle || self.options.shards.is_some()
    }

    pub fn run(&self, interrupt: &Interrupt, warn: Warn) -> Result<Report> {
        match self.plan(interrupt)? {
            Some(plan) => self.run_plan(&plan, interrupt, warn),
            None => self.run_streamed(interrupt, warn),
        }
    }

    /// A part leaves that to the whole.
    fn marking(&self, run: Run) -> Result<Marking> {
        let overwrite = self.options.writing.overwrite;
        match (&self.destination, &self.targets) {
            _ if self.options.is_part => Ok(Marking::default()),
            (Destination::Folder(folder), Some(targets)) => {
                let names = Shards::Names(targets.iter().map(Target::name).collect());
                Ok(Marking::new(Marker::new(run, overwrite, names), folder.clone(), overwrite))
            }
            (destination, _) => Marking::of_series(run, overwrite, destination, overwrite),
        }
    }

    fn loader_options(&self, epochs: usize) -> LoaderOptions {
        let Job { options, rewriter, .. } = self;
        LoaderOptions {
            batch_size: if rewriter.may_expand() || options.optimize_jpeg { 4 } else { 512 },
            seed: options.seed,
            epochs: Some(epochs as u64),
            last: Last::Uneven,
            threads: options.threads,
            on_error: if options.raises() { OnError::Raise } else { OnError::Skip },
            max_errors: options.max_errors,
            exports: true,
            ..LoaderOptions::default()
        }
    }

    fn bar(&self, make: impl FnOnce() -> ProgressBar) -> Option<ProgressBar> {
        self.options.progress.then(|| make().or_lines())
    }
}
