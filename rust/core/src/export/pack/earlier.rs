//! Finds the samples that earlier shards hold already, so that an append repeats no key.

use std::collections::{BTreeMap, HashSet};

use super::{Found, PackOptions};
use crate::error::{Printable, Quoted};
use crate::export::transform::{stored_key, stored_values, write_members};
use crate::export::writer::Series;
use crate::format::write::example;
use crate::progress_bar::ProgressBar;
use crate::runtime::scheduler::in_parallel;
use crate::source::tar::Keep;
use crate::source::{self, AnyWalker, Format, OnCorruption, Sample, Stored};
use crate::storage::sink::is_compressed;
use crate::storage::{IoMode, Location, Source};
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 8;

impl Found {
    /// The numbers of the samples that `series` holds as they are. If `options` check keys, one whose
    /// key it has for other content is an error. `is_required` tells that no flag skips this.
    pub(super) fn packed_in(
        &self,
        series: &Series,
        is_required: bool,
        options: &PackOptions,
        interrupt: &Interrupt,
    ) -> Result<HashSet<usize>> {
        let shards = series.of_any_width(interrupt)?;
        let bar =
            options.progress.then(|| ProgressBar::new("comparing keys", Some(shards.len() as u64)));
        let found = in_parallel(shards.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            self.compare(&shards[n], options, interrupt)
                .inspect(|_| bar.iter().for_each(|bar| bar.advance(1)))
        });
        let found = found.map_err(|error| match error {
            Error::Read { url, cause, errno }
                if !is_required && shards.iter().any(|own| own.shown() == url) =>
            {
                Error::Read {
                    url,
                    cause: cause + "; --no-key-check appends without reading it",
                    errno,
                }
            }
            error => error,
        })?;
        let (mut same, mut others) = (HashSet::new(), BTreeMap::new());
        for (shard, found) in shards.iter().zip(found) {
            for (number, is_same) in found {
                if is_same { same.extend([number]) } else { others.extend([(number, shard)]) }
            }
        }
        others.retain(|number, _| !same.contains(number));
        let taken = others.first_key_value().filter(|_| options.checks_keys);
        let Some((&number, shard)) = taken else { return Ok(same) };
        let (key, group) = &self.samples[number];
        let more = match others.len() - 1 {
            0 => String::new(),
            count => format!(", and {count} more keys are taken"),
        };
        Err(Error::invalid(format!(
            "{} cannot be appended: {} has its key {} already, with other content{more}. If the \
             file is new, rename it. Otherwise, use the same label and --optimize-jpeg setting as before",
            self.shown(&group.files[0].1),
            Printable(shard.shown().as_bytes()),
            Quoted(key)
        )))
    }

    /// The number of each sample whose key `shard` has, and whether its content is the same too.
    fn compare(
        &self,
        shard: &Location,
        options: &PackOptions,
        interrupt: &Interrupt,
    ) -> Result<Vec<(usize, bool)>> {
        let with_our_keys = |keep| {
            let input = Source::of(shard).open(IoMode::Read, interrupt)?;
            let opened = source::open_shard(input, Some(options.format), OnCorruption::Stop)?;
            let samples = AnyWalker::new(opened, keep, OnCorruption::Stop).into_stream();
            let numbered = samples.map(|sample| {
                let sample = interrupt.check().and(sample)?;
                let number = stored_key(&*sample)
                    .and_then(|key| self.samples.binary_search_by(|own| own.0.cmp(&key)).ok());
                Ok::<_, Error>(number.map(|number| (number, sample)))
            });
            Ok::<_, Error>(numbered.filter_map(Result::transpose))
        };
        // Most shards have none, and the data of a local tar need not be read to tell.
        let can_skip = options.format == Format::Tar
            && !shard.is_remote()
            && !is_compressed(&shard.name().to_string_lossy());
        if can_skip && with_our_keys(Keep::only([]))?.next().transpose()?.is_none() {
            return Ok(Vec::new());
        }
        let compared = with_our_keys(Keep::All)?.map(|found| {
            let (number, sample) = found?;
            let (key, group) = &self.samples[number];
            Ok((number, encoded(&*sample)? == Some(self.encode(key, group, options)?)))
        });
        compared.collect()
    }
}

/// As a writer would store it, if it could.
fn encoded(sample: &dyn Sample) -> Result<Option<Vec<u8>>> {
    let (stored, mut out) = (sample.stored()?, Vec::new());
    let written = stored_values(&stored).and_then(|mut values| match stored {
        Stored::Members(_) => write_members(&mut out, &sample.key(), values, false),
        _ => example::sample(&mut out, &mut values),
    });
    Ok(written.ok().map(|()| out))
}
