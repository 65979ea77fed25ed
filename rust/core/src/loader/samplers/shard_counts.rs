//! How many samples each shard of a stream has, which lets a resume skip whole passes.

use std::sync::Arc;

use crate::loader::first_versions::FirstVersions;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::CountsFile;
use crate::source::{OnCorruption, ShardKind, StreamOptions, Streamed};
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 16;

pub struct ShardCounts {
    data: Arc<dyn Streamed>,
    counts: Vec<Option<u64>>,
    /// Without them, nothing is cached on disk.
    versions: Option<Arc<FirstVersions>>,
    /// It is read when it is first needed.
    file: Option<CountsFile>,
    interrupt: Interrupt,
}

impl ShardCounts {
    pub fn new(
        data: Arc<dyn Streamed>,
        versions: Option<Arc<FirstVersions>>,
        interrupt: Interrupt,
    ) -> Self {
        ShardCounts { counts: vec![None; data.shards()], data, versions, file: None, interrupt }
    }

    pub fn get(&self, shard: usize) -> Option<u64> {
        self.counts[shard]
    }

    /// For a shard that was read to its end. What is an error may depend on limits that can change.
    pub fn set(&mut self, shard: usize, count: u64, has_errors: bool) {
        let is_new = self.counts[shard].replace(count) != Some(count);
        if is_new
            && !has_errors
            && let Some(versions) = &self.versions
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
    pub fn count(&mut self, shards: &[usize], options: &StreamOptions) -> Result<()> {
        let mut missing = self.missing(shards);
        missing.retain(|&shard| self.data.shard_kind(shard).can_reopen());
        let share = options.share / SHARDS_AT_ONCE as f64;
        let counted =
            in_parallel(missing.len(), SHARDS_AT_ONCE, &self.interrupt, |n, interrupt| {
                if let Some(versions) = &self.versions {
                    versions.before_opening(&*self.data, missing[n], interrupt);
                }
                // An index spares a download. A local file would first have to be scanned.
                if self.data.shard_kind(missing[n]) == ShardKind::Url
                    && let Some((_, ids)) = self.data.by_position(missing[n], interrupt)
                {
                    return Ok((ids.end - ids.start, false));
                }
                let options =
                    StreamOptions { share, interrupt: interrupt.clone(), ..options.clone() };
                let (mut count, mut has_errors) = (0, false);
                for opened in self.data.open(&missing[n..=n], &options) {
                    for item in opened.unwrap_or_else(|error| Box::new([Err(error)].into_iter())) {
                        match interrupt.check().and(item) {
                            Ok(_) => count += 1,
                            Err(Error::Data(error))
                                if options.on_corruption == OnCorruption::Stop =>
                            {
                                return Err(error.skippable());
                            }
                            Err(Error::Data(_)) => has_errors = true,
                            Err(error) => return Err(error),
                        }
                    }
                }
                Ok((count, has_errors))
            })?;
        for (shard, (count, has_errors)) in missing.into_iter().zip(counted) {
            self.set(shard, count, has_errors);
        }
        Ok(())
    }

    fn missing(&self, shards: &[usize]) -> Vec<usize> {
        shards.iter().copied().filter(|&shard| self.counts[shard].is_none()).collect()
    }

    fn file(&mut self) -> &mut CountsFile {
        // The fingerprint covers `where=`.
        self.file.get_or_insert_with(|| CountsFile::read(self.data.fingerprint()))
    }
}
