//! Finds the samples that earlier shards hold already, so that an append repeats no key.

use std::collections::{BTreeMap, HashSet};

use super::{Found, PackOptions};
use crate::error::{EEXIST, Quoted};
use crate::export::transform::{stored_key, stored_values};
use crate::export::writer::Series;
use crate::format::write::{example, tar};
use crate::progress_bar::ProgressBar;
use crate::runtime::scheduler::in_parallel;
use crate::source::tar::Keep;
use crate::source::{self, AnyWalker, OnCorruption, Sample, Stored};
use crate::storage::{IoMode, Location, Source};
use crate::{Error, Interrupt, Result};

const SHARDS_AT_ONCE: usize = 8;

impl Found {
    /// The numbers of the samples that `series` holds as they are. One whose key it has for other
    /// content is an error.
    pub(super) fn packed_in(
        &self,
        series: &Series,
        options: &PackOptions,
        interrupt: &Interrupt,
    ) -> Result<HashSet<usize>> {
        let shards = series.existing(interrupt)?.into_iter().map(|own| series.location(own));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        let bar =
            options.progress.then(|| ProgressBar::new("comparing keys", Some(shards.len() as u64)));
        let found = in_parallel(shards.len(), SHARDS_AT_ONCE, interrupt, |n, interrupt| {
            self.compare(&shards[n], options, interrupt)
                .inspect(|_| bar.iter().for_each(|bar| bar.advance(1)))
        })?;
        let (mut same, mut others) = (HashSet::new(), BTreeMap::new());
        for (shard, found) in shards.iter().zip(found) {
            for (number, is_same) in found {
                if is_same { same.extend([number]) } else { others.extend([(number, shard)]) }
            }
        }
        others.retain(|number, _| !same.contains(number));
        let Some((&number, shard)) = others.first_key_value() else { return Ok(same) };
        let (key, group) = &self.samples[number];
        let more = match others.len() - 1 {
            0 => String::new(),
            count => format!(", and {count} more keys are taken"),
        };
        let cause = format!(
            "{} has the key {} already, with other files or another label{more}. Rename the new \
             files, or to store both samples under one key, pass --no-key-check",
            shard.shown(),
            Quoted(key)
        );
        Err(Error::Write { url: self.shown(&group.files[0].1).into(), cause, errno: Some(EEXIST) })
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
        if with_our_keys(Keep::only([]))?.next().transpose()?.is_none() {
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
    let written = match &stored {
        Stored::Members(own) => {
            let members = own.members.iter();
            let members =
                members.flat_map(|own| Some((own.field[..].into(), own.data.as_deref()?.into())));
            tar::sample(&mut out, &sample.key(), &mut Vec::from_iter(members))
        }
        _ => stored_values(&stored).and_then(|mut values| example::sample(&mut out, &mut values)),
    };
    Ok(written.ok().map(|()| out))
}
