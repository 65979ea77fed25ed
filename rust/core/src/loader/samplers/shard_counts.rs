//! How many samples each shard of a stream has, which lets a resume skip whole passes.

use std::sync::Arc;

use crate::loader::Config;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::CountsFile;
use crate::source::{OnCorruption, ShardKind, Streamed, or_error};
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 16;

pub struct ShardCounts {
    config: Arc<Config>,
    source: usize,
    data: Arc<dyn Streamed>,
    counts: Vec<Option<u64>>,
    /// It is read when it is first needed.
    file: Option<CountsFile>,
    interrupt: Interrupt,
}

impl ShardCounts {
    pub fn new(config: Arc<Config>, source: usize, interrupt: Interrupt) -> Self {
        let data = config.stream(source).clone();
        ShardCounts {
            counts: vec![None; data.shards()],
            config,
            source,
            data,
            file: None,
            interrupt,
        }
    }

    pub fn get(&self, shard: usize) -> Option<u64> {
        self.counts[shard]
    }

    /// For a shard that was read to its end. What is an error may depend on limits that can change.
    pub fn set(&mut self, shard: usize, count: u64, has_errors: bool) {
        let is_new = self.counts[shard].replace(count) != Some(count);
        if is_new
            && !has_errors
            && let Some(versions) = &self.config.first_versions[self.source]
            && let Some(version) = versions.unchanged(&*self.data, shard, &self.interrupt)
        {
            self.file().add(version, count);
        }
    }

    /// Takes what the disk has for these shards.
    pub fn load(&mut self, shards: &[usize]) -> Result<()> {
        if self.file().is_empty() {
            return Ok(());
        }
        let missing = self.missing(shards);
        let versions =
            in_parallel(missing.len(), SHARDS_AT_ONCE, &self.interrupt, |n, interrupt| {
                Ok(self.data.shard_version(missing[n], interrupt))
            })?;
        for (shard, version) in missing.into_iter().zip(versions) {
            self.counts[shard] = version.and_then(|version| self.file().get(version));
        }
        Ok(())
    }

    /// Their samples together, if the unknown ones are like the known.
    pub fn estimate(&self, shards: &[usize]) -> Option<u64> {
        let known = self.counts.iter().flatten();
        let mean = known.clone().sum::<u64>().checked_div(known.count() as u64)?;
        Some(shards.iter().map(|&shard| self.counts[shard].unwrap_or(mean)).sum())
    }

    /// Reads those whose counts are missing, unless that would use them up.
    pub fn count(&mut self, shards: &[usize]) -> Result<()> {
        let mut missing = self.missing(shards);
        missing.retain(|&shard| self.data.shard_kind(shard).can_reopen());
        let count = |n: usize, interrupt: &_| self.count_one(missing[n], interrupt);
        let counted = in_parallel(missing.len(), SHARDS_AT_ONCE, &self.interrupt, count)?;
        for (shard, (count, has_errors)) in missing.into_iter().zip(counted) {
            self.set(shard, count, has_errors);
        }
        Ok(())
    }

    /// The shard's samples, and whether it has errors.
    fn count_one(&self, shard: usize, interrupt: &Interrupt) -> Result<(u64, bool)> {
        let Self { config, source, data, .. } = self;
        if let Some(versions) = &config.first_versions[*source] {
            versions.before_opening(&**data, shard, interrupt);
        }
        // An index spares a download. A local file would first have to be scanned.
        if data.shard_kind(shard) == ShardKind::Url
            && let Some((_, ids)) = data.by_position(shard, interrupt)
        {
            return Ok((ids.end - ids.start, false));
        }
        let options =
            config.stream_options(config.shares[*source] / SHARDS_AT_ONCE as f64, interrupt);
        let (mut count, mut has_errors) = (0, false);
        for item in config.open(*source, &[shard], &options).flat_map(or_error) {
            match interrupt.check().and(item) {
                Ok(_) => count += 1,
                Err(Error::Data(error)) if options.on_corruption == OnCorruption::Stop => {
                    return Err(error.skippable());
                }
                Err(Error::Data(_)) => has_errors = true,
                Err(error) => return Err(error),
            }
        }
        Ok((count, has_errors))
    }

    fn missing(&self, shards: &[usize]) -> Vec<usize> {
        shards.iter().copied().filter(|&shard| self.counts[shard].is_none()).collect()
    }

    fn file(&mut self) -> &mut CountsFile {
        // The fingerprint covers `where=`.
        self.file.get_or_insert_with(|| CountsFile::read(self.data.fingerprint()))
    }
}
