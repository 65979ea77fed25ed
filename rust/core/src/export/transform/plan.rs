//! Which samples a job writes, in which order, and where its shards end.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Job;
use super::hashes::source_stamp;
use crate::error::DataError;
use crate::export::writer::{USUAL_BYTES, USUAL_SAMPLES};
use crate::image::Scratch;
use crate::loader::Outputs;
use crate::progress_bar::ProgressBar;
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::sampler::{Permutation, Purpose, Rng};
use crate::source::{
    self, Data, Fetched, Format, Ids, IndexMode, Indexed, Names, Stored, hash_words, table,
};
use crate::storage::look_up;
use crate::storage::sink::Destination;
use crate::wording::{SHARDS, SHUFFLE};
use crate::{Error, Interrupt, Result};

/// A sample's position is its place among all that are written.
pub struct Plan {
    pub data: Arc<dyn Indexed>,
    pub outline: Outline,
    pub order: Order,
    /// What was left out before it got a position.
    pub filtered: u64,
    pub losses: Vec<DataError>,
}

/// What all parts of a job must agree on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outline {
    pub count: u64,
    /// So many of equal count. Otherwise a shard ends where the next sample does not fit.
    pub shards: Option<u64>,
    pub format: Format,
    pub fingerprint: u64,
    /// While this stays the same, so does the sample at each position.
    pub stamp: Option<u64>,
}

impl Outline {
    /// Those of one of so many even `shards`, if no sample is left out.
    pub fn positions_of(&self, shard: u64, shards: u64) -> Range<u64> {
        let start =
            |shard: u64| shard.min(shards) * (self.count / shards) + shard.min(self.count % shards);
        start(shard)..start(shard + 1)
    }
}

/// From positions to ids. It takes no memory unless there are conditions.
#[derive(Clone, Default)]
pub struct Order {
    pub shuffle: Option<Permutation>,
    /// `None` is all of the data.
    pub chosen: Option<Arc<Ids>>,
    /// For a part of a job, the position of the first of those.
    pub first: u64,
}

/// Neighbouring shards and their positions.
#[derive(Clone)]
pub struct Span {
    pub first_shard: u64,
    /// `None` for those that come last, if only their samples' sizes can tell.
    pub shards: Option<u64>,
    pub positions: Range<u64>,
    /// How many of their samples will be written, if that was counted.
    pub written: Option<u64>,
}

impl Order {
    pub fn ids(&self, positions: Range<u64>) -> Vec<u64> {
        let mut ids = Vec::from_iter(positions.start - self.first..positions.end - self.first);
        self.shuffle.iter().for_each(|shuffle| shuffle.get_all(&mut ids));
        if let Some(chosen) = &self.chosen {
            ids.iter_mut().for_each(|id| *id = chosen.get(*id));
        }
        ids
    }
}

impl Job {
    /// `None` if the sources are to be read in one pass.
    pub(super) fn indexed(&self, interrupt: &Interrupt) -> Result<Option<Arc<dyn Indexed>>> {
        if self.data.is_some()
            || !self.needs_plan() && (!self.options.writing.rolls() || self.options.regroup)
        {
            return Ok(self.data.clone());
        }
        let tables = self.sources.iter().filter(|source| table::is_table(source)).count();
        let opened = match self.needs_plan() {
            _ if tables > 0 && tables < self.sources.len() => Err(Error::invalid(
                "tables and other shards cannot be opened as one; join two Datasets with +",
            )),
            true => source::open(self.sources.clone(), &IndexMode::Always, interrupt),
            false => source::open(self.sources.clone(), &IndexMode::Auto, interrupt),
        };
        match opened.map(|opened| opened.data) {
            Ok(Data::Indexed(data)) => Ok(Some(data)),
            Err(Error::Invalid(cause)) if self.needs_plan() => {
                let option = if self.options.shuffle { SHUFFLE } else { SHARDS };
                let cause = cause.split("; decompress").next().unwrap_or_default();
                Err(Error::invalid(format!(
                    "{option} needs indexed data, and {cause}; first copy the sources to uncompressed shards, with transform and no such option"
                )))
            }
            Ok(Data::Streamed(_)) | Err(Error::Invalid(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn plan(&self, interrupt: &Interrupt) -> Result<Option<Plan>> {
        self.check_other_layout(interrupt)?;
        let Some(data) = self.indexed(interrupt)? else { return Ok(None) };
        let mut losses = data.corruption().to_vec();
        if let Some(first) = losses.first().filter(|_| self.options.raises()) {
            return Err(first.clone().skippable());
        }
        if self.rewriter.edits.map.is_none() {
            data.check_fields(&self.rewriter.outputs(false)?.sources())?;
        }
        let known = losses.len();
        let chosen = self.choose(&data, &mut losses, interrupt)?;
        let count = chosen.as_ref().map_or(data.count(), Ids::count);
        let outline = Outline {
            count,
            shards: self.even_shards(count, data.sample_bytes())?,
            format: self.options.format.map_or_else(|| stored_format(&*data, interrupt), Ok)?,
            fingerprint: data.fingerprint(),
            stamp: self.stamp(&*data, interrupt)?,
        };
        let rng = Rng::new(self.options.seed, Purpose::Transform);
        let shuffle = self.options.shuffle.then(|| Permutation::new(count, rng));
        let filtered = data.count() - count - (losses.len() - known) as u64;
        Ok(Some(Plan {
            data,
            outline,
            order: Order { shuffle, chosen: chosen.map(Arc::new), first: 0 },
            filtered,
            losses,
        }))
    }

    /// The ids of the samples that meet the conditions, if there are any.
    fn choose(
        &self,
        data: &Arc<dyn Indexed>,
        losses: &mut Vec<DataError>,
        interrupt: &Interrupt,
    ) -> Result<Option<Ids>> {
        if self.rewriter.edits.conditions.is_empty() {
            return Ok(None);
        }
        let tests = Outputs::new(Vec::new(), self.rewriter.edits.conditions.clone())?;
        data.check_fields(&tests.sources())?;
        let bar = self.bar(|| ProgressBar::new("selecting", Some(data.count())));
        let mut mask = vec![false; data.count() as usize];
        let test = |sample: Fetched, scratch: &mut Scratch| match sample
            .map_err(Error::Data)
            .and_then(|own| tests.admits(&*own, &tests.names, scratch))
        {
            Err(Error::Data(loss)) if self.options.raises() => Err(loss.skippable()),
            Err(Error::Data(loss)) => Ok(Err(loss)),
            passes => passes.map(Ok),
        };
        let threads = self.options.threads.unwrap_or_else(cores);
        source::scan(data, &tests.names, threads, interrupt, test, |id, passes| {
            bar.iter().for_each(|bar| bar.advance(1));
            match passes {
                Ok(passes) => mask[id as usize] = passes,
                Err(loss) => losses.push(*loss),
            }
            Ok(())
        })?;
        let chosen = Ids::new((0..).zip(&mask).filter_map(|(id, &passes)| passes.then_some(id)));
        tests.typo().map_or(Ok(Some(chosen)), |typo| Err(Error::Invalid(typo.message)))
    }

    fn even_shards(&self, count: u64, sample_bytes: u64) -> Result<Option<u64>> {
        let usual = match (self.options.shards, &self.destination, &self.data) {
            _ if self.options.writing.rolls() => return Ok(None),
            (Some(shards), ..) if shards > count.max(1) => {
                return Err(too_few(shards, count, ""));
            }
            (Some(shards), ..) => shards,
            (_, Destination::One(_), _) => 1,
            (.., None) => self.sources.len() as u64,
            _ => count
                .div_ceil(USUAL_SAMPLES)
                .max(count.saturating_mul(sample_bytes).div_ceil(USUAL_BYTES)),
        };
        Ok(Some(usual.min(count).max(1)))
    }

    fn stamp(&self, data: &dyn Indexed, interrupt: &Interrupt) -> Result<Option<u64>> {
        if !self.options.knows_files {
            return Ok(None);
        }
        look_up(self.sources.iter(), interrupt)?;
        let stamp = |n: usize, interrupt: &Interrupt| source_stamp(&self.sources[n], interrupt);
        let stamps = in_parallel(self.sources.len(), 32, interrupt, stamp)?.into_iter();
        Ok(stamps
            .chain([Some(data.fingerprint())])
            .collect::<Option<Vec<_>>>()
            .map(|all| hash_words(&all)))
    }
}

/// That of its first good sample. Rows and files go into tars.
pub fn stored_format(data: &dyn Indexed, interrupt: &Interrupt) -> Result<Format> {
    const PROBES: u64 = 64;
    for id in 0..data.count().min(PROBES) {
        let sample = data.fetch(&[id], &Names::stored(Some(Vec::new())), interrupt)?.remove(0);
        match sample.ok().and_then(|sample| sample.stored().ok()) {
            Some(Stored::Record(_)) => return Ok(Format::TfRecord),
            Some(_) => break,
            None => {}
        }
    }
    Ok(Format::Tar)
}

pub fn too_few(shards: u64, count: u64, advice: &str) -> Error {
    Error::invalid(format!(
        "{shards} shards were asked for, but there are only {count} samples to write{advice}"
    ))
}
