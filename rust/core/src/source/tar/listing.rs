//! All fields of a tar by their headers, in whatever order they lie.

use std::collections::HashMap;
use std::sync::Arc;

use super::entries::{Entries, Entry, Step};
use super::{Keep, Links, TarSample, read_one};
use crate::error::Place;
use crate::format::tar::Role;
use crate::runtime::cache::Cache;
use crate::storage::{Input, Seekable};
use crate::{Interrupt, Result};

/// Each key's members, with the keys in the order in which they first come. Any corruption is an error.
pub fn members_by_key(file: &Arc<dyn Seekable>, interrupt: &Interrupt) -> Result<Vec<Vec<Entry>>> {
    let mut entries = Entries::new(Input::for_scan(file.clone())?.interruptible(interrupt));
    let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<Entry>>::new());
    loop {
        let entry = match entries.next_valid()? {
            Step::Entry(entry) => entry,
            Step::End => return Ok(groups),
            _ => continue,
        };
        entries.skip(&entry)?;
        let Role::Field { key, .. } = entry.role() else { continue };
        let number = *numbers.entry(key.to_vec()).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(entry);
    }
}

/// The samples of a tar whose members need not be adjacent.
pub fn regrouped(
    file: Arc<dyn Seekable>,
    interrupt: &Interrupt,
) -> Result<impl Iterator<Item = Result<Box<TarSample>>> + use<>> {
    let (groups, table) = (members_by_key(&file, interrupt)?, Cache::new(1));
    Ok(groups.into_iter().map(move |members| {
        let scan = || Ok((Links::scan(Input::for_scan(file.clone())?)?, 1));
        let links = || Ok((table.get(0, scan)?, Input::from_file(file.clone())));
        let parts = members.iter().map(|member| {
            let mut input = Input::from_file(file.clone());
            input.skip(member.start).map(|_| (input, member.end()))
        });
        let sample = read_one(parts.collect::<Result<Vec<_>>>()?, &Keep::All, &links)?;
        file.verify(file.stamp(), members[0].start)?;
        sample.ok_or_else(|| {
            Place::at(file.url(), members[0].start).blame("the shard has changed").into()
        })
    }))
}
