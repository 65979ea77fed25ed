//! Hashes of sources and their samples, by which a later run tells that they are the same.

use std::any::Any;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::source::index::probe;
use crate::source::tar::TarSample;
use crate::source::tfrecord::Record;
use crate::source::{Lost, Sample, Stored, hash_words};
use crate::storage::Source;
use crate::{Interrupt, Result};

/// While this stays the same, so does the source's content, which then need not be read.
pub fn source_stamp(source: &Source, interrupt: &Interrupt) -> Result<Option<u64>> {
    let Some(location) = source.location() else { return Ok(None) };
    let Some(file) = location.open(&source.url, interrupt)? else { return Ok(None) };
    let stamp = file.stamp();
    // A store's tag follows the content, but a file's time can be set.
    let has_tag = location.is_remote() && stamp.modified != xxh3_64(b"");
    let sampled = if has_tag { 0 } else { probe(&*file)? };
    let name = xxh3_64(location.name().as_encoded_bytes());
    Ok(Some(hash_words(&[name, stamp.size, stamp.modified, sampled])))
}

pub fn sample_hash(sample: &dyn Sample) -> u64 {
    let (mut hash, any) = (0, sample as &dyn Any);
    if any.is::<Lost>() {
        return 0;
    }
    let mut add = |bytes: &[u8]| hash = xxh3_64_with_seed(bytes, hash);
    add(&sample.key());
    if let Some(record) = any.downcast_ref::<Record>() {
        add(&record.body);
    }
    let mut add_members = |sample: &TarSample| {
        for member in &sample.members {
            add(&member.field);
            add(member.data.as_deref().unwrap_or_default());
        }
    };
    any.downcast_ref().into_iter().for_each(&mut add_members);
    match (!any.is::<Record>() && !any.is::<TarSample>()).then(|| sample.stored()) {
        None | Some(Err(_)) => {}
        Some(Ok(Stored::Members(sample))) => add_members(&sample),
        Some(Ok(Stored::Record(record))) => add(&record),
        Some(Ok(Stored::Values(values))) => {
            values.iter().flat_map(|(name, value)| [name, value.value().bytes()]).for_each(add)
        }
        Some(Ok(Stored::Row(row))) => {
            for (name, column) in &row.columns {
                add(name.as_bytes());
                add(&[column.get(0).is_some().into()]);
                column.each_part(0..1, &mut add);
            }
        }
    }
    hash
}
